"""Editing an agent one file at a time. A user's draft is stored until it is committed or discarded."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction
from django.db.models import BooleanField, F, Func, TextField, Value, Window
from django.db.models.functions import Lag

from agents.models import Agent, FileDraft, Revision
from agents.services import revisions
from runsite.accounts.models import User
from runsite.lib.errors import ConflictError, InvalidRequestError, PayloadTooLargeError
from runsite.lib.file_content import BINARY_URL_PREFIX

MAX_MESSAGE_LENGTH = 2000


class DraftConflictError(ConflictError):
    """Another of the user's open pages has saved `draft` since this one loaded it."""

    def __init__(self, draft: FileDraft) -> None:
        super().__init__(f"Your draft of {draft.path} was changed in another tab. Choose which text to keep.")
        self.draft = draft


def compute_digest(draft: FileDraft | None) -> str:
    return hashlib.sha256(draft.text.encode()).hexdigest() if draft else ""


@contextmanager
def lock_draft(agent: Agent, path: str, user: User, *, editor_id: str, expected_digest: str) -> Iterator[None]:
    """Raise `DraftConflictError` unless the editor has seen the stored draft: it loaded it, or saved it itself."""
    with transaction.atomic():
        revisions.lock_agent(agent.project, agent.name)
        stored = agent.file_drafts.filter(user=user, path=path).first()
        if stored and stored.editor_id != editor_id and compute_digest(stored) != expected_digest:
            raise DraftConflictError(stored)
        yield


def normalize_newlines(text: str) -> str:
    """Convert line endings as a browser's text area does."""
    return text.replace("\r\n", "\n")


def get_read_only_reason(agent: Agent) -> str:
    """Return why the agent's files cannot be edited, or an empty string if they can."""
    if agent.published is None:
        return f"{agent} has only been run as a draft. Publish it with `runsite push`, and then edit it here."
    if agent.published.local:
        return f"{agent} was named when the server started, so its files are edited where they are."
    return ""


def get_editable_revision(agent: Agent) -> Revision:
    read_only_reason = get_read_only_reason(agent)
    if read_only_reason or not agent.published:
        raise InvalidRequestError(read_only_reason)
    return agent.published


def save_draft(agent: Agent, path: str, text: str, base: Revision, *, user: User, editor_id: str) -> FileDraft | None:
    """Store `text`, an edit of revision `base`. If it equals the published file, delete the draft and return None."""
    files = get_editable_revision(agent).files
    revisions.validate_file_path(path)
    if files.get(path, "").startswith(BINARY_URL_PREFIX):
        raise InvalidRequestError(f"{path} is not text.")
    if len(text) > revisions.MAX_TOTAL_CHARACTERS:
        raise PayloadTooLargeError(f"An agent has at most {revisions.MAX_TOTAL_CHARACTERS:,} characters.")
    if path in files and text == normalize_newlines(files[path]):
        agent.file_drafts.filter(user=user, path=path).delete()
        return None
    if agent.file_drafts.filter(user=user).exclude(path=path).count() >= revisions.MAX_FILE_COUNT:
        raise PayloadTooLargeError(
            f"You have {revisions.MAX_FILE_COUNT} drafts of {agent}. Commit or discard some first."
        )
    stored = agent.file_drafts.filter(user=user, path=path, editor_id=editor_id, base__number__gt=base.number).first()
    if stored:  # An autosave that arrives after "I have merged it" still names the earlier base.
        base = stored.base
    fields = {"text": text, "base": base, "editor_id": editor_id}
    return FileDraft.objects.update_or_create(agent=agent, user=user, path=path, defaults=fields)[0]


def is_stale(draft: FileDraft, current: Revision) -> bool:
    """Return whether the file has changed between the draft's base revision and `current`."""
    return draft.base.files.get(draft.path) != current.files.get(draft.path)


def commit_draft(draft: FileDraft | None, message: str) -> Revision:
    """Publish a revision that changes only the draft's file, keeping concurrent changes to other files."""
    if draft is None:
        raise InvalidRequestError("There is nothing to commit, as the file is what is published.")
    if not message.strip() or len(message) > MAX_MESSAGE_LENGTH:
        raise InvalidRequestError(
            f"Say why you changed it, in up to {MAX_MESSAGE_LENGTH:,} characters. Your draft is kept."
        )
    while True:  # Retry if another revision is published while the requirements are resolved.
        agent = Agent.objects.select_related("project", "published__author").get(pk=draft.agent_id)
        current = get_editable_revision(agent)
        if is_stale(draft, current):
            raise ConflictError(
                f"Someone changed {draft.path} after you began. Your draft is kept: merge their change into it."
            )
        files = {**current.files, draft.path: draft.text}
        _, lock = revisions.prepare_revision(agent.project, agent.name, files)
        with transaction.atomic():
            agent = revisions.lock_agent(agent.project, agent.name)
            if agent.published_id == current.pk:
                revision = revisions.create_revision(
                    agent, files=files, lock=lock, author=draft.user, message=message.strip()
                )
                agent.file_drafts.filter(pk=draft.pk, text=draft.text).delete()
                return revisions.set_published_revision(agent, revision)


@dataclass(frozen=True)
class FileChange:
    """A file's text before and after `revision`. None means that the file did not exist."""

    revision: Revision
    before: str | None
    after: str | None


def list_file_changes(agent: Agent, path: str, offset: int, limit: int) -> list[FileChange]:
    """Return the published revisions in which the file changed, newest first."""
    file_text = Func(F("files"), Value(path), function="jsonb_extract_path_text", output_field=TextField())
    is_changed = Func(
        F("before"),
        F("after"),
        template="(%(expressions)s)",
        arg_joiner=" IS DISTINCT FROM ",
        output_field=BooleanField(),
    )
    changed_revisions = (
        agent.revisions.exclude(published_at=None)
        .select_related("author")
        .defer("files", "lock")
        .annotate(after=file_text, before=Window(Lag(file_text), order_by="published_at"))
        .annotate(is_changed=is_changed)
        .filter(is_changed=True)
        .order_by("-published_at")
    )
    page = changed_revisions[offset : offset + limit]
    return [FileChange(revision, revision.before, revision.after) for revision in page]
