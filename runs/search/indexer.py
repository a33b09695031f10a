"""Reading each run's new events, and updating its search entries."""

import logging
import time
from collections.abc import Iterator
from typing import NamedTuple

from django.db import InterfaceError, OperationalError, connection, transaction
from django.db.models import F, Q

from runs import signals
from runs.models import IndexCursor, Run, SearchEntry, Step, advisory_locks
from runs.search import documents
from runs.search.documents import Part
from runsite.lib import periodic

BATCH_EVENT_COUNT = 500
SLEEP_FACTOR = 9  # It sleeps this many times as long as it worked, which limits it to a tenth of one core.
logger = logging.getLogger(__name__)


@periodic.register_job(periodic.Schedule("search-index", 1))
def index_in_background() -> None:
    start_time = time.monotonic()
    update_index(0.3)
    connection.close()
    time.sleep(min(SLEEP_FACTOR * (time.monotonic() - start_time), 5))


def update_index(seconds: float) -> None:
    """Index runs for up to `seconds`, newest first. Pages call this too, so that recent events can be found."""
    deadline = time.monotonic() + seconds
    stale_runs = Run.objects.filter(
        Q(index_cursor=None) | Q(index_cursor__seq__lt=F("seq")) | ~Q(ended_at=None), indexed=False
    )
    for run_id, ref in stale_runs.order_by("-pk").values_list("pk", "ref")[:200]:
        try:
            while time.monotonic() < deadline and _index_next_batch(run_id):
                pass
        except OperationalError, InterfaceError:
            raise
        except Exception:
            logger.exception("Could not index a run", extra={"run": ref})


def _index_next_batch(run_id: int) -> bool:
    """Return whether the run has more events to index."""
    with transaction.atomic():
        if not advisory_locks.acquire_advisory_lock(advisory_locks.SEARCH_INDEX, run_id, wait=False):
            return False
        run = Run.objects.select_related("index_cursor").get(pk=run_id)
        start_seq = run.index_cursor.seq if hasattr(run, "index_cursor") else 0
        end_seq = min(start_seq + BATCH_EVENT_COUNT, run.seq)
        if run.mode not in (Run.Mode.DELETED, Run.Mode.COPY):
            SearchEntry.objects.bulk_create(
                _build_entries(run, start_seq, end_seq),
                batch_size=500,
                update_conflicts=True,
                unique_fields=["run", "part", "number"],
                update_fields=["words"],
            )
            if end_seq == run.seq:
                signals.run_indexed.send(Run, run=run)
        IndexCursor(run=run, seq=end_seq).save()
    # Outside the advisory lock, because `erase_run` takes that lock while it holds this row.
    if end_seq == run.seq and not run.active:
        Run.objects.filter(pk=run_id, seq=end_seq).update(indexed=True)
    return end_seq < run.seq


class _Document(NamedTuple):
    number: int
    tool: str
    part: str
    text: str


def _build_entries(run: Run, start_seq: int, end_seq: int) -> Iterator[SearchEntry]:
    """Yield an entry for each text that changed in the events after `start_seq`, up to `end_seq`. The goal is first."""
    events = list(run.events.filter(seq__gt=start_seq, seq__lte=end_seq).values_list("kind", "closed", "stage"))
    is_first_batch = start_seq == 0
    # A fork's copied steps have no events.
    is_copied = Q(number__lte=run.reused if is_first_batch else 0)
    is_closed = Q(number__in={number for _, number, _ in events if number})
    steps = {step.number: step for step in run.steps.filter(is_closed | is_copied).order_by("number")}
    changed = [
        _Document(number, step.name if step.kind == Step.Kind.TOOL else "", *documents.get_step_text(step))
        for number, step in steps.items()
    ]
    ended_stage_ids = {stage_id for kind, _, stage_id in events if kind == "stage_ended" and stage_id}
    has_changed = {
        Part.GOAL: is_first_batch,
        Part.NOTE: any(kind == "note" for kind, *_ in events),
        Part.REPORT: bool(ended_stage_ids),
        Part.ANSWER: end_seq == run.seq,
    }
    for part in filter(has_changed.get, has_changed):
        texts = documents.load_run_texts(run, part, ended_stage_ids if part == Part.REPORT else None)
        changed += (_Document(number, "", part, documents.prepare_text(text)) for number, text in texts.items())
    for document in sorted(changed, key=lambda document: document.part != Part.GOAL):
        card_text = documents.get_card_text(steps[document.number]) if document.part == Part.STEP else ""
        tsvector = documents.build_tsvector(document.text, card_text)
        if tsvector or document.part == Part.GOAL:
            yield SearchEntry(run=run, part=document.part, number=document.number, tool=document.tool, words=tsvector)
