"""Untrusted JSON Schemas: validating against them, and adapting them to draft 2020-12 and to providers."""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

from runsite.lib.json_values import Json, as_text

JsonSchema = dict[str, Json]

SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
SCHEMA_KEYWORDS = (
    "items prefixItems additionalItems additionalProperties contains propertyNames not if then else allOf anyOf oneOf"
).split()
COMBINATORS = ("allOf", "anyOf", "oneOf")
TYPE_NAMES = ("array", "boolean", "integer", "null", "number", "object", "string")
MAX_CONSTRAINT_LENGTH = 2000
REQUIRED_FLAG = "$required"  # Holds the `required: true` of draft 3 until the parent schema has listed it.


def create_validator(schema: JsonSchema) -> Any:
    """Return a `jsonschema` validator that fetches no remote reference and runs no regular expression."""
    from referencing import Registry

    return _create_validator_class()(schema, registry=Registry())


@cache
def _create_validator_class() -> Any:
    """Return a draft 2020-12 validator class that ignores patterns, and checks `uniqueItems` in linear time."""
    from jsonschema import Draft202012Validator, ValidationError, validators

    def check_unique_items(validator: Any, is_required: bool, instance: Json, schema: Json) -> Iterator[Exception]:
        is_checked = is_required and isinstance(instance, list)
        if is_checked and len({json.dumps(item, sort_keys=True) for item in instance}) < len(instance):
            yield ValidationError("has non-unique elements")

    def check_additional_properties(validator: Any, additional: Json, instance: Json, schema: Json) -> Any:
        if "patternProperties" in schema:
            return None
        return Draft202012Validator.VALIDATORS["additionalProperties"](validator, additional, instance, schema)

    keywords: dict[str, Any] = dict.fromkeys(("pattern", "patternProperties", "unevaluatedProperties"), lambda *_: None)
    keywords |= {"uniqueItems": check_unique_items, "additionalProperties": check_additional_properties}
    validator_class: Any = validators.extend(Draft202012Validator, keywords)
    evolve = validator_class.evolve

    def evolve_in_same_class(validator: Any, **changes: Json) -> Any:
        """A subschema's `$schema` would select the library's own class, with none of these overrides."""
        schema = changes.get("schema")
        if isinstance(schema, dict) and "$schema" in schema:
            changes["schema"] = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
        return evolve(validator, **changes)

    validator_class.evolve = evolve_in_same_class
    return validator_class


def _map_schemas(schema: Json, convert: Callable[[JsonSchema], JsonSchema]) -> Json:
    """Return a copy with `convert` applied to every subschema, innermost first. Data, such as a default, is kept."""
    if isinstance(schema, list):
        return [_map_schemas(item, convert) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for keyword, value in schema.items():
        if keyword in SCHEMA_KEYWORDS:
            copy[keyword] = _map_schemas(value, convert)
        elif keyword in SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
            copy[keyword] = {name: _map_schemas(item, convert) for name, item in value.items()}
    return convert(copy)


def upgrade_schema(schema: JsonSchema) -> JsonSchema:
    """Rewrite the keywords of drafts 3 to 7. They are recognized by shape, since `$schema` is often absent."""
    upgraded = _map_schemas(schema, _upgrade_keywords)
    return _map_schemas(upgraded, _remove_required_flag)


def _remove_required_flag(schema: JsonSchema) -> JsonSchema:
    schema.pop(REQUIRED_FLAG, None)
    return schema


def _upgrade_keywords(schema: JsonSchema) -> JsonSchema:
    # Some languages serialize an unset keyword as null.
    schema = {key: value for key, value in schema.items() if value is not None or key in ("const", "default")}
    schema.pop("$schema", None)
    schema.pop("id", None)
    if str(schema.get("$id")).partition("#")[2]:  # Draft 2020-12 forbids a fragment, which generators often write.
        fragment = schema.pop("$id").partition("#")[2]
        if re.fullmatch(r"[A-Za-z_][-\w.]*", fragment, re.ASCII):
            schema["$anchor"] = fragment
    if "definitions" in schema:
        schema["$defs"] = schema.pop("definitions") | schema.get("$defs", {})
    reference = schema.get("$ref")
    if isinstance(reference, str):
        reference = re.sub(r"(?<!/properties)/definitions/", "/$defs/", reference)
        schema["$ref"] = re.sub(r"/items(?=/\d+(/|$))", "/prefixItems", reference)
    additional_items = schema.pop("additionalItems", None)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        schema["items"] = {} if additional_items is None else additional_items
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)
    for name, dependency in schema.pop("dependencies", {}).items():
        keyword = "dependentRequired" if isinstance(dependency, list | str) else "dependentSchemas"
        schema.setdefault(keyword, {})[name] = [dependency] if isinstance(dependency, str) else dependency
    if isinstance(schema.get("required"), bool):
        schema[REQUIRED_FLAG] = schema.pop("required")
    for name, value in schema.get("properties", {}).items():
        if isinstance(value, dict) and value.get(REQUIRED_FLAG) and name not in schema.get("required", ()):
            schema["required"] = [*schema.get("required", ()), name]
    types = schema.get("type", [])
    if any(name not in TYPE_NAMES for name in (types if isinstance(types, list) else [types])):
        del schema["type"]  # Draft 3 allows `any`, schemas and names of the author's own.
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):  # OpenAPI 3.0
        schema["type"] = [schema["type"], "null"]
    return schema


