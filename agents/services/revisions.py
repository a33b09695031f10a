"""Validating an agent's files, and creating and publishing its revisions."""

import re
from pathlib import PurePosixPath
from typing import Any

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from agents.config.name_patterns import INVALID_NAME_MESSAGE, NAME_PATTERN
from agents.config.schema import AgentConfig
from agents.config.validation import validate_config
from agents.config.validation_context import ValidationContext
from agents.llm import catalog
from agents.models import Agent, Launcher, Revision
from agents.sandbox import requirements
from agents.tools.mcp.client import get_available_tools
from runsite.accounts.models import Project, User
from runsite.lib.errors import ConflictError, InvalidRequestError, PayloadTooLargeError

MAX_FILE_COUNT = 200
MAX_TOTAL_CHARACTERS = 2_000_000
MAX_PATH_LENGTH = 255


def validate_file_path(path: str) -> None:
    parsed = PurePosixPath(path)
    is_normalized = str(parsed) == path and path.isprintable() and "\\" not in path and len(path) <= MAX_PATH_LENGTH
    if not is_normalized or parsed.is_absolute() or ".." in parsed.parts or not parsed.name:
        raise InvalidRequestError(f"{path[:80]!r} is not a normalized path inside the agent's directory.")


def validate_agent_files(
    project: Project, name: str | None, files: dict[str, str], *, local: bool = False
) -> AgentConfig:
    """Return the parsed config, or raise InvalidRequestError.

    `name` is None if the config supplies it. With `local`, `files` does not contain the code, so it is not checked.
    """
    if name is not None and not re.fullmatch(NAME_PATTERN, name):
        raise InvalidRequestError(INVALID_NAME_MESSAGE)
    if len(files) > MAX_FILE_COUNT or sum(map(len, files.values())) > MAX_TOTAL_CHARACTERS:
        raise PayloadTooLargeError(
            f"An agent has at most {MAX_FILE_COUNT} files and {MAX_TOTAL_CHARACTERS:,} characters."
        )
    for path in files:
        validate_file_path(path)
    directories = {str(directory) for path in files for directory in PurePosixPath(path).parents}
    conflicting_paths = files.keys() & directories
    if conflicting_paths:
        raise InvalidRequestError(f"{min(conflicting_paths)} cannot be both a file and a directory.")
    if "config.yaml" not in files:
        raise InvalidRequestError("An agent needs a file named config.yaml.")
    context = ValidationContext(
        models=catalog.list_model_names(),
        agents=list(project.agents.exclude(published=None).values_list("name", flat=True)),
        tools=get_available_tools(),
        files=None if local else files,
        launchers=list(Launcher.objects.values_list("name", flat=True)),
    )
    config = validate_config(files["config.yaml"], name, context)
    for path, text in files.items():
        if "\0" in text:
            raise InvalidRequestError(f"{path} has a NUL character, so it is not text.")
    return config


def create_draft_revision(project: Project, name: str | None, files: dict[str, str], *, user: User | None) -> Revision:
    """Return a revision that can be run without publishing it. An existing revision with equal `files` is reused."""
    name, lock = prepare_revision(project, name, files)
    with transaction.atomic():
        agent = lock_agent(project, name)
        existing = agent.revisions.filter(files=files).order_by("-number").first()
        return existing or create_revision(agent, files=files, author=user, lock=lock)


def publish_revision(
    project: Project, name: str | None, files: dict[str, str], *, user: User | None, base_number: int | None = None
) -> Revision:
    """Publish `files` as the agent's next revision, creating the agent if necessary.

    `base_number` is the revision that the author edited, 0 for a new agent, or None to skip the conflict check.
    """
    name, lock = prepare_revision(project, name, files)
    with transaction.atomic():
        agent = lock_agent(project, name)
        published_number = agent.published.number if agent.published else 0
        if base_number == 0 and published_number:
            raise ConflictError(f"Project {project} already has an agent named {agent}. Choose another name.")
        if base_number is not None and base_number != published_number:
            raise ConflictError(
                f"Someone published revision {published_number} meanwhile. Open it in a new tab and merge."
            )
        latest = agent.revisions.order_by("-number").first()
        if latest and latest.is_draft and latest.files == files:
            return set_published_revision(agent, latest)
        return set_published_revision(agent, create_revision(agent, files=files, author=user, lock=lock))


@transaction.atomic
def publish_local_revision(project: Project, files: dict[str, str], local: dict[str, str]) -> Revision:
    """Publish code that the operator named at start-up. `local` has its location, and `files` its hashes."""
    config = validate_agent_files(project, None, files, local=True)
    agent = lock_agent(project, config.name or "")
    if agent.published and agent.published.files == files and agent.published.local == local:
        return agent.published
    return set_published_revision(agent, create_revision(agent, files=files, local=local, trusted=True))


def prepare_revision(project: Project, name: str | None, files: dict[str, str]) -> tuple[str, str]:
    """Validate `files`, and return the agent's name and the lock of its requirements.

    Call this outside a transaction, because resolving requirements is slow.
    """
    config = validate_agent_files(project, name, files)
    name = name or config.name or ""
    lock_header = requirements.build_lock_header(files) if config.uses_requirements else ""
    if not lock_header:
        return name, ""
    same_requirements = Revision.objects.filter(agent__project=project, agent__name=name, lock__startswith=lock_header)
    previous_lock = same_requirements.order_by("-pk").values_list("lock", flat=True).first()
    return name, previous_lock or requirements.compile_lock(lock_header)


def lock_agent(project: Project, name: str) -> Agent:
    """Return the agent, created if necessary, with its row locked for the current transaction."""
    agent, _ = Agent.objects.select_for_update(no_key=True).get_or_create(project=project, name=name)
    return agent


def create_revision(agent: Agent, **fields: Any) -> Revision:
    """Create the revision with the next number. The caller must hold the lock of `lock_agent`."""
    latest_number = agent.revisions.aggregate(latest=Max("number", default=0))["latest"]
    return Revision.objects.create(agent=agent, number=latest_number + 1, **fields)


def set_published_revision(agent: Agent, revision: Revision) -> Revision:
    revision.published_at = timezone.now()
    revision.save(update_fields=["published_at"])
    agent.published = revision
    agent.save(update_fields=["published"])
    return revision
