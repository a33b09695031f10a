"""Python functions as tools: the JSON schema comes from type hints, and the descriptions from the docstring."""

import dataclasses
import enum
import functools
import inspect
import re
import types
import typing
from collections import abc
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin
from uuid import UUID

from runsite.sdk.errors import AgentError
from runsite.sdk.protocol import Json

Function = Callable[..., Any]
SCALAR_SCHEMAS: dict[Any, Json] = {
    Any: {},
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    type(None): {"type": "null"},
    date: {"type": "string", "format": "date"},
    datetime: {"type": "string", "format": "date-time"},
    time: {"type": "string", "format": "time"},
    UUID: {"type": "string", "format": "uuid"},
    Path: {"type": "string"},
    Decimal: {"type": ["number", "string"]},
}
BOUND_KEYWORDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
ANNOTATION_KEYWORDS = {**BOUND_KEYWORDS, "description": "description"}
SEQUENCE_TYPES = (list, set, tuple, abc.Sequence, abc.Iterable)
UNION_TYPES = (typing.Union, types.UnionType)


def tool(
    function: Function | None = None,
    /,
    *,
    confirm: bool = False,
    repeatable: bool = False,
    read_only: bool = False,
    emoji: str | None = None,
    seconds: float = 60,
) -> Any:
    """Declare how a function behaves as a tool. The decorator is optional, and returns the function itself.

    `confirm` requires approval for each call. `repeatable` allows a call to run again after a crash. `read_only`
    declares that it changes nothing. `emoji` is its icon, and `seconds` is its timeout.
    """
    flags = {"confirm": confirm, "repeatable": repeatable, "read_only": read_only, "emoji": emoji, "seconds": seconds}

    def decorate(function: Function) -> Function:
        function.__dict__["runsite_tool"] = flags
        return function

    return decorate(function) if function else decorate


def collect_functions(registry: Any) -> dict[str, Function]:
    """Return functions by name, given a list of functions, a dict of them by name, or a single one."""
    if isinstance(registry, abc.Mapping):
        return dict(registry)
    functions = registry if isinstance(registry, list | tuple | set) else [registry]
    if not all(map(inspect.isroutine, functions)):
        raise AgentError("Tools are a list of plain functions, or a dict of them by name.")
    return {function.__name__: function for function in functions}


def get_function_name(function: Function) -> str:
    return getattr(function, "func", function).__name__


def _get_hints(target: Any, *, include_extras: bool = False) -> dict[str, Any]:
    if isinstance(target, functools.partial):
        target = target.func
    return typing.get_type_hints(target, include_extras=include_extras)


def _parse_docstring(function: Function) -> tuple[str, dict[str, str]]:
    """Return the summary, and the descriptions in the `Args:` section by parameter name."""
    docstring = inspect.getdoc(getattr(function, "func", function)) or ""
    summary, *remainder = re.split(r"^(?:Args|Arguments):$", docstring, maxsplit=1, flags=re.M)
    arguments_section = re.split(r"(?m)^\S", "".join(remainder))[0]  # Up to the next section.
    entries = re.findall(r"(?m)^( +)(\w+)(?: \(.*?\))?: (.+(?:\n\1 +.+)*)", arguments_section)
    return " ".join(summary.split()), {name: " ".join(text.split()) for _, name, text in entries}


def describe_tool(name: str, function: Function) -> dict[str, Json]:
    """Return the tool's name, description and parameter schema, and the flags of its `tool` decorator."""
    summary, parameter_descriptions = _parse_docstring(function)
    definitions: dict[str, Json] = {}
    try:
        parameters = _build_object_schema(function, definitions, parameter_descriptions)
    except (TypeError, NameError, RecursionError) as error:
        raise AgentError(f"Tool {name} cannot be described to a model: {error}") from None
    if definitions:
        parameters["$defs"] = definitions
    flags = getattr(function, "runsite_tool", {})
    return {"name": name, "description": summary, "parameters": parameters, **flags}


def _build_object_schema(target: Any, definitions: dict[str, Json], descriptions: dict[str, str]) -> dict[str, Json]:
    """Describe the parameters of a function, or the fields of a dataclass or TypedDict.

    The `$defs` of nested pydantic models are added to `definitions`.
    """
    hints = _get_hints(target, include_extras=True)
    required_keys = getattr(target, "__required_keys__", None)
    if required_keys is None:
        parameters = inspect.signature(target).parameters.values()
        variadic_kinds = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
        defaults = {
            parameter.name: parameter.default for parameter in parameters if parameter.kind not in variadic_kinds
        }
        names = list(defaults)
        required = [name for name in names if defaults[name] is inspect.Parameter.empty]
        nullable = [name for name in names if defaults[name] is None]
        accepts_extra_keys = any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in parameters)
    else:  # A TypedDict.
        names = list(hints)
        required = [name for name in names if name in required_keys]
        nullable = []
        accepts_extra_keys = False
    properties = {}
    for name in names:
        try:
            schema = _build_schema(hints.get(name, Any), definitions)
        except TypeError as error:
            raise TypeError(f"`{name}`: {error}") from None
        if name in nullable and schema and "anyOf" not in schema:
            schema = {"anyOf": [schema, SCALAR_SCHEMAS[type(None)]]}
        if name in descriptions:
            schema = {"description": descriptions[name], **schema}
        properties[name] = schema
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": accepts_extra_keys,
    }