def flatten_schema(schema: JsonSchema) -> JsonSchema:
    """Return a plain object schema that accepts at least what `schema` does.

    Anthropic and OpenAI refuse a request in which any tool has a combinator at its top level. The alternatives'
    properties are merged, and the description states the constraint.
    """
    flat = _merge_branches(schema, schema, depth=0)
    constraints = {keyword: schema[keyword] for keyword in ("anyOf", "oneOf", "not") if keyword in schema}
    if constraints:
        rule = f"The arguments must also satisfy: {as_text(constraints)[:MAX_CONSTRAINT_LENGTH]}"
        flat["description"] = f"{flat.get('description', '')} {rule}".strip()
    moved: dict[str, JsonSchema] = {}
    flat = _map_schemas(flat, partial(_redirect_reference, schema, moved))
    if moved:
        flat["$defs"] = flat.get("$defs", {}) | moved
    return flat | {"type": "object"}


def _merge_branches(schema: Json, root: JsonSchema, depth: int) -> JsonSchema:
    if not isinstance(schema, dict) or depth > 8:
        return {}
    flat = {key: value for key, value in schema.items() if key not in (*COMBINATORS, "$ref", "not", "enum")}
    groups = [[branch] for branch in schema.get("allOf", ())]
    groups += [schema[keyword] for keyword in ("anyOf", "oneOf") if schema.get(keyword)]
    if "$ref" in schema:
        groups.append([_resolve_reference(root, schema["$ref"])])
    variants = {name: [value] for name, value in flat.get("properties", {}).items()}
    required = list(flat.get("required", ()))
    for group in groups:
        branches = [_merge_branches(branch, root, depth + 1) for branch in group]
        for name, value in (item for branch in branches for item in branch.get("properties", {}).items()):
            if name not in flat.get("properties", {}) and value not in variants.setdefault(name, []):
                variants[name].append(value)
        first, *others = (branch.get("required", ()) for branch in branches)
        required += [name for name in first if name not in required and all(name in other for other in others)]
    flat["properties"] = {
        name: options[0] if len(options) == 1 else {"anyOf": options} for name, options in variants.items()
    }
    return flat | ({"required": required} if required else {})


def _resolve_reference(root: Json, reference: str) -> Json:
    """Follow a JSON Pointer within `root`. A reference that leads nowhere gives the empty schema."""
    target = root if reference.startswith("#/") else {}
    for token in reference.split("/")[1:]:
        children = dict(zip(map(str, range(len(target))), target, strict=True)) if isinstance(target, list) else target
        target = children.get(token.replace("~1", "/").replace("~0", "~"), {}) if isinstance(children, dict) else {}
    return target


def _redirect_reference(root: JsonSchema, moved: dict[str, JsonSchema], schema: JsonSchema) -> JsonSchema:
    """Copy the target of a reference into a removed top-level combinator to `moved`, and point there."""
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.startswith(tuple(f"#/{keyword}/" for keyword in COMBINATORS)):
        name = re.sub(r"\W", "_", reference[2:])
        if name not in moved:
            moved[name] = {}  # Ends a cycle.
            moved[name] = _map_schemas(_resolve_reference(root, reference), partial(_redirect_reference, root, moved))
        schema["$ref"] = f"#/$defs/{name}"
    return schema
