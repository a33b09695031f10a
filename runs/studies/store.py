"""A study's store: adding the evaluator's results, and reading them as a table."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import F, Func, JSONField, OrderBy, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast
from django.db.models.lookups import Exact

from agents.config.studies import Objective
from runs.models import Run, Step
from runs.studies.models import Evaluation, Study
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import truncate_line
from runsite.lib.validation import suggest_alternative

MAX_COLUMNS = 200
MAX_NAMESPACES = 100
LOST_EVALUATION_ERROR = "It was cut off, so its outcome is unknown."
# The columns that every row has, as labels and `Evaluation` fields.
LEADING_COLUMNS = {"row": "number", "namespace": "namespace", "delegation": "stage__name", "counts": "counts"}
TRAILING_COLUMNS = {"notes": "notes", "error": "error"}


@dataclass(frozen=True)
class Column:
    label: str
    side: str  # `inputs` or `outputs`. For a column that every row has, it is empty and `name` is the field.
    name: str

    def get_value(self, row: Evaluation) -> Any:
        if self.side:
            return getattr(row, self.side).get(self.name)
        return row.stage.name if self.label == "delegation" else getattr(row, self.name)


def is_number(value: object) -> bool:
    """Infinities and NaN are already strings when they reach the store."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def normalize_namespace(value: object) -> str:
    return " ".join(str(value or "").split())[:64] or "main"


def describe_exclusion(row: Evaluation, objective: Objective | None) -> str:
    """Return why `row` does not count towards `objective`, or an empty string if it does."""
    if row.error:
        return "The evaluation failed."
    if objective is None:
        return "The study has no objective."
    for name in filter(None, (objective.column, objective.feasible)):
        if row.outputs.get(name) is None:
            return f"It has no `{name}`."
    value = row.outputs[objective.column]
    if not is_number(value):
        return f"Its `{objective.column}` is {truncate_line(str(value), 40)}, which is not a finite number."
    if objective.feasible and row.outputs[objective.feasible] != 1:
        flag = truncate_line(json.dumps(row.outputs[objective.feasible]), 40)
        return f"It is not feasible: its `{objective.feasible}` is {flag}."
    return ""


def check_capacity(study: Study, namespace: str, inputs: Sequence[dict[str, Any]]) -> None:
    """Raise if evaluating each of `inputs` would exceed the store's limits."""
    if len({*study.namespaces, namespace}) > MAX_NAMESPACES:
        raise InvalidRequestError(f"A store has at most {MAX_NAMESPACES} namespaces.")
    if len({*study.inputs, *(name for row_inputs in inputs for name in row_inputs)}) > MAX_COLUMNS:
        raise InvalidRequestError(f"A store has at most {MAX_COLUMNS} inputs.")


def add_rows(study: Study, rows: Sequence[Evaluation]) -> None:
    """Number, score and insert `rows`, and update the study's totals. It needs the run's lock."""
    for row in rows:
        row.study = study
        row.digest = _hash_inputs(row.inputs)
    originals = study.evaluations.filter(digest__in={row.digest for row in rows}, duplicate_of=None)
    first_numbers = dict(originals.values_list("digest", "number"))
    study.funnel = study.funnel or [0] * len(study.config.funnel)
    for row in rows:
        study.rows += 1
        row.number = study.rows
        row.duplicate_of = first_numbers.get(row.digest)
        first_numbers.setdefault(row.digest, row.number)
        if len(study.outputs.keys() | row.outputs.keys()) > MAX_COLUMNS:
            row.outputs = {}
            row.error = f"A store has at most {MAX_COLUMNS} outputs."
        _score_row(study, row)
        _update_totals(study, row)
    Evaluation.objects.bulk_create(rows, 1000)
    study.save()


def add_lost_rows(run: Run) -> None:
    """Add a failed row for each evaluation that was in flight at a kill or a crash. Idempotent."""
    for step in run.steps.filter(name="evaluate", status=Step.Status.UNKNOWN).defer("output").order_by("number"):
        saved_rows = run.study.evaluations.filter(stage=step.stage_id, step=step.number)
        errors = list(saved_rows.values_list("error", flat=True))
        arguments = step.input if isinstance(step.input, dict) else {}
        inputs = arguments.get("inputs")
        if LOST_EVALUATION_ERROR in errors or not isinstance(inputs, list) or len(errors) >= len(inputs):
            continue
        lost_inputs = inputs[len(errors)]
        if isinstance(lost_inputs, dict):
            row = Evaluation(
                stage_id=step.stage_id,
                step=step.number,
                namespace=normalize_namespace(arguments.get("namespace")),
                inputs=lost_inputs,
                outputs={},
                error=LOST_EVALUATION_ERROR,
                seconds=run.seconds,
            )
            add_rows(run.study, [row])


