"""Storing files in Postgres, in chunks, so that no process has to hold a whole file in memory."""

import hashlib
import math
import mimetypes
import unicodedata
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Now
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from agents.formats import file_types
from agents.formats.file_types import get_table_format
from agents.llm.messages import Media, Message, ModelReply
from agents.tools.builtin.artifacts import find_unused_name
from agents.tools.registry import RunFile
from runs.models import Chunk, OrphanCandidate, Run, Status, StoredFile
from runsite.lib import periodic
from runsite.lib.database.async_calls import run_in_database_thread
from runsite.lib.errors import InvalidRequestError, PayloadTooLargeError
from runsite.lib.json_values import sanitize_text

CHUNK_BYTES = 2 * 2**20
MAX_UPLOADS = 20
MIN_ORPHAN_AGE = timedelta(seconds=10)  # Longer than a transaction that copies a file's row.
MAX_ORPHAN_AGE = timedelta(hours=1)  # Longer than a tool call that stores content before its commit.


def store_file(name: str, content: IO[bytes], media_type: str = "") -> RunFile:
    """Store `content` under its digest. It is garbage-collected unless a `StoredFile` row soon refers to it."""
    digest = hashlib.sha256()
    for data in iter(partial(content.read, CHUNK_BYTES), b""):
        digest.update(data)
    file = RunFile(name, media_type or _guess_media_type(name), content.tell(), digest.hexdigest())
    content.seek(0)
    with transaction.atomic():
        # First, because the row lock prevents the collection of chunks that the next query finds.
        mark_orphan_candidates([file.digest])
        if not Chunk.objects.filter(digest=file.digest).exists():
            for part, data in enumerate(iter(partial(content.read, CHUNK_BYTES), b"")):
                Chunk.objects.bulk_create([Chunk(digest=file.digest, part=part, data=data)], ignore_conflicts=True)
    return file


def mark_orphan_candidates(digests: Iterable[str]) -> None:
    rows = [OrphanCandidate(digest=digest, since=Now()) for digest in sorted(set(digests))]
    OrphanCandidate.objects.bulk_create(rows, update_conflicts=True, unique_fields=["digest"], update_fields=["since"])


@periodic.register_job(periodic.MAINTENANCE)
@transaction.atomic
def delete_orphaned_chunks() -> None:
    """Delete unreferenced chunks, once every run that was active when they became candidates has committed."""
    earlier_runs = Run.objects.filter(status=Status.RUNNING, running_since__lte=OuterRef("since"))
    candidates = OrphanCandidate.objects.filter(
        Q(since__lt=Now() - MAX_ORPHAN_AGE) | ~Exists(earlier_runs), since__lt=Now() - MIN_ORPHAN_AGE
    )
    digests = set(candidates.select_for_update(skip_locked=True).values_list("digest", flat=True)[:100])
    orphans = set(digests)
    for model in StoredFile.__subclasses__() if digests else ():
        orphans -= set(model._default_manager.filter(digest__in=digests).values_list("digest", flat=True).distinct())
    Chunk.objects.filter(digest__in=orphans).delete()
    OrphanCandidate.objects.filter(digest__in=digests).delete()


def _guess_media_type(name: str) -> str:
    return mimetypes.guess_type(f"file{Path(name).suffix}")[0] or "application/octet-stream"


def store_uploads(uploads: Sequence[UploadedFile], earlier: Iterable[RunFile] = ()) -> list[RunFile]:
    """`earlier` has the conversation's earlier uploads, which count against its quota."""
    if len(uploads) > MAX_UPLOADS:
        raise PayloadTooLargeError(f"Attach at most {MAX_UPLOADS} files at a time.")
    uploads_by_name: dict[str, tuple[Any, str]] = {}
    quota = compute_remaining_quota(earlier) if uploads else {}
    for upload in uploads:
        name = sanitize_text(unicodedata.normalize("NFC", upload.name or "file")[-200:])
        if not upload.size:
            raise InvalidRequestError(f"{name} is empty.")
        name, media_type = file_types.identify_file(name, cast(IO[bytes], upload))
        kind = "tables" if get_table_format(name) else "others"
        if kind == "others" and upload.size > settings.FILE_MEGABYTES * 2**20:
            raise PayloadTooLargeError(f"{name} is larger than {settings.FILE_MEGABYTES} MB.")
        if upload.size > quota[kind]:
            raise PayloadTooLargeError(
                f"{name} does not fit: a chat takes {settings.TABLE_MEGABYTES} MB of tables, and "
                f"{settings.CHAT_MEGABYTES} MB of other files."
            )
        quota[kind] -= upload.size
        uploads_by_name[find_unused_name(name, uploads_by_name)] = (upload, media_type)
    return [store_file(name, *upload) for name, upload in uploads_by_name.items()]


def compute_remaining_quota(files: Iterable[RunFile]) -> dict[str, int]:
    """Return the bytes that a conversation with `files` may still upload, as `tables` and `others`."""
    quota = {"tables": settings.TABLE_MEGABYTES * 2**20, "others": settings.CHAT_MEGABYTES * 2**20}
    for file in files:
        quota["tables" if get_table_format(file.name) else "others"] -= file.size
    return quota


def select_latest_files(stored: Iterable[StoredFile]) -> dict[str, RunFile]:
    """Return the latest file of each name. `stored` is ordered oldest first."""
    return {row.name: RunFile(row.name, row.media_type, row.size, row.digest) for row in stored}


def _load_chunk(digest: str, part: int) -> bytes:
    return bytes(Chunk.objects.get(digest=digest, part=part).data)


def read_file(file: RunFile | StoredFile | Media) -> bytes:
    return b"".join(_load_chunk(file.digest, part) for part in _list_parts(file.size))


def load_media_content(messages: Iterable[Message]) -> None:
    """Load the content of the images and PDFs in `messages`, which the record refers to by digest."""
    for media in (media for message in messages if not isinstance(message, ModelReply) for media in message.media):
        media.content = read_file(media)
        if media.max_bytes:
            from agents.formats.images import convert_image

            media.content = convert_image(media.content, media.max_bytes, media.max_side) or media.content


def write_file_to(file: RunFile, target: IO[bytes]) -> None:
    for part in _list_parts(file.size):
        target.write(_load_chunk(file.digest, part))


def copy_file_to(file: RunFile, path: Path) -> None:
    with path.open("wb") as target:
        write_file_to(file, target)


def _list_parts(size: int) -> range:
    return range(math.ceil(size / CHUNK_BYTES))


async def _stream_content(file: StoredFile) -> AsyncIterator[bytes]:
    for part in _list_parts(file.size):
        yield await run_in_database_thread(_load_chunk, file.digest, part)


def build_download_response(file: StoredFile) -> StreamingHttpResponse:
    """Images are shown inline, and other files are downloaded. No file can run scripts or load resources."""
    response = StreamingHttpResponse(_stream_content(file), content_type=file.media_type)
    response["Content-Length"] = file.size
    response["Content-Disposition"] = content_disposition_header(not file.is_image, file.name) or ""
    response["Content-Security-Policy"] = "sandbox; default-src 'none'; style-src 'unsafe-inline'"
    response["Cache-Control"] = "private, max-age=300"
    return response
