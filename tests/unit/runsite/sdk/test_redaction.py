"""Known secrets are replaced in every form in which code commonly prints or saves them."""

import csv
import gzip
import html
import io
import json
import pprint
import shlex
import textwrap
import zipfile
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runsite.sdk.errors import AgentError
from runsite.sdk.redaction import BLOCK_BYTES, Redactor, StreamRedactor

PASSWORD = "MARK\"p\\ä's &<w>/🔑MARK"
PEM = "-----BEGIN PRIVATE KEY-----\n" + "MARKmiIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 3 + "-----END PRIVATE KEY-----"


def write_csv(value):
    output = io.StringIO()
    csv.writer(output).writerow([value])
    return output.getvalue()


def write_zip(content):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", content)
    return output.getvalue()


FORMATTERS = {
    "plain": str,
    "repr": repr,
    "ascii": ascii,
    "json": json.dumps,
    "unicode json": lambda value: json.dumps(value, ensure_ascii=False),
    "bytes": lambda value: repr(value.encode()),
    "exception with a json body": lambda value: repr(ValueError(json.dumps({"key": value}))),
    "json of a repr": lambda value: json.dumps(repr({"key": value})),
    "json with escaped slashes": lambda value: json.dumps(value).replace("/", "\\/"),
    "json in csv": lambda value: write_csv(json.dumps(value)),
    "repr in html": lambda value: html.escape(repr(value)),
    "csv": write_csv,
    "query string": lambda value: urlencode({"key": value}),
    "shell": shlex.quote,
    "indented": lambda value: textwrap.indent(value, "  | "),
    "crlf": lambda value: value.replace("\n", "\r\n"),
    "pprint": pprint.pformat,
}


@pytest.mark.parametrize("secret", [PASSWORD, PEM], ids=["password", "pem"])
@pytest.mark.parametrize("formatter", FORMATTERS)
def test_escaped_secret_is_redacted(secret, formatter):
    assert "MARK" not in Redactor([secret]).redact(FORMATTERS[formatter](secret))


def test_key_parsed_from_json_secret_is_redacted():
    assert "MARK" not in Redactor([json.dumps({"private_key": PEM})]).redact(PEM)


def test_nested_keys_and_values_are_redacted_and_other_values_are_unchanged():
    value = {PASSWORD: [f"a {PASSWORD} b", 1, None, "text"]}
    assert Redactor([PASSWORD]).redact(value) == {"***": ["a *** b", 1, None, "text"]}


def test_wrapped_passphrase_is_redacted():
    passphrase = " ".join(f"MARK{index}word" for index in range(12))
    assert "MARK" not in Redactor([passphrase]).redact(pprint.pformat({"outer": {"passphrase": passphrase}}))


def test_numeric_secret_is_redacted_as_number():
    assert Redactor(["7712093846"]).redact([7712093846, 7]) == ["***", 7]


def test_text_file_is_redacted():
    assert Redactor([PASSWORD]).redact_file(f"key={PASSWORD}\n".encode(), "A file") == b"key=***\n"


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: b"\xff" + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode() * 9),
        lambda text: write_zip(text * 9),
        lambda text: bytes(BLOCK_BYTES - 5) + text.encode(),
    ],
    ids=["binary", "utf-16", "gzip", "zip", "across blocks"],
)
def test_binary_file_is_rejected_only_if_it_contains_secret(encode):
    redactor = Redactor([PASSWORD])
    clean = encode("Nothing secret.")
    assert redactor.redact_file(clean, "The file a") == clean
    with pytest.raises(AgentError, match="The file a contains one of the agent's secrets"):
        redactor.redact_file(encode(PASSWORD), "The file a")


@given(st.sampled_from([PASSWORD, PEM, "x" + "MARK" * 30]), st.integers(1, 60))
def test_streamed_secret_is_redacted_at_any_chunk_boundary(secret, chunk_length):
    stream = StreamRedactor(Redactor([secret]))
    text = f"Before {secret} and after."
    chunks = (text[start : start + chunk_length] for start in range(0, len(text), chunk_length))
    output = "".join(map(stream.feed, chunks))
    assert "MARK" not in output
    assert output.startswith("Before ***")
    assert output.endswith("*** and after.")
