"""Parsing a YAML document into a pydantic schema, with a line number for each validation problem."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from runsite.lib.errors import InvalidRequestError

MAX_CHARACTERS = 200_000
MAX_DEPTH = 20
MAX_PROBLEMS = 50
CONTROL_CHARACTER_MESSAGE = "Remove the control character from this line."

type KeyPath = Sequence[str | int]


@dataclass(frozen=True, order=True)
class ValidationProblem:
    line: int
    message: str
    file: str = "config.yaml"

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.message}"


class InvalidDocumentError(InvalidRequestError):
    def __init__(self, problems: list[ValidationProblem]) -> None:
        self.problems = sorted(problems)[:MAX_PROBLEMS]
        super().__init__("\n".join(map(str, self.problems)))


def _create_error(line: int, message: str) -> InvalidDocumentError:
    return InvalidDocumentError([ValidationProblem(line, message)])


class StrictModel(BaseModel):
    """An immutable schema that rejects unknown keys, and treats a key with no value as absent."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_values(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None or key not in cls.model_fields}


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("Write a whole number.")
    return value


WholeNumber = Annotated[int, BeforeValidator(_reject_boolean)]


def suggest_alternative(name: str, known_names: Collection[str]) -> str:
    """Return a sentence that suggests the closest of `known_names`, or else lists them."""
    matches = get_close_matches(name[:100].lower(), known_names, n=1)
    if matches:
        return f"Did you mean `{matches[0]}`?"
    return f"Choose from {', '.join(sorted(known_names)[:20])}." if known_names else ""


class ConfigLoader(yaml.CSafeLoader):
    """Loads timestamps as strings, because no config value is a date."""


ConfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


class YamlDocument:
    """A parsed YAML document that can map a key path back to its line."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise _create_error(1, f"The file is longer than {MAX_CHARACTERS:,} characters.")
        try:
            _check_structure(text)
            self._root = yaml.compose(text, yaml.CSafeLoader)
            self.data = yaml.load(text, ConfigLoader)
        except yaml.MarkedYAMLError as error:
            line_index = min(error.problem_mark.line if error.problem_mark else 0, text.rstrip().count("\n"))
            has_tab = "\t" in "".join(text.splitlines()[line_index : line_index + 1])
            message = "Indent with spaces, not tabs." if has_tab else f"This is not valid YAML: {error.problem}."
            raise _create_error(line_index + 1, message) from None
        except yaml.reader.ReaderError as error:
            line_index = text.encode()[: error.position].count(b"\n")
            raise _create_error(line_index + 1, CONTROL_CHARACTER_MESSAGE) from None
        except ValueError as error:
            raise _create_error(1, f"A value cannot be read ({error}). Put it in quotes.") from None

    def parse[S: StrictModel](self, schema: type[S]) -> S:
        value, problems = self.try_parse(schema)
        if value is None:
            raise InvalidDocumentError(problems)
        return value

    def try_parse[S: StrictModel](self, schema: type[S]) -> tuple[S | None, list[ValidationProblem]]:
        if not isinstance(self.data, dict):
            return None, [ValidationProblem(1, "Write one `key: value` pair a line, such as `name: analyst`.")]
        try:
            return schema.model_validate(self.data), []
        except ValidationError as validation_error:
            errors = validation_error.errors()[:MAX_PROBLEMS]
            return None, [self.create_problem(error["loc"], format_validation_error(error, schema)) for error in errors]

    def create_problem(self, path: KeyPath, message: str) -> ValidationProblem:
        """Return a problem at the line of `path`, or of its longest prefix that exists in the document."""
        node = self._root
        line_index = 0
        for part in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
                node = node.value[part]
                line_index = node.start_mark.line
                continue
            entries = node.value if isinstance(node, yaml.MappingNode) else []
            matches = [(key, value) for key, value in entries if key.value == part]
            if not matches:
                break
            key, node = matches[0]
            line_index = key.start_mark.line
        return ValidationProblem(line_index + 1, message.strip())


@dataclass
class _OpenMapping:
    keys: set[str] = field(default_factory=set)
    expects_key: bool = True


def _check_structure(text: str) -> None:
    """Reject, before any object is built, what YAML would expand without bound or silently overwrite."""
    stack: list[_OpenMapping | None] = []  # The open collections. None is a sequence.
    for event in yaml.parse(text, yaml.CSafeLoader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            raise _create_error(line, "Aliases (`*name`) are not supported. Write the value out.")
        if isinstance(event, yaml.ScalarEvent) and "\0" in event.value:
            raise _create_error(line, CONTROL_CHARACTER_MESSAGE)
        mapping = stack[-1] if stack else None
        if mapping is not None and isinstance(event, yaml.NodeEvent):
            if mapping.expects_key and isinstance(event, yaml.ScalarEvent):
                if event.value in mapping.keys:
                    raise _create_error(line, f"`{event.value}` is given twice. Keep one.")
                mapping.keys.add(event.value)
            mapping.expects_key = not mapping.expects_key
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_OpenMapping() if isinstance(event, yaml.MappingStartEvent) else None)
            if len(stack) > MAX_DEPTH:
                raise _create_error(line, f"This is nested more than {MAX_DEPTH} levels deep.")
        elif isinstance(event, yaml.CollectionEndEvent):
            stack.pop()


def _unwrap_annotation(annotation: Any) -> Any:
    """Strip `Annotated`, and take the first member of a union."""
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation = get_args(annotation)[0]
    return annotation


def _get_child_annotation(annotation: Any, key: str | int) -> Any:
    """Return the type of the model's field `key`, or of the items of a list or dict."""
    parent = _unwrap_annotation(annotation)
    return get_args(parent)[-1] if get_origin(parent) else parent.model_fields[key].annotation


def format_validation_error(error: ErrorDetails, schema: type[StrictModel]) -> str:
    """Reword a pydantic error from validating `schema` for the author of the document."""
    keys = [part for part in error["loc"] if isinstance(part, str)]
    if error["type"] == "extra_forbidden":
        annotation: Any = schema
        for part in error["loc"][:-1]:
            annotation = _get_child_annotation(annotation, part)
        known_keys = _unwrap_annotation(annotation).model_fields
        return f"Unknown key `{keys[-1]}`. {suggest_alternative(keys[-1], known_keys)}"
    message = "Write `key: value` pairs here" if error["type"] == "model_type" else error["msg"]
    message = message.removeprefix("Value error, ").replace("Input should", "This should").rstrip(".")
    return f"`{'.'.join(keys)}`: {message}." if keys else f"{message}."
