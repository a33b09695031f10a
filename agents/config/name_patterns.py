"""The syntax of names and entry points in a config."""

import re
from typing import Annotated

from pydantic import AfterValidator

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
ENTRY_POINT_PATTERN = r"[^\W\d][\w.-]*:[^\W\d][\w.]*"
INVALID_NAME_MESSAGE = "A name has up to 64 letters, digits, hyphens and underscores."


def _validate_name(value: str) -> str:
    if not re.fullmatch(NAME_PATTERN, value):
        raise ValueError(INVALID_NAME_MESSAGE)
    return value


def _validate_entry_point(value: str) -> str:
    if not re.fullmatch(ENTRY_POINT_PATTERN, value) or len(value) > 64:
        raise ValueError("Write a module and a name in it, such as app:chat.")
    return value


EntryPoint = Annotated[str, AfterValidator(_validate_entry_point)]
Name = Annotated[str, AfterValidator(_validate_name)]
