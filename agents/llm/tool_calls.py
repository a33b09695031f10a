"""Normalizing the ids and arguments of tool calls, so that they can be stored."""

import json
import secrets

from runsite.lib.json_values import Json, sanitize_json


def generate_call_id() -> str:
    return secrets.token_hex(5)[:9]  # Mistral's chat templates require nine letters or digits.


def parse_arguments(arguments: object) -> dict[str, Json] | str:
    """Return `arguments` as a JSON object, or as text if it is a string that does not encode one."""
    if not isinstance(arguments, str):
        return sanitize_json(arguments or {})
    try:
        parsed = json.loads(arguments.strip() or "{}", strict=False)
    except ValueError, RecursionError:
        parsed = None
    return sanitize_json(parsed if isinstance(parsed, dict) else arguments)
