"""Validating, storing and exporting eval cases. Their file format is JSON Lines of `{id, input, expected, tags}`."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Annotated

import orjson
from django.db import transaction
from django.db.models import Q
from pydantic import BeforeValidator, Field, ValidationError

from agents.models import Agent
from runs.evals.models import Case
from runs.models import Run
from runs.services.start import MAX_GOAL_LENGTH
from runsite.lib.errors import InvalidRequestError, PayloadTooLargeError
from runsite.lib.json_values import sanitize_json
from runsite.lib.validation import InvalidDocumentError, StrictModel, ValidationProblem, format_validation_error

MAX_CASES = 1000
MAX_FILE_BYTES = 3 * 2**20
MAX_PROBLEMS_PER_CASE = 5
MAX_PROBLEMS_PER_FILE = 20


def _coerce_text(value: object) -> object:
    """A number, a boolean or an object is compared as the JSON that an agent would write."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _split_tags(value: object) -> object:
    """Accept a comma-separated string as well as a list."""
    if isinstance(value, str):
        return [tag.strip() for tag in value.split(",") if tag.strip()]
    return value


CaseText = Annotated[str, BeforeValidator(_coerce_text), Field(max_length=MAX_GOAL_LENGTH)]
Tag = Annotated[str, Field(max_length=100)]


class CaseDefinition(StrictModel):
    """A case as a user writes it."""

    id: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    input: CaseText
    expected: CaseText
    tags: Annotated[list[Tag], BeforeValidator(_split_tags), Field(max_length=50)] = []

    @property
    def key(self) -> str:
        return self.id or hashlib.sha256(self.input.encode()).hexdigest()[:8]


def validate_case(data: object) -> CaseDefinition:
    try:
        case = CaseDefinition.model_validate(sanitize_json(data))
    except ValidationError as error:
        if not isinstance(data, dict):
            raise InvalidRequestError("Write one JSON object on each line.") from None
        problems = error.errors()[:MAX_PROBLEMS_PER_CASE]
        message = " ".join(format_validation_error(problem, CaseDefinition) for problem in problems)
        raise InvalidRequestError(message) from None
    if not case.input.strip() or not case.expected.strip():
        raise InvalidRequestError("A case needs both its `input` and what is `expected`.")
    return case


def decode_case_file(content: bytes, file_name: str) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeError:
        raise InvalidRequestError(f"{file_name} is not Unicode text. Save it as UTF-8.") from None


def parse_cases(text: str, file_name: str) -> list[CaseDefinition]:
    """Parse JSON Lines, or raise `InvalidDocumentError` with a problem for each invalid line."""
    if len(text) > MAX_FILE_BYTES:
        raise PayloadTooLargeError(f"{file_name} is larger than {MAX_FILE_BYTES // 2**20} MB.")
    cases: dict[str, CaseDefinition] = {}
    problems: list[ValidationProblem] = []
    lines = re.split(r"\r\n?|\n", text.removeprefix("\ufeff"))
    for line_number, line in enumerate(lines, 1):
        if len(problems) == MAX_PROBLEMS_PER_FILE:
            break
        if not line.strip():
            continue
        try:
            case = validate_case(orjson.loads(line))
            if case.key in cases:
                duplicate_field = "`id`" if case.id else "`input`, and no `id`"
                raise InvalidRequestError(f"An earlier line has the same {duplicate_field}.")
            cases[case.key] = case
        except orjson.JSONDecodeError as error:
            message = f"Write one JSON object on each line ({error.msg})."
            problems.append(ValidationProblem(line_number, message, file_name))
        except InvalidRequestError as error:
            problems.append(ValidationProblem(line_number, str(error), file_name))
    if problems:
        raise InvalidDocumentError(problems)
    if not cases:
        raise InvalidDocumentError([ValidationProblem(1, "There is no case in it.", file_name)])
    return list(cases.values())


@transaction.atomic
def save_cases(agent: Agent, cases: list[CaseDefinition]) -> None:
    """Add `cases` to `agent`. A case replaces a stored one that has the same key."""
    rows = [Case(agent=agent, key=case.key, input=case.input, expected=case.expected, tags=case.tags) for case in cases]
    Case.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=["agent", "key"], update_fields=["input", "expected", "tags"]
    )
    if agent.cases.count() > MAX_CASES:
        raise PayloadTooLargeError(f"An agent has at most {MAX_CASES:,} cases.")


def serialize_cases(cases: Iterable[Case]) -> bytes:
    rows = ({"id": case.key, "input": case.input, "expected": case.expected, "tags": case.tags} for case in cases)
    return b"".join(orjson.dumps(row) + b"\n" for row in rows)


def list_cases_copied_from(run: Run) -> list[str]:
    """Return `AGENT/KEY` for each case of the project that was saved from `run`, or contains its goal or answer."""
    is_copy = Q(key=Case.get_key_for(run), agent=run.agent_id) | Q(input=run.goal) | Q(expected=run.answer)
    cases = Case.objects.filter(is_copy, agent__project=run.project_id).order_by("pk")
    return [f"{agent_name}/{key}" for agent_name, key in cases.values_list("agent__name", "key")]
