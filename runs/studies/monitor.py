"""A study's monitor: checks that need no model. A flag is logged, and sent to the strategizer as a note."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from django.db.models import Exists, OuterRef
from django.utils import timezone

from agents.tools.registry import TOOLS
from runs.models import Run, Stage, Step
from runs.services.lifecycle import log_event
from runs.services.notes import add_note
from runs.studies.delegations import DELEGATION_CUTOFF_FACTOR
from runs.studies.models import Evaluation, Study
from runs.studies.store import build_cell_expression
from runsite.lib.formatting import format_count, format_duration

PLATEAU_DELEGATION_COUNT = 5
MAX_CHECKED_CLAIMS = 20
MAX_LISTED_PROBLEMS = 5
WAITING_STUDY_TOOLS = ("record_verdict", "request_audit", "submit_deliverable")

NUMBER_PATTERN = r"[-−]?(?:\d{1,3}(?:,\d{3})+|\d{1,30})(?:\.\d{1,30})?(?:e[-+]?\d{1,2})?"
# Follows an output's name, as in "loss = 0.3" or "`loss` was about 0.3".
STATED_VALUE_PATTERN = (
    rf"[`*\"']{{0,3}} ?(?:[=:≈]|of|is|was) ?(?:about |only )?[`*~$]{{0,3}}({NUMBER_PATTERN})"
    r"(?![\d%]|\.\d| %| or | times)"
)
INTEGER_PATTERN = r"\d{1,3}(?:,\d{3})+|\d{1,9}"
ROW_CITATION = re.compile(
    rf"\brow #?(?:{INTEGER_PATTERN})\b"
    rf"|\brows (?:{INTEGER_PATTERN})(?:(?:, | and | to |–)(?:{INTEGER_PATTERN})\b){{1,20}}",
    re.IGNORECASE,
)
# These two match the end of the text that precedes an output's name.
ROW_PREFIX = re.compile(
    rf"\brow #?({INTEGER_PATTERN})(?:,? (?:has|had|with|gives|gave)|:| \()(?: an?| the)? ?[`*]{{0,3}}$", re.IGNORECASE
)
HYPOTHETICAL_PREFIX = re.compile(
    r"\b(?:if|would|target|goal|aim|needs?|needed|threshold|predict\w*|expect\w*|not?)\b[^.;\n]*$", re.IGNORECASE
)


@dataclass(frozen=True)
class Flag:
    key: str  # A flag is raised once for each key.
    text: str
    stage_id: int | None = None
    event_kind: str = "monitor"


class ValueClaim(NamedTuple):
    output_name: str
    value_text: str
    row_number: int | None  # If the text names a row just before the output.


def raise_flags(run: Run, flags: Sequence[Flag]) -> None:
    for flag in flags:
        if not run.notes.filter(key=flag.key).exists():
            log_event(run, flag.event_kind, flag.text, stage=flag.stage_id)
            add_note(run, run.study.root, flag.text, key=flag.key)


def check_duplicates(run: Run, stage: Stage, rows: Sequence[Evaluation]) -> None:
    """This sends no note, because the result of the `evaluate` call reports the duplicates."""
    duplicates = [f"{row.number} repeats {row.duplicate_of}" for row in rows if row.duplicate_of]
    if not duplicates:
        return
    listing = ", ".join(duplicates[:MAX_LISTED_PROBLEMS])
    if len(duplicates) > MAX_LISTED_PROBLEMS:
        listing += ", …"
    text = f"{stage} made {format_count(len(duplicates), 'duplicate evaluation')}: row {listing}"
    log_event(run, "monitor", text, stage=stage.pk)


def check_claims(run: Run, subject: str, text: str, *, key: str, stage_id: int | None = None) -> None:
    """Flag rows and values in `text` that the store does not have. `subject` names the text in the flag."""
    problems = list(islice(_find_unsupported_claims(run.study, text), MAX_LISTED_PROBLEMS))
    if problems:
        message = f"{subject} makes an unsupported claim: {', and '.join(problems)}."
        raise_flags(run, [Flag(f"claim/{key}", message, stage_id)])


def check_progress(run: Run) -> None:
    """Flag a plateau: several delegations have made evaluations and ended without improving on the best row."""
    study = run.study
    attempts = run.stages.filter(Exists(Evaluation.objects.filter(stage=OuterRef("pk")))).exclude(ended_at=None)
    if best := study.evaluations.filter(number=study.best or 0).first():
        attempts = attempts.filter(ended_at__gt=best.at).exclude(pk=best.stage_id)
    if study.config.objective and attempts[PLATEAU_DELEGATION_COUNT - 1 :].exists():
        goal = f"improved on row {study.best}" if study.best else "found a row that counts"
        text = f"Stall: {PLATEAU_DELEGATION_COUNT} delegations in a row have not {goal}."
        raise_flags(run, [Flag(f"plateau/{study.best}", text)])


def list_due_flags(run_id: int) -> list[Flag]:
    """Return the flags for stalled steps and the time limit that have not been raised yet."""
    run = Run.objects.select_related("revision").get(pk=run_id)
    flags = [*_iter_stall_flags(run), *_iter_time_limit_flags(run)]
    raised_keys = set(run.notes.filter(key__in=[flag.key for flag in flags]).values_list("key", flat=True))
    return [flag for flag in flags if flag.key not in raised_keys]


def _iter_stall_flags(run: Run) -> Iterator[Flag]:
    stall_seconds = run.revision.config.stall_after
    waiting_tools = [*WAITING_STUDY_TOOLS, *(name for name, tool in TOOLS.items() if tool.waits)]
    cutoff = timezone.now() - timedelta(seconds=stall_seconds)
    steps = run.steps.filter(status=Step.Status.RUNNING, started_at__lt=cutoff).exclude(name__in=waiting_tools)
    for number, name, stage_id, stage_name in steps.values_list("number", "name", "stage", "stage__name"):
        text = f"Stall: {stage_name} has waited for {name} for over {format_duration(stall_seconds)}."
        yield Flag(f"stall/{number}", text, stage_id)


def _iter_time_limit_flags(run: Run) -> Iterator[Flag]:
    limit = run.limit_seconds
    warnings = {
        1: f"The study has passed its time limit of {format_duration(limit)}. Begin to wrap up.",
        DELEGATION_CUTOFF_FACTOR: (
            f"The study is at {DELEGATION_CUTOFF_FACTOR:g} times its time limit, so nothing more is delegated."
        ),
    }
    for factor, text in warnings.items():
        if run.seconds >= factor * limit:
            yield Flag(f"time/{limit}/{factor}", text, event_kind="watchdog")


def _find_unsupported_claims(study: Study, text: str) -> Iterator[str]:
    cited_rows = (
        int(number.replace(",", ""))
        for citation in ROW_CITATION.findall(text)
        for number in re.findall(INTEGER_PATTERN, citation)
    )
    for row_number in dict.fromkeys(cited_rows):
        if not 0 < row_number <= study.rows:
            yield f"there is no row {row_number}"
    output_names = {name for name, one_count in study.outputs.items() if one_count is None}  # Not the 0/1 outputs.
    if objective := study.config.objective:
        output_names.add(objective.column)
    for claim in islice(dict.fromkeys(_iter_value_claims(text, output_names)), MAX_CHECKED_CLAIMS):
        if not _is_supported(study, claim):
            subject = f"row {claim.row_number} does not have" if claim.row_number else "no row has"
            yield f"{subject} {claim.output_name} = {claim.value_text}"


def _iter_value_claims(text: str, output_names: set[str]) -> Iterator[ValueClaim]:
    for name in sorted(output_names):
        for match in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w){STATED_VALUE_PATTERN}", text):
            prefix = text[max(match.start() - 80, 0) : match.start()]
            if not HYPOTHETICAL_PREFIX.search(prefix):
                row_match = ROW_PREFIX.search(prefix)
                yield ValueClaim(name, match[1], int(row_match[1].replace(",", "")) if row_match else None)


def _is_supported(study: Study, claim: ValueClaim) -> bool:
    value = Decimal(claim.value_text.replace(",", "").replace("−", "-"))
    tolerance = Decimal(1).scaleb(int(value.as_tuple().exponent))  # The value may have been rounded or truncated.
    low = float(value - tolerance)
    high = float(value + tolerance)
    rows = study.evaluations.filter(number=claim.row_number) if claim.row_number else study.evaluations.all()
    objective = study.config.objective
    if objective and claim.output_name == objective.column:
        is_reference_line = not claim.row_number and any(low < line.value < high for line in objective.lines)
        return is_reference_line or rows.filter(value__range=(low, high)).exists()
    cell = build_cell_expression("outputs", claim.output_name)
    return rows.alias(cell=cell).filter(cell__gte=low, cell__lte=high).exists()
