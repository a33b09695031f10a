"""A run as a list of cards. The page and the websocket render the same rows with the same templates."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from django.db.models import Count, Min, OuterRef, Q, QuerySet, Subquery

from agents.llm.messages import ModelReply
from agents.tools.registry import format_arguments, get_tool_emoji
from runs.models import ZERO, Artifact, Attempt, Event, Interrupt, Note, Run, Stage, Step
from runs.services.interrupts import annotate_waiting
from runs.services.kinds import get_kind
from runsite.lib.formatting import format_duration, format_usd
from runsite.lib.secrets import mask_credentials

CARDS_PER_PAGE = 60
MAX_STAGES = 60
MAX_NOTES = 20
MAX_LOG_LINES = 12
MAX_PLAN_LENGTH = 2000
PENDING_LABELS: dict[str, str] = {Interrupt.Kind.APPROVAL: "Needs approval", Interrupt.Kind.QUESTION: "Needs an answer"}


@dataclass(frozen=True)
class Card:
    """One tool call, with the text and tokens of the model call that requested it."""

    step: Step
    model_step: Step | None
    interrupt: Interrupt | None

    @property
    def approval(self) -> Interrupt | None:
        return self.interrupt if self.interrupt and self.interrupt.kind == Interrupt.Kind.APPROVAL else None

    @property
    def status(self) -> str:
        return Step.Status.WAITING if self.interrupt and self.interrupt.pending else self.step.status

    @property
    def status_label(self) -> str:
        if self.status != Step.Status.WAITING or self.interrupt is None:
            return Step.Status(self.status).label
        if self.interrupt.pending:
            return PENDING_LABELS.get(self.interrupt.kind, "Waiting")
        return self.interrupt.get_status_display()

    @property
    def is_icon_only(self) -> bool:
        """Whether the status is shown without its label."""
        return self.status in (Step.Status.RUNNING, Step.Status.COMPLETED)

    @property
    def emoji(self) -> str:
        return self.step.emoji or get_tool_emoji(self.step.name)

    @cached_property
    def _reply(self) -> ModelReply:
        if self.model_step is None:
            return ModelReply([])
        return ModelReply.from_json(self.model_step.output, self.model_step.number)

    @cached_property
    def plan(self) -> str:
        """The text of the reply that contained the call."""
        text = self._reply.text.strip()
        return mask_credentials(text if len(text) <= MAX_PLAN_LENGTH else f"{text[:MAX_PLAN_LENGTH]}…")

    @property
    def arguments(self) -> str:
        return format_step_arguments(self.step)

    @property
    def result(self) -> str:
        return mask_credentials(self.step.summary)

    @property
    def cost(self) -> str:
        """The run's cumulative cost at this call."""
        if self.step.cost_usd is not None:  # A tool step has its own cost only if it was copied from another run.
            return "reused"
        known_usd = self.step.run_cost_usd or ZERO
        if not self.step.run_unpriced_calls:
            return format_usd(known_usd)
        return f"{format_usd(known_usd)}+" if known_usd else "no cost data"

    @property
    def usage_summary(self) -> str:
        parts = []
        if self.model_step:
            parts.append(self._format_tokens(self.model_step))
            parts.append(f"model {format_duration(self.model_step.seconds or 0)}")
        if self.step.seconds is not None:
            parts.append(f"tool {format_duration(self.step.seconds)}")
        return " · ".join(parts) or "Nothing yet"

    def _format_tokens(self, model_step: Step) -> str:
        if not model_step.input_tokens:
            return "Tokens not reported"
        text = f"{model_step.input_tokens:,} tokens in, {model_step.output_tokens:,} out"
        return f"{text} (shared with the other calls of its reply)" if len(self._reply.calls) > 1 else text


@dataclass(frozen=True)
class NodeRow:
    """A workflow's node. The counts are zero unless it fans out."""

    stage: Stage
    state: str
    item_count: int
    passed_item_count: int


