"""Diffs of agents' files, as `agents/_diff.html` renders them."""

from collections.abc import Iterator
from itertools import islice

from agents.models import Revision
from agents.services.drafts import FileChange
from runsite.lib import diffs, process_pool
from runsite.lib.file_content import BINARY_URL_PREFIX

type DiffLine = tuple[str, str]  # The line's CSS class and its text.


def build_file_diff(before: str, after: str) -> list[DiffLine]:
    try:
        return process_pool.compute(diffs.compute_file_diff, before, after)
    except process_pool.ComputationError as error:
        return [("muted", f"The difference cannot be shown. {error}")]


def build_change_diff(change: FileChange) -> list[DiffLine]:
    before = change.before or ""
    after = change.after or ""
    if (after or before).startswith(BINARY_URL_PREFIX):
        return [("muted", "This file is not text.")]
    return build_file_diff(before, after)


def build_revision_diff(left: Revision, right: Revision) -> list[DiffLine]:
    return list(islice(_iter_revision_diff(left, right), diffs.MAX_DIFF_LINES))


def _iter_revision_diff(left: Revision, right: Revision) -> Iterator[DiffLine]:
    for path in sorted({*left.files, *right.files}):
        before = left.files.get(path, "")
        after = right.files.get(path, "")
        if before != after:
            yield "removed", f"--- {left}/{path}"
            yield "added", f"+++ {right}/{path}"
            yield from build_file_diff(before, after)
