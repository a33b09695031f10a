"""Replacing known secrets in text, JSON values, streams and files. The server and hosts share this module."""

import gzip
import html
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any
from urllib.parse import quote, quote_plus

from runsite.sdk.errors import AgentError

REPLACEMENT = "***"
MIN_LINE_LENGTH = 16  # A shorter line of a multi-line secret, such as `}`, also occurs in ordinary text.
PREFIX_LENGTH = 32
BLOCK_BYTES = 2**20
BINARY_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")
BACKSLASH_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),  # pandas and PHP
    lambda text: repr(text)[1:-1],
    lambda text: repr(f'{text}"')[1:-2],  # repr() escapes `'` only in a string that also contains `"`.
    lambda text: ascii(f'{text}"')[1:-2],
    lambda text: repr(text.encode(errors="replace"))[2:-1],
)
OTHER_ESCAPES: tuple[Callable[[str], str], ...] = (
    lambda text: quote(text, errors="replace"),
    lambda text: quote(text, safe="", errors="replace"),
    lambda text: quote_plus(text, errors="replace"),
    lambda text: html.escape(text),
    lambda text: html.escape(text, quote=False),
    lambda text: text.replace('"', '""'),  # CSV
    lambda text: text.replace("'", "''"),  # SQL and YAML
    lambda text: text.replace("'", "'\"'\"'"),  # shlex.quote()
)


def _list_forms(secret: str) -> set[str]:
    """Return the secret unescaped, and escaped once or twice, as when an exception's repr() contains a JSON body."""
    escaped_once = {secret, *(escape(secret) for escape in BACKSLASH_ESCAPES)}
    return {escape(form) for form in escaped_once for escape in (str, *BACKSLASH_ESCAPES, *OTHER_ESCAPES)}


def _list_lines(secret: str) -> list[str]:
    """Indentation, pprint() and CRLF all separate the lines of a PEM key, so each is a secret by itself."""
    lines = (line.strip() for line in re.split(r"\n|\\n", secret))
    return [line for line in lines if len(line) >= MIN_LINE_LENGTH]


class Redactor:
    def __init__(self, secrets: Iterable[str], *, match_lines: bool = True) -> None:
        full_secrets = [secret for secret in secrets if secret]
        lines = [line for secret in full_secrets for line in _list_lines(secret)] if match_lines else []
        forms = {form for secret in {*full_secrets, *lines} for form in _list_forms(secret)}
        # Longest first, so that a form which contains another is replaced whole.
        self.forms = sorted(forms, key=lambda form: (-len(form), form))
        # pprint() and textwrap break a passphrase at its spaces.
        phrases = (
            secret.split() for secret in full_secrets if match_lines and " " in secret.strip() and "\n" not in secret
        )
        self._wrapped_phrases = [re.compile(r"""[\s'"]+""".join(map(re.escape, words))) for words in phrases]
        self._numbers = {int(secret) for secret in full_secrets if re.fullmatch(r"[1-9][0-9]{0,99}", secret)}
        self.max_length = len(self.forms[0]) if self.forms else 0

    def redact(self, value: Any) -> Any:
        """Return a copy of a string, or of nested lists and dicts, with `REPLACEMENT` for each secret."""
        if not self.forms:
            return value
        if isinstance(value, str):
            for form in self.forms if len(value) >= len(self.forms[-1]) else ():
                value = value.replace(form, REPLACEMENT)
            for phrase in self._wrapped_phrases:
                value = phrase.sub(REPLACEMENT, value)
            return value
        if isinstance(value, int) and value in self._numbers:
            return REPLACEMENT
        if isinstance(value, list):
            return [self.redact(item) for item in value]
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        return value

    def redact_file(self, content: bytes, description: str) -> bytes:
        """Redact UTF-8 text. Replacing bytes would corrupt any other format, so a secret there raises AgentError."""
        if not self.forms:
            return content
        with suppress(UnicodeDecodeError):
            if b"\0" not in content:
                return str(self.redact(content.decode())).encode()
        if any(self._contains_secret(stream) for stream in _open_members(content)):
            raise AgentError(
                f"{description} contains one of the agent's secrets, which cannot be redacted from binary data. "
                "It was not saved. Leave the secret out of it."
            )
        return content

    def _contains_secret(self, stream: IO[bytes] | gzip.GzipFile) -> bool:
        patterns = {form.encode(encoding, errors="replace") for form in self.forms for encoding in BINARY_ENCODINGS}
        overlap = max(map(len, patterns))
        window = b""
        with suppress(OSError, EOFError, zlib.error, zipfile.BadZipFile):  # A damaged archive is read up to the damage.
            while block := stream.read(BLOCK_BYTES):
                window = window[-overlap:] + block
                if any(pattern in window for pattern in patterns):
                    return True
        return False


def _open_members(content: bytes) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """Yield `content`, and its decompressed data if it is a gzip file or a zip archive, such as .xlsx or .npz."""
    yield io.BytesIO(content)
    yield gzip.GzipFile(fileobj=io.BytesIO(content))
    with suppress(zipfile.BadZipFile, RuntimeError), zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            yield archive.open(member)


class StreamRedactor:
    """Redacts text that arrives in chunks, by buffering any suffix that may be the start of a secret."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._buffer = ""
        self._prefixes = {form[:length] for form in redactor.forms for length in range(1, PREFIX_LENGTH)}

    def feed(self, chunk: str) -> str:
        """Return the text that is now safe to show."""
        if not self._redactor.forms:
            return chunk
        text: str = self._redactor.redact(self._buffer + chunk)
        short_suffixes = range(max(len(text) - PREFIX_LENGTH, 0), len(text))
        starts = [index for index in short_suffixes if text[index:] in self._prefixes]
        starts += (text.find(form[:PREFIX_LENGTH], max(len(text) - len(form), 0)) for form in self._redactor.forms)
        split = min((index for index in starts if index >= 0), default=len(text))
        self._buffer = text[split:]
        return text[:split]
