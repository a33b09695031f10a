"""The parameters of the run pages, the inspector and the controls."""

from collections.abc import Iterable
from typing import Any

import orjson
from django.core.exceptions import ValidationError
from django.http import QueryDict

from agents.config.schema import parse_limits
from runs.models import Interrupt
from runsite.accounts.models import ToolRule
from runsite.lib.forms import FlagField, JsonTextField, LenientIntegerField, RequestForm, TextField

LIMIT_NAMES = ("steps", "tool_calls", "usd", "time")
MAX_FILTER_LENGTH = 200


class StepPageForm(RequestForm):
    first_number = LenientIntegerField()

    parameter_names = {"first_number": "from"}


class ComparisonForm(RequestForm):
    left_ref = TextField(strip=True)
    right_ref = TextField(strip=True)

    parameter_names = {"left_ref": "a", "right_ref": "b"}


class LogsTabForm(RequestForm):
    """The parameter `log` is either the name of a source or the id of a stage."""

    source = TextField()
    stage_id = LenientIntegerField(default=0)
    until = LenientIntegerField()

    parameter_names = {"source": "log", "stage_id": "log"}


class InspectorForm(RequestForm):
    """The inspected run, the tab, the selection, and the filters of the Events tab."""

    ref = TextField(truncate=MAX_FILTER_LENGTH)
    tab = TextField()
    stage_id = LenientIntegerField(default=0)
    card = LenientIntegerField()
    step = LenientIntegerField(default=0)
    text = TextField(truncate=MAX_FILTER_LENGTH)
    stage_name = TextField(truncate=MAX_FILTER_LENGTH, keep_newlines=True)
    tool = TextField(truncate=MAX_FILTER_LENGTH, keep_newlines=True)
    kind = TextField(truncate=MAX_FILTER_LENGTH)
    before = LenientIntegerField()

    parameter_names = {"ref": "inspect", "stage_id": "stage", "stage_name": "of"}


class DetailForm(RequestForm):
    """The item whose detail panel is open, such as `delegation=7`. `parameter` is the name of that parameter."""

    number = LenientIntegerField(default=0)
    label = TextField(truncate=MAX_FILTER_LENGTH)

    def __init__(self, data: QueryDict, *, parameter: str) -> None:
        super().__init__(data)
        self._parameter = parameter

    def add_prefix(self, field_name: str) -> str:
        return self._parameter


class ContinueForm(RequestForm):
    """Its cleaned data also has the four limits together, as `limits`."""

    instruction = TextField()
    repeat_calls = FlagField()
    steps = TextField(strip=True)
    tool_calls = TextField(strip=True)
    usd = TextField(strip=True)
    time = TextField(strip=True)

    def clean(self) -> dict[str, Any]:
        limits = parse_limits({name: self.cleaned_data[name] or None for name in LIMIT_NAMES})
        return {**self.cleaned_data, "limits": limits}


class NoteForm(RequestForm):
    text = TextField()
    stage = TextField()


class ApprovalForm(RequestForm):
    """The decision on `interrupt`. The cleaned `arguments` are None if the call is denied or was not edited."""

    decision = TextField()
    arguments = TextField(default=None)
    reason = TextField()

    def __init__(self, data: QueryDict, *, interrupt: Interrupt) -> None:
        super().__init__(data)
        self._interrupt = interrupt

    def clean(self) -> dict[str, Any]:
        is_approved = self.cleaned_data["decision"] == "approve"
        arguments = self._parse_arguments(self.cleaned_data["arguments"]) if is_approved else None
        return {**self.cleaned_data, "is_approved": is_approved, "arguments": arguments}

    def _parse_arguments(self, text: str | None) -> Any:
        if text is None:
            return None
        try:
            arguments = orjson.loads(text) if text.strip() else None
        except orjson.JSONDecodeError as error:
            raise ValidationError(f"The arguments are not valid JSON: {error}") from None
        # None would approve the arguments as proposed, which is not what an emptied field or `null` means.
        if arguments is None and self._interrupt.proposed is not None:
            raise ValidationError(
                "The arguments are empty. Enter a JSON object ({} for no arguments), or deny the call."
            )
        return arguments


class AnswerForm(RequestForm):
    text = TextField()


class EventForm(RequestForm):
    payload = JsonTextField(empty_text="null")


class ToolRulesForm(RequestForm):
    """A parameter `tool:NAME` for each of `tool_names`. The cleaned data maps each submitted name to its rule."""

    def __init__(self, data: QueryDict, *, tool_names: Iterable[str]) -> None:
        super().__init__(data)
        self.fields.update({name: TextField(default=None) for name in tool_names})

    def add_prefix(self, field_name: str) -> str:
        return f"tool:{field_name}"

    def clean(self) -> dict[str, str]:
        rules = {name: rule for name, rule in self.cleaned_data.items() if rule is not None}
        if not set(rules.values()) <= set(ToolRule.values):
            raise ValidationError(f"A tool's rule is one of {', '.join(ToolRule.values)}.")
        return rules
