"""Detecting the type of an uploaded file from its content."""

import json
import re
import zipfile
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO

from agents.formats.extraction import POWERPOINT, WORD
from runsite.lib.errors import InvalidRequestError

PARQUET = "application/vnd.apache.parquet"
EXCEL = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
HEIC = "image/heic"
# A pattern for the start of the content, its media type, and the suffixes that its name may have.
SIGNATURES = [
    (rb"\x89PNG\r\n\x1a\n", "image/png", [".png"]),
    (rb"\xff\xd8\xff", "image/jpeg", [".jpg", ".jpeg"]),
    (rb"GIF8[79]a", "image/gif", [".gif"]),
    (rb"RIFF....WEBP", "image/webp", [".webp"]),
    (rb"....ftyp(hei[cmsx]|hev[cx]|m[is]f1(?!.{0,40}avif))", HEIC, [".heic", ".heif", ".hif"]),
    (rb"\s*%PDF-\d", "application/pdf", [".pdf"]),
    (rb"PAR1[\x00-\x1f]", PARQUET, [".parquet"]),
]
# Formats that are ZIP archives, by a member that identifies them.
WORKBOOKS = {
    "xl/workbook.xml": (EXCEL, [".xlsx", ".xlsm"]),
    "xl/workbook.bin": ("application/vnd.ms-excel.sheet.binary.macroenabled.12", [".xlsb"]),
}
DOCUMENTS = {
    r"word/document\d?\.xml": (WORD, [".docx", ".docm", ".dotx"]),
    r"ppt/presentation\.xml": (POWERPOINT, [".pptx", ".pptm", ".ppsx", ".potx"]),
}
ODS = "application/vnd.oasis.opendocument.spreadsheet"
ZIP_SIGNATURE = b"PK\3\4"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
ENCRYPTED_STREAM_NAME = "EncryptedPackage".encode("utf-16-le")
TEXT_TABLE_MEDIA_TYPES = {"csv": "text/csv", "json": "application/json"}
TABLE_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    ".parquet": "parquet",
}
BINARY_SUFFIXES = {suffix for *_, suffixes in [*SIGNATURES, *DOCUMENTS.values()] for suffix in suffixes}
SUPPORTED_TYPES = "text, CSV, JSON, Excel, Parquet, Word, PowerPoint, PNG, JPEG, GIF, WebP, HEIC or PDF"
HEAD_BYTES = 65536

# A media type and the suffixes of its files, the default first.
type FileType = tuple[str, list[str]]


def is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or media_type == "application/json"


def get_table_format(name: str) -> str | None:
    """Return the format in which the file `name` is read as a table, or None if it is not a table."""
    return TABLE_FORMATS.get(PurePosixPath(name).suffix.lower())


def match_signature(head: bytes) -> FileType | None:
    """Return the type of the content that begins with `head`."""
    for pattern, media_type, suffixes in SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            return media_type, suffixes
    return None


def identify_file(name: str, content: IO[bytes]) -> tuple[str, str]:
    """Return the name to store the file under and its media type, or raise InvalidRequestError.

    A suffix is appended to `name` if its own does not match the content.
    """
    head = content.read(HEAD_BYTES)
    suffix = PurePosixPath(name).suffix.lower()
    if head.startswith(OLE_SIGNATURE) and suffix in (".xlsx", ".xlsm", ".xlsb") and _is_encrypted(content):
        raise InvalidRequestError(f"{name} is encrypted. Save it without a password.")
    try:
        file_type = match_signature(head) or _match_workbook(head, content, suffix) or _match_document(head, content)
    finally:
        content.seek(0)
    if file_type:
        media_type, suffixes = file_type
        if media_type.startswith("image/"):
            _validate_image(name, content)
        return (name if suffix in suffixes else name + suffixes[0]), media_type
    if head.startswith(OLE_SIGNATURE) and suffix.startswith((".doc", ".ppt")):
        raise InvalidRequestError(
            f"{name} is encrypted or in the Office 97 format. Save it as {suffix[:4]}x, without a password."
        )
    if head.startswith(ZIP_SIGNATURE) and not _is_zip_archive(content):
        raise InvalidRequestError(
            f"{name} is damaged or cut off: its ZIP directory is missing. Save or download it again."
        )
    return _identify_text_file(name, suffix, head)


def _identify_text_file(name: str, suffix: str, head: bytes) -> tuple[str, str]:
    text = head.decode(json.detect_encoding(head), errors="replace")
    control_character_count = len(re.findall(r"[\x00-\x08\x0e-\x19\x1c-\x1f]", text))
    if control_character_count > len(text) / 100:
        raise InvalidRequestError(f"{name} is not {SUPPORTED_TYPES}.")
    table_format = get_table_format(name)
    if table_format in TEXT_TABLE_MEDIA_TYPES:
        return name, TEXT_TABLE_MEDIA_TYPES[table_format]
    if table_format:  # Many programs export text under a spreadsheet's name.
        return f"{name}.csv", "text/csv"
    return (f"{name}.txt" if suffix in BINARY_SUFFIXES else name), "text/plain"


def _is_encrypted(content: IO[bytes]) -> bool:
    """Office stores an encrypted package as a stream in an OLE container, whose directory can be anywhere."""
    content.seek(0)
    # Directory entries are aligned to 128 bytes, so no name spans two blocks.
    return any(ENCRYPTED_STREAM_NAME in block for block in iter(lambda: content.read(2**20), b""))


def _is_zip_archive(content: IO[bytes]) -> bool:
    is_archive = zipfile.is_zipfile(content)
    content.seek(0)
    return is_archive


def _validate_image(name: str, content: IO[bytes]) -> None:
    from agents.formats.images import DECODING_ERRORS, open_image

    try:
        image = open_image(content)
        image.draft(None, (64, 64))
        if image.format == "PNG":
            image.verify()
        else:
            image.load()
    except DECODING_ERRORS:
        raise InvalidRequestError(f"{name} is an image that is damaged, cut off or too large to open.") from None
    finally:
        content.seek(0)


def _list_zip_members(head: bytes, content: IO[bytes]) -> list[str]:
    if head.startswith(ZIP_SIGNATURE):
        with suppress(zipfile.BadZipFile, ValueError, NotImplementedError):
            return zipfile.ZipFile(content).namelist()
    return []


def _match_workbook(head: bytes, content: IO[bytes], suffix: str) -> FileType | None:
    if head.startswith(OLE_SIGNATURE):  # Word and Outlook use this container too, and its directory can be anywhere.
        return ("application/vnd.ms-excel", [".xls"]) if suffix.startswith(".xls") else None
    if head.startswith(b"PK") and ODS.encode() in head[:200]:
        return ODS, [".ods"]
    return next((WORKBOOKS[member] for member in _list_zip_members(head, content) if member in WORKBOOKS), None)


def _match_document(head: bytes, content: IO[bytes]) -> FileType | None:
    members = _list_zip_members(head, content)
    if "[Content_Types].xml" in members:
        for pattern, file_type in DOCUMENTS.items():
            if any(re.fullmatch(pattern, member) for member in members):
                return file_type
    return None
