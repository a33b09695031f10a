"""Starting a run. Every entry point builds a `RunRequest` and calls `start_run`."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from typing import Any, Self
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Q

from agents.config.schema import AgentConfig
from agents.config.sections import LaunchConfig, Limits
from agents.llm.catalog import get_agent_model, get_default_model
from agents.llm.messages import TextMessage
from agents.llm.prices import find_unenforceable_limit, get_model_rates
from agents.models import Model, Revision
from agents.runtime.transcript import serialize_messages
from agents.tools.registry import RunFile
from runs.models import DEFAULT_QUEUE, Artifact, IdempotencyKey, Run, Stage, StageInput
from runs.services import dispatch, lifecycle
from runs.services.kinds import LOOP, RunKind, get_kind
from runsite.accounts.models import User, Wallet
from runsite.lib.errors import ConflictError, InvalidRequestError, PayloadTooLargeError

MAX_GOAL_LENGTH = 100_000
MAX_KEY_LENGTH = 255
DEFAULT_LIMITS = {
    Run.Mode.AGENT: Limits(steps=25, tool_calls=50, usd=Decimal(2), time=1800),
    Run.Mode.EVAL: Limits(steps=25, tool_calls=50, usd=Decimal(2), time=1800),
    Run.Mode.CHAT: Limits(steps=8, tool_calls=50, usd=Decimal(2), time=300),
}


@dataclass(frozen=True)
class RequestKey:
    """A client's idempotency key, with a digest of the request that it came with."""

    key: str
    digest: str

    @classmethod
    def from_request(cls, key: str, parameters: object) -> Self:
        """Two requests are the same if the reprs of their `parameters` are equal."""
        if not 0 < len(key) <= MAX_KEY_LENGTH or not key.isprintable():
            raise InvalidRequestError(f"An Idempotency-Key has 1 to {MAX_KEY_LENGTH} printable characters.")
        return cls(key, hashlib.sha256(repr(parameters).encode()).hexdigest())


@dataclass(frozen=True)
class RunRequest:
    revision: Revision
    goal: str
    user: User  # Owns the run and pays for it.
    trigger: Run.Trigger
    mode: Run.Mode = Run.Mode.AGENT
    idempotency_key: RequestKey | None = None  # A request with a key that `user` has used returns the earlier run.
    model_name: str | None = None  # Overrides the config's model.
    kind: RunKind | None = None  # Overrides the kind that follows from the config and `mode`.
    conversation_id: UUID | None = None
    shared: bool = False  # The conversation is readable by the project.
    history: Sequence[TextMessage] = ()  # The conversation's earlier messages.
    context_files: Sequence[RunFile] = ()  # The conversation's earlier files.
    uploads: Sequence[RunFile] = ()
    stage_input: StageInput = field(default_factory=StageInput)  # For the root stage.


@transaction.atomic
def start_run(request: RunRequest) -> Run:
    """Create the run, and dispatch it to a worker when the transaction commits."""
    key, revision = request.idempotency_key, request.revision
    if key and (earlier_run := claim_request_key(key, request.user)):
        return earlier_run
    kind = request.kind or (LOOP if "copy" in request.stage_input else _select_kind(revision.config, request.mode))
    stage_input: StageInput = {"history": serialize_messages(request.history), **request.stage_input}
    goal = request.goal
    if default_goal := kind.get_default_goal(revision):
        stage_input["goal"] = goal
        goal = goal if goal.strip() else default_goal
    _validate_goal(goal)

    run = _build_run(request, kind, goal)
    save_with_new_ref(run)
    run.events.create(seq=1, kind="queued", text=f"Queued by {request.user}")
    root = Stage.objects.create(run=run, name=revision.agent.name, revision=revision, input=stage_input)
    files_by_origin = {Artifact.Origin.CONTEXT: request.context_files, Artifact.Origin.UPLOAD: request.uploads}
    Artifact.objects.bulk_create(
        Artifact(run=run, origin=origin, **asdict(file)) for origin, files in files_by_origin.items() for file in files
    )
    kind.initialize_run(run, root)
    if key:
        IdempotencyKey.objects.filter(user=request.user, key=key.key).update(run=run)
    dispatch.dispatch_on_commit(run)
    lifecycle.publish_change(run)
    return run


