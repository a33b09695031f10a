"""Exporting a run as a zip file with trace.json, score.json, REPORT.md and data/."""

import asyncio
import json
import tempfile
import zipfile
from collections.abc import AsyncIterator, Callable
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any

import orjson
from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from runs.models import Artifact, Run
from runs.reports.markdown_report import build_report
from runs.reports.scoring import compute_score
from runs.reports.trace import build_trace
from runs.services import files
from runs.services.kinds import get_kind
from runsite.lib.secrets import mask_credentials

EXPORTED_COLUMNS = {"user_id": "by_id"}  # Columns whose name in the export format differs from the model's.


def build_export_response(run: Run) -> StreamingHttpResponse:
    return build_zip_response(run.ref, partial(_write_run, run))


def _write_run(run: Run, archive: zipfile.ZipFile) -> None:
    trace = build_trace(run, include_tracebacks=True)
    for name, document in (("trace.json", trace), ("score.json", compute_score(run, trace))):
        archive.writestr(name, json.dumps(document, indent=2, ensure_ascii=False) + "\n")
    archive.writestr("REPORT.md", build_report(trace))
    archive.mkdir("data", 0o755)
    artifacts = run.artifacts.exclude(origin=Artifact.Origin.RESULT).order_by("pk")
    for name, file in files.select_latest_files(artifacts).items():
        with archive.open(f"data/{PurePosixPath(name).name}", "w", force_zip64=True) as member:
            files.write_file_to(file, member)
    get_kind(run.kind).write_export(run, archive)


def write_json_lines(archive: zipfile.ZipFile, name: str, rows: QuerySet[Any]) -> None:
    """Write `rows` to the archive member `name` as JSON Lines, with credentials masked."""
    with archive.open(name, "w", force_zip64=True) as member:
        for row in rows.values().iterator(500):
            exported = {EXPORTED_COLUMNS.get(column, column): value for column, value in row.items()}
            member.write(orjson.dumps(mask_credentials(exported), default=str, option=orjson.OPT_APPEND_NEWLINE))


def build_zip_response(name: str, write_members: Callable[[zipfile.ZipFile], None]) -> StreamingHttpResponse:
    """Return a download of `name`.zip. `write_members` fills the archive, which is buffered in a temporary file."""
    content = tempfile.TemporaryFile()  # noqa: SIM115  The response closes it.
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        write_members(archive)
    response = StreamingHttpResponse(_stream_file(content), content_type="application/zip")
    response["Content-Length"] = content.tell()
    response["Content-Disposition"] = content_disposition_header(True, f"{name.replace('/', '-')}.zip") or ""
    return response


async def _stream_file(content: IO[bytes]) -> AsyncIterator[bytes]:
    with content:
        content.seek(0)
        while chunk := await asyncio.to_thread(content.read, files.CHUNK_BYTES):
            yield chunk