def list_columns(study: Study) -> list[Column]:
    """A label that is already in use gets the prefix `input_` or `output_`. Outputs are labelled first."""
    used_labels = {*LEADING_COLUMNS, *TRAILING_COLUMNS}
    columns_by_side: dict[str, list[Column]] = {"outputs": [], "inputs": []}
    for side, columns in columns_by_side.items():
        for name in getattr(study, side):
            label = name
            while label in used_labels:
                label = f"{side.removesuffix('s')}_{label}"
            used_labels.add(label)
            columns.append(Column(label, side, name))
    leading = [Column(label, "", field) for label, field in LEADING_COLUMNS.items()]
    trailing = [Column(label, "", field) for label, field in TRAILING_COLUMNS.items()]
    return [*leading, *columns_by_side["inputs"], *columns_by_side["outputs"], *trailing]


def build_cell_expression(side: str, name: str) -> Func:
    """Return the `jsonb` value of the input or output `name`."""
    return Cast(Func(F(side), Value(name), function="json_extract_path", output_field=JSONField()), JSONField())


def list_rows(study: Study) -> QuerySet[Evaluation]:
    fields = (field.name for field in Evaluation._meta.concrete_fields)
    return study.evaluations.select_related("stage").only(*fields, "stage__name").order_by("number")


def load_page(study: Study, row_filter: Q, sort: str, descending: bool, offset: int, limit: int) -> list[Evaluation]:
    """`sort` is a column's label. Only row numbers are sorted, because whole rows can be large."""
    ordered = study.evaluations.filter(row_filter).order_by(*_build_ordering(study, sort, descending), "number")
    numbers = list(ordered.values_list("number", flat=True)[offset : offset + limit])
    rows_by_number = {row.number: row for row in list_rows(study).filter(number__in=numbers)}
    return [rows_by_number[number] for number in numbers]


def _build_ordering(study: Study, sort: str, descending: bool) -> list[OrderBy]:
    """In either direction, numbers come first and missing values last."""
    columns = {column.label: column for column in list_columns(study)}
    column = columns.get(sort)
    if column is None:
        raise InvalidRequestError(f"The store has no column {sort[:100]}. {suggest_alternative(sort, columns)}")
    value = build_cell_expression(column.side, column.name) if column.side else F(column.name)
    by_value = value.desc(nulls_last=True) if descending else value.asc(nulls_last=True)
    if not column.side:
        return [by_value]
    is_numeric = Exact(Func(value, function="jsonb_typeof", output_field=TextField()), Value("number"))
    return [is_numeric.desc(nulls_last=True), by_value]


def _hash_inputs(inputs: dict[str, Any]) -> int:
    """Return a signed 64-bit hash. 1 and 1.0 are the same input."""
    normalized = json.loads(json.dumps(inputs), parse_float=_parse_number)
    return int.from_bytes(hashlib.sha256(json.dumps(normalized, sort_keys=True).encode()).digest()[:8], signed=True)


def _parse_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


def _score_row(study: Study, row: Evaluation) -> None:
    objective = study.config.objective
    value = row.outputs.get(objective.column) if objective else None
    row.value = value if is_number(value) else None
    row.counts = not describe_exclusion(row, objective)
    if objective and row.counts and row.value is not None:
        study.counted += 1
        if study.best_value is None or objective.sign * row.value < objective.sign * study.best_value:
            study.best = row.number
            study.best_value = row.value


def _update_totals(study: Study, row: Evaluation) -> None:
    study.namespaces[row.namespace] = study.namespaces.get(row.namespace, 0) + 1
    study.inputs += [name for name in row.inputs if name not in study.inputs]
    for name, value in row.outputs.items():
        if value is None:
            continue
        one_count = study.outputs.get(name, 0)
        if one_count is None or value not in (0, 1):
            study.outputs[name] = None
        else:
            study.outputs[name] = one_count + int(value)
    for index, name in enumerate(study.config.funnel):
        if row.outputs.get(name) != 1:
            break
        study.funnel[index] += 1