def _read_annotation(annotation: Any) -> dict[str, Json]:
    """Return the schema keywords of one `Annotated` item: a description, or an object with bounds."""
    if isinstance(annotation, str):
        return {"description": annotation}
    keywords = {keyword: getattr(annotation, attribute, None) for attribute, keyword in ANNOTATION_KEYWORDS.items()}
    return {keyword: value for keyword, value in keywords.items() if value is not None}


def _build_schema(hint: Any, definitions: dict[str, Json]) -> dict[str, Json]:
    origin = get_origin(hint) or hint
    arguments = get_args(hint)
    if origin is Annotated:
        schema = dict(_build_schema(arguments[0], definitions))
        for annotation in arguments[1:]:
            for item in (annotation, *getattr(annotation, "metadata", ())):  # A pydantic Field nests its bounds.
                schema |= _read_annotation(item)
        return schema
    if hasattr(hint, "__supertype__") or getattr(origin, "_name", "") in ("Required", "NotRequired"):
        return _build_schema(getattr(hint, "__supertype__", None) or arguments[0], definitions)
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin in UNION_TYPES:
        return {"anyOf": [_build_schema(member, definitions) for member in arguments]}
    if origin in SEQUENCE_TYPES:
        return {"type": "array", "items": _build_schema(_get_item_hint(hint), definitions)}
    if origin in (dict, abc.Mapping):
        value_hint = arguments[1] if arguments else Any
        return {"type": "object", "additionalProperties": _build_schema(value_hint, definitions)}
    if isinstance(hint, enum.EnumMeta):
        return {"enum": [member.value for member in typing.cast(Any, hint)]}
    if dataclasses.is_dataclass(hint) or hasattr(hint, "__required_keys__"):
        return _build_object_schema(hint, definitions, {})
    if hasattr(hint, "model_json_schema"):
        schema = hint.model_json_schema()
        definitions.update(schema.pop("$defs", {}))
        return schema
    if hint not in SCALAR_SCHEMAS:
        raise TypeError(f"JSON has no form of {getattr(hint, '__name__', hint)}.")
    return SCALAR_SCHEMAS[hint]


def _get_item_hint(hint: Any) -> Any:
    item_hints = {argument for argument in get_args(hint) if argument is not ...}
    return item_hints.pop() if len(item_hints) == 1 else Any


def convert_arguments(target: Any, arguments: dict[str, Json]) -> dict[str, Any]:
    """Convert validated JSON `arguments` to the types in the hints of `target`, a function or class."""
    hints = _get_hints(target)
    return {name: _convert_value(hints.get(name, Any), value) for name, value in arguments.items()}


def _convert_value(hint: Any, value: Json) -> Any:
    origin = get_origin(hint) or hint
    arguments = get_args(hint)
    if value is None:
        return None
    if origin in UNION_TYPES:
        members = [member for member in arguments if member is not type(None)]
        if type(value) in members:
            return value
        for member in members[:-1]:
            with suppress(ValueError, TypeError, AttributeError, ArithmeticError):
                if isinstance(value, dict) or member not in (int, float):
                    return _convert_value(member, value)
        return _convert_value(members[-1], value)
    if hasattr(hint, "__supertype__"):
        return _convert_value(hint.__supertype__, value)
    if hasattr(hint, "__required_keys__"):
        return convert_arguments(hint, value)
    if origin in SEQUENCE_TYPES:
        container = origin if origin in (set, tuple) else list
        return container(_convert_value(_get_item_hint(hint), item) for item in value)
    if origin in (dict, abc.Mapping) and arguments:
        return {_convert_value(arguments[0], key): _convert_value(arguments[1], item) for key, item in value.items()}
    if hint in (int, float) or isinstance(hint, enum.EnumMeta):
        return hint(value)
    if hint in (Decimal, UUID, Path):
        return hint(str(value))
    if hint in (date, datetime, time):
        return hint.fromisoformat(value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return hint(**convert_arguments(hint, value))
    return hint.model_validate(value) if hasattr(hint, "model_validate") else value
