"""The tabs that only a study has: Hypotheses, Data and Deliverable."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import Q
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.html import format_html_join
from django.views.decorators.http import require_GET, require_POST

from runs.models import Run
from runs.permissions import Permission, get_run_or_404
from runs.studies import chart, csv_export, delegations, deliverable, hypotheses, store
from runs.studies.forms import DATA_SECTIONS, ChartForm, DataForm, DeliverableForm, HypothesesForm, StoreForm
from runs.studies.models import STUDY_KIND_NAME, Execution, Study, Verdict
from runs.studies.notebooks import nbformat, rendering
from runs.views.viewer import as_tab_view
from runsite.accounts.permissions import get_request_user
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_number, replace_control_characters, truncate_line
from runsite.lib.json_values import as_text
from runsite.lib.secrets import mask_credentials

HYPOTHESES_PER_PAGE = 200
ROWS_PER_PAGE = 100
MAX_CELL_LENGTH = 60
CELL_DIGITS = 10


@as_tab_view("hypotheses", "studies/_hypotheses.html")
def show_hypotheses_tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    data = HypothesesForm.parse(request.GET)
    all_hypotheses = list(hypotheses.list_hypotheses(run.study))
    tests_by_number = delegations.group_tests_by_hypothesis(run.pk)
    hypotheses_by_filter = {
        "all": all_hypotheses,
        "open": [hypothesis for hypothesis in all_hypotheses if hypothesis.now.verdict == Verdict.Is.OPEN],
        "closed": [hypothesis for hypothesis in all_hypotheses if hypothesis.now.verdict != Verdict.Is.OPEN],
        "retracted": [hypothesis for hypothesis in all_hypotheses if hypothesis.retracted],
    }
    matches = hypotheses_by_filter[data["show"]]
    next_offset = data["offset"] + HYPOTHESES_PER_PAGE
    page = matches[data["offset"] : next_offset]
    return {
        "filter_counts": {name: len(group) for name, group in hypotheses_by_filter.items()},
        "selected_filter": data["show"],
        "hypotheses": [(hypothesis, tests_by_number.get(hypothesis.number, ())) for hypothesis in page],
        "next_offset": next_offset if len(matches) > next_offset else None,
    }


def _build_chart_context(request: HttpRequest, study: Study) -> dict[str, Any]:
    objective = study.config.objective
    if objective is None or not study.rows:
        return {}
    data = ChartForm.parse(request.GET)
    is_by_time = data["x"] == "time"
    is_log = None if data["y"] == "auto" else data["y"] == "log"
    best_chart = chart.build_chart(study, objective, is_by_time=is_by_time, is_log=is_log)
    points_html = chart.render_points(best_chart.points, objective.unit_label)
    return {"chart": best_chart, "points_html": points_html, "is_by_time": is_by_time}


def _build_funnel_context(request: HttpRequest, study: Study) -> dict[str, Any]:
    """Each stage is an output's name, the number of rows that pass it, and a warning if it cannot be counted."""
    names = study.config.funnel
    if not names:
        binary_outputs = [(name, count, "") for name, count in study.outputs.items() if count is not None]
        return {"is_cumulative": False, "stages": binary_outputs}
    stages = []
    for name, count in zip(names, study.funnel or [0] * len(names), strict=True):
        warning = ""
        if name not in study.outputs:
            warning = "no row has it"
        elif study.outputs[name] is None:
            warning = "not 0/1"
        stages.append((name, count, warning))
    return {"is_cumulative": True, "stages": stages}


def _build_store_context(request: HttpRequest, study: Study) -> dict[str, Any]:
    columns = store.list_columns(study)
    data = StoreForm.parse(request.GET, column_labels=[column.label for column in columns])
    namespace = data["namespace"]
    offset = data["offset"]
    is_descending = data["order"] == "down"
    row_filter = Q(namespace=namespace) if namespace else Q()
    rows = store.load_page(study, row_filter, data["sort"], is_descending, offset, ROWS_PER_PAGE)
    row_count = study.namespaces.get(namespace, 0) if namespace else study.rows
    value_columns = columns[1:]  # The template renders the first, which is the row's number, as a link.
    rendered_rows = []
    for row in rows:
        cells = ([_format_cell(column.get_value(row))] for column in value_columns)
        rendered_rows.append((row, format_html_join("", "<td>{}</td>", cells)))
    return {
        "columns": value_columns,
        "rows": rendered_rows,
        "namespace": namespace,
        "sort": data["sort"],
        "is_descending": is_descending,
        "row_count": row_count,
        "first_position": offset + 1,
        "last_position": offset + len(rows),
        "previous_offset": max(offset - ROWS_PER_PAGE, 0) if offset else None,
        "next_offset": offset + ROWS_PER_PAGE if offset + ROWS_PER_PAGE < row_count else None,
    }


def _format_cell(value: Any) -> str:
    if value is None:
        return ""
    if store.is_number(value):
        return format_number(value, CELL_DIGITS)
    return replace_control_characters(truncate_line(mask_credentials(as_text(value)), MAX_CELL_LENGTH))


# By the section's name, which also names its template in `studies/data/`.
SECTION_BUILDERS: dict[str, Callable[[HttpRequest, Study], dict[str, Any]]] = {
    "best": _build_chart_context,
    "funnel": _build_funnel_context,
    "store": _build_store_context,
}


@as_tab_view("data", "studies/_data.html")
def show_data_tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    section = DataForm.parse(request.GET)["section"]
    return {
        "sections": DATA_SECTIONS,
        "section": section,
        "objective": run.study.config.objective,
        **SECTION_BUILDERS[section](request, run.study),
    }


@as_tab_view("deliverable", "studies/_deliverable.html")
def show_deliverable_tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    study = run.study
    file = deliverable.find_notebook_artifact(run.pk)
    executions = study.executions.order_by("pk")
    latest_execution = executions.select_related("user", "gate", "run").defer("notebook").last()
    executions_of_file = executions.filter(digest=file.digest if file else "").exclude(notebook="")
    re_execution = executions_of_file.only("study", "state", "at").last()
    shown_execution = re_execution if DeliverableForm.parse(request.GET)["version"] == "re-executed" else None
    context = {
        "file": file,
        "gate": delegations.list_by_duty(run.pk, delegations.GATE).last(),
        "unapproved_reason": deliverable.describe_missing_approval(study),
        "latest_execution": latest_execution,
        "is_busy": latest_execution is not None and latest_execution.state == Execution.State.RUNNING,
        "has_re_execution": re_execution is not None,
        "shown_execution": shown_execution,
    }
    try:
        if shown_execution:
            notebook = nbformat.parse_notebook(shown_execution.notebook)
        else:
            notebook = deliverable.load_notebook(file)
    except InvalidRequestError as error:
        return {**context, "notebook_error": error}
    cells = partial(rendering.render_cells, notebook)  # The template calls it.
    return {**context, "headline": mask_credentials(notebook.headline), "cells": cells}


@require_POST
def start_re_execution(request: HttpRequest, ref: str) -> HttpResponse:
    user = get_request_user(request)
    run = get_run_or_404(user, Permission.CONTROL, ref=ref, kind=STUDY_KIND_NAME)
    deliverable.start_re_execution(run.pk, user=user)
    return HttpResponse(status=204)


@require_GET
def download_tables(request: HttpRequest, ref: str) -> StreamingHttpResponse:
    run = get_run_or_404(get_request_user(request), Permission.VIEW, ref=ref, kind=STUDY_KIND_NAME)
    return csv_export.build_tables_response(run.study)
