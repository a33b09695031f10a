"""Turn a run's event stream into the HTML that keeps its timeline current."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from django.http import Http404
from django.template.loader import render_to_string

from runs.consumers.streamed_text import TextPosition, render_empty_stream, render_new_text
from runs.events.stream import EventBatch, StepEvent, stream_run_events
from runs.models import Run, Status, Step
from runs.presenters.timeline import Timeline, find_latest_step, load_cards
from runs.services.kinds import get_kind
from runsite.lib.database.async_calls import run_in_database_thread
from runsite.lib.process_pool import retry_until_computed

MIN_FRAME_INTERVAL_SECONDS = 0.02
MAX_FRAME_INTERVAL_SECONDS = 0.5


class HtmlUpdate(NamedTuple):
    html: str  # It may be empty.
    cursor: int
    has_ended: bool


class _Frame(NamedTuple):
    html: str
    stream_id: int | None  # Identifies the text that is streaming, if any.


async def stream_run_html(run_id: int, cursor: int) -> AsyncGenerator[HtmlUpdate]:
    """Yield updates for a timeline that shows the events up to `cursor`. Raise Http404 once the run is deleted."""
    stream_id: int | None = -1  # Not None, so that the first frame clears any text left by an earlier connection.
    text_position = TextPosition()
    previous_text_html = ""
    has_ended = False
    async with aclosing(stream_run_events(run_id, cursor, include_text=True)) as updates:
        async for update in updates:
            started_at = time.monotonic()
            html = ""
            batch = update.batch
            if batch:
                frame = await update.call_once(_render_frame_in_thread, batch)
                html = frame.html
                cursor = batch.cursor
                has_ended = batch.is_final
                if frame.stream_id != stream_id:
                    html += render_empty_stream(run_id)
                    stream_id = frame.stream_id
                    text_position = TextPosition()
                    previous_text_html = ""
            if stream_id:
                text_html, text_position = await update.call_once(render_new_text, run_id, stream_id, text_position)
                if text_html != previous_text_html:
                    html += text_html
                previous_text_html = text_html
            yield HtmlUpdate(html, cursor, has_ended)
            if not (batch and batch.has_more):
                await asyncio.sleep(_compute_frame_interval(time.monotonic() - started_at) if html else 0)


def _compute_frame_interval(render_seconds: float) -> float:
    """A busy server sends fewer and larger frames, which cost less per card."""
    return min(max(MIN_FRAME_INTERVAL_SECONDS, 2 * render_seconds), MAX_FRAME_INTERVAL_SECONDS)


async def _render_frame_in_thread(batch: EventBatch) -> _Frame:
    return await retry_until_computed(run_in_database_thread, _render_frame, batch)


def _render_frame(batch: EventBatch) -> _Frame:
    run = batch.run
    if run.mode == Run.Mode.DELETED:
        raise Http404
    latest_step = find_latest_step(run)
    html = ""
    if batch.events:
        numbers = {number for event in batch.events for number in (event.closed_step, event.opened_step) if number}
        cards = load_cards(run, run.steps.filter(kind=Step.Kind.TOOL, number__in=numbers))
        context = {
            "run": run,
            "timeline": Timeline(run, cards, latest_step),
            "has_only_step_events": all(isinstance(event, StepEvent) for event in batch.events),
        }
        html = render_to_string("runs/_frame.html", context)
    return _Frame(html, _get_stream_id(run, latest_step))


def _get_stream_id(run: Run, latest_step: Step | None) -> int | None:
    """The loop streams under the number of its open model step, and users' code under the negated lease epoch."""
    if get_kind(run.kind).root_is_code:
        return -run.epoch if run.status == Status.RUNNING else None
    if latest_step and latest_step.kind != Step.Kind.TOOL and latest_step.status == Step.Status.RUNNING:
        return latest_step.number
    return None