@dataclass(frozen=True)
class Timeline:
    """A page of a run's cards. Each property queries only if a template reads it."""

    run: Run
    cards: list[Card]
    latest_step: Step | None  # Of the root stage, in the current attempt.

    @property
    def earlier_card_count(self) -> int:
        return (self.cards[0].step.card or 1) - 1 if self.cards else 0

    @property
    def model_step(self) -> Step | None:
        """The latest step if it is a model call, which no card shows yet."""
        return self.latest_step if self.latest_step and self.latest_step.kind != Step.Kind.TOOL else None

    @cached_property
    def _stages(self) -> list[Stage]:
        stages = annotate_waiting(self.run.stages.exclude_roots().defer("data", "trace"), "stage")
        return list(stages.order_by("-pk")[:MAX_STAGES])[::-1]

    @property
    def delegations(self) -> list[Stage]:
        return [stage for stage in self._stages if stage.is_delegation]

    @property
    def scopes(self) -> list[Stage]:
        """The stages that the agent's code opened."""
        return [stage for stage in self._stages if stage.is_scope]

    @cached_property
    def nodes(self) -> list[NodeRow]:
        if not get_kind(self.run.kind).has_nodes:
            return []
        items = self.run.stages.filter_items().values_list("parent")
        totals = items.annotate(total=Count("*"), passed=Count("pk", filter=Q(state=Stage.State.PASSED)))
        counts_by_node = {node_id: (total, passed) for node_id, total, passed in totals}
        waiting_paths = {interrupt.stage.node_path for interrupt in self.run.open_interrupts}
        rows = []
        for node in self.run.stages.filter_top_level().filter_nodes().defer("input", "trace").order_by("pk"):
            state = "waiting" if node.path in waiting_paths else node.shown_state
            rows.append(NodeRow(node, state, *counts_by_node.get(node.pk, (0, 0))))
        return rows

    @cached_property
    def log_lines(self) -> list[Event]:
        """The last lines that the run's code logged."""
        if not get_kind(self.run.kind).has_output:
            return []
        events = self.run.events.filter(kind="output").select_related("stage").only("run", "seq", "text", "stage__name")
        return list(events.order_by("-seq")[:MAX_LOG_LINES])[::-1]

    @property
    def warnings(self) -> list[str]:
        """The distinct texts of `warning` events, such as that part of the history did not reach the model."""
        events = self.run.events.filter(kind="warning").order_by("seq")
        return list(dict.fromkeys(events.values_list("text", flat=True)[:MAX_LOG_LINES]))

    @property
    def attempts(self) -> Iterable[Attempt]:
        return self.run.earlier_attempts.select_related("continued_by") if self.run.attempt > 1 else ()

    @cached_property
    def notes(self) -> list[Note]:
        if not self.run.inbox_version:  # The run has never had a note or an interrupt.
            return []
        notes = self.run.notes.exclude(key__startswith="report/").with_names()
        return list(notes.order_by("-pk")[:MAX_NOTES])[::-1]

    @property
    def questions(self) -> Iterable[Interrupt]:
        """The pending questions and event waits. A pending approval is shown in its card."""
        if not self.run.inbox_version:
            return ()
        interrupts = self.run.interrupts.filter(
            kind__in=[Interrupt.Kind.QUESTION, Interrupt.Kind.EVENT], status=Interrupt.Status.PENDING
        )
        return interrupts.select_related("stage").defer("stage__input").order_by("pk")

    @property
    def files(self) -> Iterable[Artifact]:
        """The latest version of each file that the run created."""
        artifacts = self.run.artifacts.filter(origin=Artifact.Origin.MADE).order_by("pk")
        return {artifact.name: artifact for artifact in artifacts}.values()


def format_step_arguments(step: Step) -> str:
    """Return a tool step's arguments on one line, with credentials masked."""
    return format_arguments(step.name, mask_credentials(step.input))


def load_timeline(run: Run, before: int | None = None) -> Timeline:
    """Load the newest cards, or those before the step number `before`.

    The rows may be newer than `run`. The websocket then sends those cards again, which is harmless.
    """
    steps = run.steps.filter(kind=Step.Kind.TOOL, number__lt=before or run.last_step + 1)
    numbers = list(steps.order_by("-number").values_list("number", flat=True)[:CARDS_PER_PAGE])
    if run.inbox_version and numbers and not before:
        # The first page extends back to the oldest pending call, so that "Show earlier" never hides one.
        pending = run.interrupts.filter(status=Interrupt.Status.PENDING)
        numbers.append(pending.aggregate(first_step=Min("step", default=numbers[-1]))["first_step"])
    cards = load_cards(run, steps.filter(number__gte=min(numbers, default=0)))
    return Timeline(run, cards, find_latest_step(run))


def load_timeline_without_cards(run: Run) -> Timeline:
    return Timeline(run, [], find_latest_step(run))


def load_stage_cards(run: Run, stages: Iterable[Stage], before: int | None) -> tuple[list[Card], int | None]:
    """Return a page of the cards of `stages`, and the value of `before` for the next page if there is one."""
    steps = run.steps.filter(kind=Step.Kind.TOOL, stage__in=stages, number__lt=before or run.last_step + 1)
    numbers = list(steps.order_by("-number").values_list("number", flat=True)[: CARDS_PER_PAGE + 1])
    page_numbers = numbers[:CARDS_PER_PAGE]
    next_cursor = page_numbers[-1] if len(numbers) > CARDS_PER_PAGE else None
    return load_cards(run, run.steps.filter(number__in=page_numbers)), next_cursor


def load_card(run: Run, card_number: int | None) -> Card | None:
    cards = load_cards(run, run.steps.filter(card=card_number)) if card_number else []
    return cards[0] if cards else None


def load_cards(run: Run, tool_steps: QuerySet[Step]) -> list[Card]:
    """Return the cards in step order. Each step has `stage_name`, which is None in the root stage."""
    stage_name = Subquery(Stage.objects.filter(pk=OuterRef("stage")).exclude_roots().values("name"))
    steps = sorted(tool_steps.defer("output").annotate(stage_name=stage_name), key=lambda step: step.number)
    model_steps = run.steps.filter(number__in={step.planned_by or 0 for step in steps}).defer("input")
    model_steps_by_number = {step.number: step for step in model_steps}
    interrupts_by_step = {}
    if run.inbox_version:
        interrupts = run.interrupts.filter(step__in=[step.number for step in steps]).select_related("user")
        interrupts_by_step = {interrupt.step: interrupt for interrupt in interrupts}
    return [
        Card(step, model_steps_by_number.get(step.planned_by or 0), interrupts_by_step.get(step.number))
        for step in steps
    ]


def find_latest_step(run: Run) -> Step | None:
    """Return the root stage's latest step, if it belongs to the current attempt."""
    # A subquery, because a join can read every step when the planner's statistics are stale.
    root_id = Subquery(run.stages.filter_roots().values("pk")[:1])
    steps = run.steps.filter(number__lte=run.last_step, stage=root_id).order_by("-number")
    step = steps.only("run", "number", "attempt", "kind", "status", "name", "summary").first()
    return step if step and step.attempt == run.attempt else None
