"""Buffering one run's completed steps, and committing them together with the next step's intent."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import Protocol

from agents.tools.registry import RunFile
from runs.models import ZERO, Run, Step
from runs.worker.journal.rows import Commit, CommitResult, EventRow, RunTotals, StepRow
from runs.worker.journal.writer import BatchWriter

type WrittenFile = tuple[str, RunFile]  # An `Artifact.Origin`, and the file.


class ConflictListener(Protocol):
    """Receives what a refused commit reveals about its run. `Lease` implements it."""

    def cancel_task(self) -> None: ...

    def apply_signals(self, stop_status: str, stop_reason: str, inbox_version: int) -> None: ...


class Recorder:
    """Builds the commits of `run`, and keeps the totals on the `run` instance up to date."""

    def __init__(self, run: Run, listener: ConflictListener, writer: BatchWriter) -> None:
        self._run = run
        self._listener = listener
        self._writer = writer
        self._lock = asyncio.Lock()
        # Refused commits consume a number too, so that a retry cannot be mistaken for an earlier commit.
        self._commit_number = run.commit_count
        self.reserved_usd = ZERO  # The reservations of the requests in flight.
        self._reset_buffer()

    def _reset_buffer(self) -> None:
        run = self._run
        self._commit = Commit(RunTotals(run.pk, run.epoch), (run.owner_wallet_id, run.project_wallet_id))
        self._closed_steps: list[tuple[StepRow, Sequence[WrittenFile]]] = []
        self._log_lines: list[tuple[int, str, str]] = []

    @property
    def remaining_budget(self) -> Decimal | None:
        """The run's dollar limit less its charges, or None without a limit. Reservations are not subtracted."""
        run = self._run
        return None if run.limit_usd is None else run.limit_usd - run.cost_usd - run.assumed_usd

    def log_event(self, stage_id: int, kind: str, text: str) -> None:
        """Buffer an event for the next commit."""
        self._log_lines.append((stage_id, kind, text))

    def close_step(
        self, step: StepRow, status: str, output: object, summary: str, files: Sequence[WrittenFile] = ()
    ) -> None:
        """Buffer the result of `step`. A step that was never opened, such as a skipped call, is inserted whole."""
        if step.number and step.status == Step.Status.RUNNING:
            step.input = None  # It was stored with the intent.
            step.seconds = round((datetime.now(UTC) - step.started_at).total_seconds(), 6)
        step.status = status
        step.output = output
        step.summary = summary
        self._closed_steps.append((step, files))

    def settle_cost(self, step: StepRow) -> None:
        """Replace a request's reservation with its cost.

        If `step.cost_usd` is unknown, the charge is `step.assumed_usd`, which defaults to the whole reservation.
        """
        run = self._run
        totals = self._commit.totals
        reserved = step.reserved_usd or ZERO
        self.reserved_usd -= reserved
        self._commit.released += reserved
        totals.input_tokens += step.input_tokens or 0
        totals.output_tokens += step.output_tokens or 0
        if step.cost_usd is None:
            if step.assumed_usd is None:
                step.assumed_usd = reserved
            totals.assumed += step.assumed_usd
            totals.unpriced_calls += 1
            run.assumed_usd += step.assumed_usd
            run.unpriced_calls += 1
        else:
            totals.cost += step.cost_usd
            run.cost_usd += step.cost_usd

    async def flush(self) -> None:
        """Return once everything buffered so far is committed."""
        if self._closed_steps or self._log_lines:
            await self.open_steps([])
        else:
            async with self._lock:  # Another stage's commit in flight may contain the caller's rows.
                pass

    async def flush_final(self) -> None:
        """Release the synthesis hold in the last commit, so that ending the run does not have to lock its wallets."""
        if self._run.synthesis_held_usd:
            await self.open_steps([], synthesis_hold=ZERO)
        else:
            await self.flush()

    async def open_steps(
        self,
        steps: Sequence[StepRow],
        *,
        checks_stop: bool = True,
        seen_version: int | None = None,
        synthesis_hold: Decimal | None = None,
    ) -> CommitResult:
        """Commit the intents of `steps`, unless the result has a `refusal`. The buffer is committed either way.

        With `checks_stop`, the run's stop flag refuses the intents. So does an inbox version above `seen_version`.
        `synthesis_hold` replaces the amount that the run's wallets hold for its synthesis. None keeps that amount.
        """
        hold = sum((step.reserved_usd or ZERO for step in steps), ZERO)
        new_steps = [step for step in steps if not step.number]
        self.reserved_usd += hold
        async with self._lock:
            commit = self._take_buffer()
            totals = commit.totals
            buffered_counts = (len(commit.steps), len(commit.events), totals.last_step, totals.cards)
            self._add_intents(commit, steps)
            commit.hold = hold
            commit.opens_unpriced_step = any(
                step.reserved_usd is None and step.kind != Step.Kind.TOOL for step in steps
            )
            if synthesis_hold is not None:
                commit.synthesis_change = synthesis_hold - totals.synthesis_held
                totals.synthesis_held = synthesis_hold
            totals.checks_stop = checks_stop and bool(steps)
            totals.seen_version = seen_version
            result = await self._send_commit(commit)
            if result.refusal:
                await self._send_commit(_strip_intents(commit, *buffered_counts))
                self.reserved_usd -= hold
                for step in new_steps:
                    step.number = 0
                self._listener.apply_signals(result.stop_status, result.stop_reason, result.inbox_version)
        return result

    async def _send_commit(self, commit: Commit) -> CommitResult:
        run = self._run
        totals = commit.totals
        self._commit_number += 1
        totals.old_count = run.commit_count
        totals.new_count = self._commit_number
        totals.events = len(commit.events)
        result = await self._writer.commit(commit)
        if result.refusal == "lost":
            self._listener.cancel_task()
            raise asyncio.CancelledError
        if result.refusal is None:
            run.commit_count = totals.new_count
            run.last_step = totals.last_step
            run.cards = totals.cards
            run.synthesis_held_usd = totals.synthesis_held
        return result

    def _take_buffer(self) -> Commit:
        """Return a commit with the buffered steps and events, and start a new buffer."""
        run = self._run
        commit = self._commit
        closed_steps = self._closed_steps
        log_lines = self._log_lines
        self._reset_buffer()
        commit.totals.last_step = run.last_step
        commit.totals.cards = run.cards
        commit.totals.synthesis_held = run.synthesis_held_usd
        events = commit.events
        for step, files in closed_steps:
            self._assign_number(step, commit.totals)
            commit.steps.append(step)
            for origin, file in files:
                commit.artifacts.append({"run": run.pk, "step": step.number, "origin": origin, **asdict(file)})
            # An event's text is normally derived from its step when it is read, but a waiting step changes again.
            text = f"{step.name} waits for approval" if step.status == Step.Status.WAITING else ""
            events.append(EventRow(run.pk, len(events) + 1, step.stage_id, text=text, closed=step.number))
        for line in log_lines:
            events.append(EventRow(run.pk, len(events) + 1, *line))
        return commit

    def _add_intents(self, commit: Commit, steps: Sequence[StepRow]) -> None:
        """Add `steps` as running. An event that only closes a step of the same stage also opens the next one."""
        events = commit.events
        for step in steps:
            self._assign_number(step, commit.totals)
            step.status = Step.Status.RUNNING
            step.started_at = datetime.now(UTC)
            commit.steps.append(step)
            if not events or events[-1].text or events[-1].opened or events[-1].stage != step.stage_id:
                events.append(EventRow(self._run.pk, len(events) + 1, step.stage_id))
            events[-1].opened = step.number

    def _assign_number(self, step: StepRow, totals: RunTotals) -> None:
        """Numbers are assigned under the lock and kept only if the commit succeeds, so that they have no gaps."""
        if step.number:
            return
        run = self._run
        totals.last_step += 1
        step.run_id = run.pk
        step.attempt = run.attempt
        step.number = totals.last_step
        if step.kind == Step.Kind.TOOL:
            totals.cards += 1
            step.card = totals.cards
            step.run_cost_usd = run.cost_usd
            step.run_unpriced_calls = run.unpriced_calls


def _strip_intents(commit: Commit, step_count: int, event_count: int, last_step: int, cards: int) -> Commit:
    """Return `commit` as it was before its intents were added. Only a lost lease can refuse the result."""
    totals = replace(commit.totals, checks_stop=False, seen_version=None, last_step=last_step, cards=cards)
    totals.synthesis_held -= commit.synthesis_change
    return Commit(
        totals,
        commit.wallets,
        commit.released,
        steps=commit.steps[:step_count],
        events=[replace(event, opened=None) for event in commit.events[:event_count]],
        artifacts=commit.artifacts,
    )
