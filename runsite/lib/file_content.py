"""Encoding a revision's files as strings. Content that is not UTF-8 text becomes a `data:` URL."""

import base64
from contextlib import suppress

BINARY_URL_PREFIX = "data:application/octet-stream;base64,"


def encode_file_content(content: bytes) -> str:
    with suppress(UnicodeError):
        text = content.decode()
        if "\0" not in text and not text.startswith(BINARY_URL_PREFIX):
            return text
    return BINARY_URL_PREFIX + base64.b64encode(content).decode()


def decode_file_content(text: str) -> bytes:
    with suppress(ValueError):
        if text.startswith(BINARY_URL_PREFIX):
            return base64.b64decode(text.removeprefix(BINARY_URL_PREFIX))
    return text.encode()
