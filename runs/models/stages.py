"""Stages: the agents, workflow nodes and code blocks that a run consists of.

A stage's `path` is unique in its run, and is the same on every replay. Only this module builds and parses paths:

| Stage | Path |
|---|---|
| The root, which is the entry agent or the workflow | empty |
| A delegation | `POSITION.INDEX` of the call that created it, such as `3.0` |
| A workflow node, and an item of a fan-out | `@name` and `@name[3]` |
| A scope, which code opens with `session.stage()` | the path of the stage that runs the code, then `/name#1` |
"""

from typing import Any, Self, TypedDict

from django.db import models
from django.db.models import Q

from agents.models import Revision
from runs.fields import OrderedJSONField
from runs.models.runs import Run

ROOT_PATH = ""


def build_delegation_path(position: int | None, index: int | None) -> str:
    return f"{position}.{index}"


def build_node_path(name: str) -> str:
    """`name` is a node's name, followed by `[INDEX]` for an item."""
    return f"@{name}"


class ReuseOptions(TypedDict):
    """How a workflow run takes nodes from earlier runs (`--reuse` and `--only`)."""

    reuse: bool
    source: int | None  # The id of the only run to reuse nodes from.
    only: list[str]  # The names of the nodes to run.
    inputs_of: int | None  # The id of the run that supplies the outputs of the other nodes.


class StageInput(TypedDict, total=False):
    """What a stage is started with. The keys are stored, so they cannot be renamed without a migration."""

    # Any agent.
    model: str  # Overrides the config's model, in a fork.
    instructions: str  # Overrides the config's instructions, in a fork or an Ask why turn.
    state: dict[str, Any]  # `session.state` when the stage began.
    began: int  # The attempt in which code that cannot be replayed was started.
    # The root.
    history: list[dict[str, Any]]  # Earlier messages, as `serialize_messages` returns them.
    goal: str  # As the user typed it, for a kind of run whose goal may be empty.
    copy: int  # The id of the copied stage that an Ask why turn continues.
    reuse: bool  # This key and the next three are `ReuseOptions`.
    source: int | None
    only: list[str]
    inputs_of: int | None
    # A delegation, or a node that is an agent.
    task: str
    background: bool  # Its caller does not wait for it, and receives its report as a note.
    # A node.
    left_out: bool  # `--only` did not select it.
    suspended_on: list[int]  # The numbers of the steps whose interrupts it waits for, without a host.
    # A scope.
    attempt: int  # The attempt that last opened it.
    # A member of a study.
    duty: str
    role: str
    hypotheses: list[int]
    falsify: bool
    claim: dict[str, Any]
    about: list[str]  # The names of the delegations that a critic reviews.


class StageQuerySet(models.QuerySet["Stage"]):
    def get_root(self) -> Stage:
        return self.get(path=ROOT_PATH)

    def filter_roots(self) -> Self:
        return self.filter(path=ROOT_PATH)

    def exclude_roots(self) -> Self:
        return self.exclude(path=ROOT_PATH)

    def exclude_scopes(self) -> Self:
        return self.exclude(path__contains="/")

    def filter_top_level(self) -> Self:
        """Return the root's children."""
        return self.filter(parent__path=ROOT_PATH)

    def filter_nodes(self) -> Self:
        """Return workflow nodes and their items."""
        return self.filter(path__startswith="@").exclude_scopes()

    def filter_items(self) -> Self:
        return self.filter_nodes().filter(parent__path__startswith="@")

    def filter_items_of(self, node_name: str) -> Self:
        """Return the items of a fan-out, with their scopes."""
        return self.filter(path__startswith=f"@{node_name}[")

    def filter_with_scopes(self, stage: Stage) -> Self:
        """Return `stage` and the scopes that its code opened."""
        return self.filter(Q(pk=stage.pk) | Q(path__startswith=f"{stage.path}/"), run=stage.run_id)

    def filter_with_items(self, stage: Stage) -> Self:
        """Return `stage`, its items, and the scopes that the code of any of them opened."""
        descendants = Q(path__startswith=f"{stage.path}/") | Q(path__startswith=f"{stage.path}[")
        return self.filter(Q(pk=stage.pk) | descendants, run=stage.run_id)


class Stage(models.Model):
    """A named part of a run. The `data` of a node that has ended is a `NodeResult`."""

    class State(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        # An agent or a scope ends in one of a run's final statuses.
        COMPLETED = "completed"
        STOPPED = "stopped"
        HALTED = "halted"
        CANCELLED = "cancelled"
        FAILED = "failed"
        INTERRUPTED = "interrupted"
        # A node ends in one of these, or fails.
        PASSED = "passed"
        CACHED = "cached"
        SKIPPED = "skipped"

    run = models.ForeignKey(Run, models.CASCADE, related_name="stages", db_index=False)
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")
    path = models.CharField(max_length=700, blank=True)
    name = models.CharField(max_length=200)
    state = models.CharField(max_length=12, default="pending")
    revision = models.ForeignKey(Revision, models.PROTECT, related_name="+", db_index=False)
    input: models.Field[StageInput, StageInput] = OrderedJSONField(default=dict)
    answer = models.TextField(blank=True)
    report = models.TextField(blank=True, help_text="What its parent is told: the answer, or else its last steps.")
    data = OrderedJSONField(null=True, help_text="The session's state at its end. `input` has that at its start.")
    trace = models.TextField(blank=True, help_text="Its code's traceback and last output.")
    fingerprint = models.CharField(max_length=64, blank=True, help_text="Of all that can change a node's result.")
    queued_at = models.DateTimeField(null=True, help_text="When it began to wait for a slot, if it needs one.")
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    objects = StageQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "path"], name="stage_path_per_run")]
        indexes = [
            models.Index(fields=["fingerprint", "id"], condition=~models.Q(fingerprint=""), name="reusable_nodes")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_root(self) -> bool:
        return self.path == ROOT_PATH

    @property
    def is_scope(self) -> bool:
        return "/" in self.path

    @property
    def is_delegation(self) -> bool:
        return self.path[:1].isdigit() and not self.is_scope

    @property
    def is_node(self) -> bool:
        """Whether this is a workflow node or one of its items."""
        return self.path.startswith("@") and not self.is_scope

    @property
    def agent_path(self) -> str:
        """The path of the stage whose code opened this scope. For any other stage, its own path."""
        return self.path.partition("/")[0]

    @property
    def node_path(self) -> str:
        """Like `agent_path`, but an item belongs to its node."""
        return self.agent_path.partition("[")[0]

    @property
    def item_name(self) -> str | None:
        """`name[3]` for an item of a fan-out and for its scopes, and otherwise None."""
        agent_path = self.agent_path
        return agent_path.removeprefix("@") if agent_path.startswith("@") and agent_path.endswith("]") else None

    @property
    def shown_state(self) -> str:
        """The state that pages show. It needs the `waits` annotation to show that the stage is waiting."""
        if getattr(self, "waits", False):
            return "waiting"
        if self.state == self.State.PENDING and not self.is_node:
            return "queued"
        return self.state