def claim_request_key(key: RequestKey, user: User) -> Run | None:
    """Return the run that `key` has already started, or reserve the key until the transaction ends.

    Of two concurrent requests, the second waits here for the first one's transaction.
    """
    stored, _ = IdempotencyKey.objects.get_or_create(user=user, key=key.key, defaults={"digest": key.digest})
    if stored.digest != key.digest:
        raise ConflictError("This Idempotency-Key was used for a different request. Use a new key for each run.")
    if stored.run and stored.run.mode == Run.Mode.DELETED:
        raise ConflictError("The run that this Idempotency-Key started has been deleted. Use a new key for a new run.")
    return stored.run


def resolve_limits(config: AgentConfig, mode: str) -> dict[str, Any]:
    """Return the limits of a new run. The config's override its kind's, which override the defaults of `mode`."""
    limits = DEFAULT_LIMITS[Run.Mode(mode)].model_dump()
    for overrides in (_select_kind(config, mode).default_limits, config.limits):
        limits |= overrides.model_dump(exclude_none=True)
    return limits


def resolve_queue(launch: LaunchConfig) -> str:
    return launch.queue or launch.launcher or DEFAULT_QUEUE


def save_with_new_ref(run: Run) -> None:
    """Insert `run`, retrying if its random reference is taken."""
    while True:
        run.ref = f"{run.agent.name}/{run.created_at:%Y%m%d-%H%M}-{secrets.token_hex(2)}"
        try:
            with transaction.atomic():
                run.save(force_insert=True)
            return
        except IntegrityError:
            if not Run.objects.filter(ref=run.ref).exists():
                raise


def _select_kind(config: AgentConfig, mode: str) -> RunKind:
    """A chat with a study is about its result, so it is a plain loop that does not start the team again."""
    return LOOP if config.is_loop and mode == Run.Mode.CHAT else get_kind(config.kind)


def _validate_goal(goal: str) -> None:
    if not goal.strip():
        raise InvalidRequestError("Give a goal or a message first.")
    if len(goal) > MAX_GOAL_LENGTH:
        raise PayloadTooLargeError(
            f"The text is longer than {MAX_GOAL_LENGTH:,} characters. Attach it as a file instead."
        )


def _select_model(config: AgentConfig, kind: RunKind, model_name: str | None) -> Model | None:
    """Users' code may never request a model, so it can run on a server that has none."""
    needs_model = config.is_loop or model_name or config.model or config.model_function or get_default_model()
    return get_agent_model(config, model_name) if needs_model and kind.requests_models else None


def _build_run(request: RunRequest, kind: RunKind, goal: str) -> Run:
    agent, config = request.revision.agent, request.revision.config
    model = _select_model(config, kind, request.model_name)
    wallets = Wallet.objects.filter(Q(user=request.user) | Q(project=agent.project_id)).order_by("user")
    owner_wallet, project_wallet = wallets
    limits = resolve_limits(config, request.mode)
    if model and get_model_rates(model) is None:
        if limit_label := find_unenforceable_limit(model, request.revision, wallets):
            raise InvalidRequestError(
                f"Model {model} has no price, so it cannot keep to the dollar limit of {limit_label}. "
                "A server admin can give it one on the Models page."
            )
        if kind is LOOP and not config.delegates:  # No request can have a price, so the default budget is void.
            limits["usd"] = None
    launch = config.launch if request.mode == Run.Mode.AGENT else LaunchConfig()
    return Run(
        project=agent.project,
        agent=agent,
        revision=request.revision,
        owner=request.user,
        owner_wallet=owner_wallet,
        project_wallet=project_wallet,
        trigger=request.trigger,
        mode=request.mode,
        conversation=request.conversation_id,
        goal=goal,
        model=model.name if model else "",
        kind=kind.name,
        queue=resolve_queue(launch),
        launcher=launch.launcher or "",
        shared=request.shared,
        limit_steps=limits["steps"],
        limit_tool_calls=limits["tool_calls"],
        limit_usd=limits["usd"],
        limit_usd_is_set=config.limits.usd is not None,
        limit_seconds=limits["time"],
        due_at=dispatch.build_deadline(dispatch.DISPATCH_TIMEOUT_SECONDS),
        seq=1,
    )
