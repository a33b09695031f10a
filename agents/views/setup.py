"""The Setup page: an agent's files, each with a draft, a diff and a history."""

import uuid
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_GET, require_POST
from django_htmx.http import HttpResponseClientRefresh

from agents.config.source_analysis import find_syntax_problem
from agents.config.studies import PROBLEM_STATEMENT_FILE
from agents.forms import DraftAction, DraftForm, SetupFileForm
from agents.models import Agent, FileDraft, Revision
from agents.permissions import get_agent_or_404
from agents.presenters import build_change_diff, build_file_diff
from agents.services import drafts, revisions
from runsite.accounts.models import Role
from runsite.accounts.permissions import get_request_user, has_role
from runsite.lib import process_pool
from runsite.lib.errors import InvalidRequestError
from runsite.lib.file_content import BINARY_URL_PREFIX
from runsite.lib.validation import InvalidDocumentError

CONFIG_FILE = "config.yaml"
MAIN_FILES = (PROBLEM_STATEMENT_FILE, CONFIG_FILE)  # These are listed first.
CHANGES_PER_PAGE = 10


@require_GET
def show_setup(request: HttpRequest, project: str, name: str) -> HttpResponse:
    agent = get_agent_or_404(get_request_user(request), name, project, Role.VIEWER)
    return render(request, "agents/setup.html", build_setup_context(request, agent))


@require_POST
def update_draft(request: HttpRequest, project: str, name: str) -> HttpResponse:
    """Apply a `DraftAction`. The draft is saved before it is committed, so a rejected commit does not lose it."""
    user = get_request_user(request)
    agent = get_agent_or_404(user, name, project, Role.MEMBER)
    data = DraftForm.parse(request.POST)
    action = data["action"]
    path = data["path"]
    if action == DraftAction.RELOAD:
        return HttpResponseClientRefresh()
    expected_digest = data["conflict_digest"] if action == DraftAction.OVERWRITE else data["draft_digest"]
    base_number = data["merged_number"] if action == DraftAction.MARK_MERGED else data["base_number"]
    try:
        with drafts.lock_draft(agent, path, user, editor_id=data["editor_id"], expected_digest=expected_digest):
            if action == DraftAction.DISCARD:
                agent.file_drafts.filter(user=user, path=path).delete()
                return HttpResponseClientRefresh()
            base = get_object_or_404(agent.revisions, number=base_number)
            draft = drafts.save_draft(agent, path, data["text"], base, user=user, editor_id=data["editor_id"])
    except drafts.DraftConflictError as conflict:
        if action != DraftAction.AUTOSAVE:
            raise
        return _render_conflict(request, agent, conflict.draft, data["text"], data["draft_digest"])
    if action == DraftAction.AUTOSAVE:
        context = _build_draft_context(agent, drafts.get_editable_revision(agent), path, draft)
        return render(request, "agents/_draft.html", {**context, "can_edit": True})
    if action == DraftAction.COMMIT:
        revision = drafts.commit_draft(draft, data["message"])
        messages.success(request, f"Committed {path} as revision {revision.number} of {agent}.")
    return HttpResponseClientRefresh()


def build_setup_context(request: HttpRequest, agent: Agent, run_revision: Revision | None = None) -> dict[str, Any]:
    """Return the context of `agents/_setup.html`. In a run's Setup tab, `run_revision` is the revision that ran."""
    user = get_request_user(request)
    current = agent.published or run_revision
    assert current
    data = SetupFileForm.parse(request.GET)
    default_path = PROBLEM_STATEMENT_FILE if PROBLEM_STATEMENT_FILE in current.files else CONFIG_FILE
    path = data["file"] or default_path
    revisions.validate_file_path(path)

    user_drafts = agent.file_drafts.filter(user=user)
    draft_paths = set(user_drafts.values_list("path", flat=True))
    draft = user_drafts.filter(path=path).first()
    paths = sorted({*current.files, *draft_paths, path}, key=lambda name: (name not in MAIN_FILES, name))
    text = draft.text if draft else current.files.get(path, "")
    is_binary = text.startswith(BINARY_URL_PREFIX)
    read_only_reason = drafts.get_read_only_reason(agent)
    diff_since_run = None
    if run_revision and run_revision != current:
        diff_since_run = build_file_diff(run_revision.files.get(path, ""), current.files.get(path, ""))
    changes = drafts.list_file_changes(agent, path, data["offset"], CHANGES_PER_PAGE + 1)
    return {
        **_build_draft_context(agent, current, path, draft),
        "paths": [(name, name in draft_paths) for name in paths],
        "text": None if is_binary else text,
        "base_number": draft.base.number if draft else current.number,
        "editor_id": uuid.uuid4().hex,
        "can_edit": not read_only_reason and not is_binary and has_role(user, agent.project_id, Role.MEMBER),
        "read_only_reason": read_only_reason,
        "run_revision": run_revision,
        "diff_since_run": diff_since_run,
        "changes": [(change, build_change_diff(change)) for change in changes[:CHANGES_PER_PAGE]],
        "next_offset": data["offset"] + CHANGES_PER_PAGE if len(changes) > CHANGES_PER_PAGE else None,
    }


def build_error_context(error: InvalidRequestError) -> dict[str, Any]:
    """Return the context in which `agents/_problems.html` shows `error`."""
    if isinstance(error, InvalidDocumentError):
        return {"problems": error.problems}
    return {"error": error}


def _build_draft_context(agent: Agent, current: Revision, path: str, draft: FileDraft | None) -> dict[str, Any]:
    """Return the context of `agents/_draft.html`: the draft's problems, and its diff against `current`."""
    context: dict[str, Any] = {
        "agent": agent,
        "current_revision": current,
        "path": path,
        "draft": draft,
        "draft_digest": drafts.compute_digest(draft),
        "conflict_diff": None,
    }
    if draft is None:
        return context
    published_text = current.files.get(path, "")
    context["draft_diff"] = build_file_diff(published_text, draft.text)
    if drafts.is_stale(draft, current):
        context["upstream_diff"] = build_file_diff(draft.base.files.get(path, ""), published_text)
        context["is_stale"] = True
    try:
        revisions.validate_agent_files(agent.project, agent.name, {**current.files, path: draft.text})
        context["is_valid"] = True
    except InvalidRequestError as error:
        # The line numbers of a document's problems refer to the config, so they are useless beside another file.
        context |= build_error_context(error) if path == CONFIG_FILE else {"error": error}
    # `validate_agent_files` parses the modules that are imported by name, but code can also load a file by its path.
    syntax_problem = process_pool.compute(find_syntax_problem, draft.text) if path.endswith(".py") else None
    if syntax_problem:
        context |= {"problems": [syntax_problem], "error": None, "is_valid": False}
    return context


def _render_conflict(
    request: HttpRequest, agent: Agent, stored_draft: FileDraft, text: str, draft_digest: str
) -> HttpResponse:
    """`text` and `draft_digest` are those that the editor submitted."""
    context = {
        "agent": agent,
        "path": stored_draft.path,
        "conflict_diff": build_file_diff(stored_draft.text, text),
        "draft_digest": draft_digest,
        "conflict_digest": drafts.compute_digest(stored_draft),
    }
    response = render(request, "agents/_draft.html", context)
    response["Runsite-Unsaved"] = "1"  # Tells static/js/drafts.js to keep its copy of the text.
    return response
