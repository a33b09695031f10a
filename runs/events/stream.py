"""The typed event stream of a run. Every consumer that follows a run reads it through `stream_run_events`."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Hashable
from dataclasses import dataclass
from datetime import datetime

from runs.events.subscriber import Subscription, page_subscriber
from runs.models import Event, Interrupt, Run, Status
from runsite.lib.database.async_calls import run_in_database_thread

MAX_BATCH_EVENTS = 200


@dataclass(frozen=True, slots=True)
class RunEvent:
    """One row of a run's log. Each is an instance of one of the subclasses."""

    seq: int  # Consecutive from 1. A consumer's cursor is the `seq` of the last event that it has handled.
    at: datetime
    kind: str
    text: str
    stage_id: int | None
    closed_step: int | None  # The number of a step that has ended or changed.
    opened_step: int | None  # The number of a step that has started.


class StepEvent(RunEvent):
    """A step ended, a step started, or both in one commit. It has no text."""


class InterruptEvent(RunEvent):
    """An interrupt was opened, edited or settled. `kind` is its `Interrupt.Kind`."""


class StatusEvent(RunEvent):
    """The run was queued, started, parked or ended."""


class StageEvent(RunEvent):
    """A delegation or a node was queued, started or ended."""


class LogEvent(RunEvent):
    """Any other line, such as a note, a warning, or the output of users' code."""


_EVENT_COLUMNS = ("seq", "at", "kind", "text", "stage", "closed", "opened")
_EVENT_TYPES: dict[str, type[RunEvent]] = {
    "step": StepEvent,
    **dict.fromkeys(Interrupt.Kind.values, InterruptEvent),
    **dict.fromkeys(["started", *Status.values], StatusEvent),
    **dict.fromkeys(["stage_queued", "stage_started", "stage_ended"], StageEvent),
}


@dataclass(frozen=True, eq=False)
class EventBatch:
    """The events that follow a cursor, and the run as it was when they were read. Consumers share it."""

    run: Run
    events: list[RunEvent]
    cursor: int  # The cursor after these events.

    @property
    def has_more(self) -> bool:
        return self.cursor < self.run.seq

    @property
    def is_final(self) -> bool:
        """Whether the run has ended and no event follows. It gets more events only if it is continued."""
        return not self.run.active and not self.has_more


@dataclass(frozen=True)
class RunUpdate:
    """One wake-up of a consumer. `batch` is None if only the text of a streaming reply has changed."""

    batch: EventBatch | None
    _subscription: Subscription

    async def call_once[T](self, function: Callable[..., Awaitable[T]], *arguments: Hashable) -> T:
        """Share one call among all consumers that the same notification woke, and that pass equal `arguments`."""
        return await page_subscriber.call_once(self._subscription, function, *arguments)


async def stream_run_events(run_id: int, cursor: int, *, include_text: bool = False) -> AsyncGenerator[RunUpdate]:
    """Yield the run's events after `cursor`, at once and then whenever the run may have changed, until closed.

    A batch may be empty. With `include_text`, a change in a streaming reply's text also yields an update.
    The caller checks permissions. Changes that occur while it handles an update are merged into the next one.
    """
    run_topic = f"run:{run_id}"
    topics = [run_topic, f"text:{run_id}"] if include_text else [run_topic]
    with page_subscriber.subscribe(*topics) as subscription:
        changed_topics = subscription.take_topics()
        while True:
            batch = None
            if run_topic in changed_topics:
                batch = await page_subscriber.call_once(
                    subscription, run_in_database_thread, _load_batch, run_id, cursor
                )
                cursor = batch.cursor
            yield RunUpdate(batch, subscription)
            if not (batch and batch.has_more):
                changed_topics = await subscription.wait_for_topics()


def _load_batch(run_id: int, cursor: int) -> EventBatch:
    run = Run.objects.select_related("revision", "agent", "owner").defer("revision__files").get(pk=run_id)
    last_seq = min(run.seq, cursor + MAX_BATCH_EVENTS)
    if last_seq <= cursor:
        return EventBatch(run, [], last_seq)
    rows = Event.objects.filter(run=run_id, seq__gt=cursor, seq__lte=last_seq).order_by("seq")
    events = [_EVENT_TYPES.get(row[2], LogEvent)(*row) for row in rows.values_list(*_EVENT_COLUMNS)]
    return EventBatch(run, events, last_seq)
