"""The differences between two runs."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from runs.models import Run, Step
from runs.presenters.timeline import format_step_arguments
from runsite.lib import diffs, process_pool
from runsite.lib.secrets import mask_credentials

MAX_COMPARED_CALLS = 300

type TextDiff = tuple[list[tuple[bool, str]], ...]  # For each side, its segments and whether each one differs.


class ComparedCall(NamedTuple):
    step: Step
    arguments: str


@dataclass(frozen=True)
class CallRow:
    """A tool call of each run. A side is None if that run has no matching call."""

    calls: tuple[ComparedCall | None, ComparedCall | None]
    differs: bool


def build_text_diff(left: str, right: str) -> TextDiff:
    try:
        return process_pool.compute(diffs.compute_answer_diff, left, right)
    except process_pool.ComputationError:
        return [(left != right, left)], [(left != right, right)]


def build_instructions_diff(left: Run, right: Run) -> TextDiff | None:
    """Return None unless a fork has changed the instructions. The revision diff covers any other change."""
    overrides = [_get_instructions_override(run) for run in (left, right)]
    if overrides == [None, None]:
        return None
    left_text, right_text = (
        mask_credentials(run.revision.config.instructions if override is None else override)
        for run, override in zip((left, right), overrides, strict=True)
    )
    return build_text_diff(left_text, right_text) if left_text != right_text else None


def _get_instructions_override(run: Run) -> str | None:
    root_input = run.stages.get_root().input
    # An Ask why turn takes its instructions from full steps, which the viewer may not be allowed to see.
    return None if "copy" in root_input else root_input.get("instructions")


def build_call_rows(left: Run, right: Run) -> list[CallRow]:
    """Align the runs' tool calls by name and arguments."""
    left_calls = _list_calls(left)
    right_calls = _list_calls(right)
    left_keys = tuple((call.step.name, call.arguments) for call in left_calls)
    right_keys = tuple((call.step.name, call.arguments) for call in right_calls)
    try:
        opcodes = process_pool.compute(diffs.compute_opcodes, left_keys, right_keys)
    except process_pool.ComputationError:
        opcodes = [("equal" if left_keys == right_keys else "replace", 0, len(left_keys), 0, len(right_keys))]
    rows = []
    for tag, left_start, left_end, right_start, right_end in opcodes:
        for left_call, right_call in zip_longest(left_calls[left_start:left_end], right_calls[right_start:right_end]):
            is_equal = tag == "equal" and left_call and right_call and left_call.step.summary == right_call.step.summary
            rows.append(CallRow((left_call, right_call), differs=not is_equal))
    return rows


def _list_calls(run: Run) -> list[ComparedCall]:
    steps = run.steps.filter(kind=Step.Kind.TOOL).defer("output").order_by("number")[:MAX_COMPARED_CALLS]
    return [ComparedCall(step, format_step_arguments(step)) for step in steps]
