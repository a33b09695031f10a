"""Reserving a model request's maximum cost, against the run's budget and then its wallets."""

import random
import time
from decimal import Decimal

from agents.runtime.journal import BudgetExceededError
from runs.models import ZERO, Step
from runs.models.steps import WALLET_REFUSAL_EVENT
from runs.worker.context.run_context import RunContext
from runs.worker.journal.rows import CommitResult, StepRow
from runsite.lib.formatting import format_usd

SYNTHESIS_WAIT_TIMEOUT_SECONDS = 30
RETRIES_BEFORE_LOGGING = 4


async def open_with_reservation(step: StepRow, synthesis_cost: Decimal, context: RunContext) -> bool:
    """Commit the intent of `step` with its reservation, waiting while only other requests' reservations prevent it.

    `synthesis_cost` must also fit, and is held for a later synthesis. Raises BudgetExceededError or GracefulStop.
    Returns False, without opening the step, if the inbox has changed and must be refreshed first.
    """
    recorder = context.recorder
    lease = context.lease
    run = context.run
    is_synthesis = step.kind != Step.Kind.MODEL
    inbox_version = None if is_synthesis else context.inbox.version
    required = (step.reserved_usd or 0) + synthesis_cost
    # A stage that writes no synthesis must not release the hold of another stage that does.
    synthesis_hold = synthesis_cost if is_synthesis or synthesis_cost else None
    started_at = time.monotonic()
    retry_count = 0
    while True:
        await context.wait_if_draining()
        if not is_synthesis and (cause := lease.get_stop_cause()):
            raise cause
        remaining = recorder.remaining_budget
        if run.limit_usd_is_set and step.reserved_usd is None:
            raise BudgetExceededError(f"model {step.name} has no price, and the run has a dollar budget")
        if remaining is not None and required and required > remaining:
            raise BudgetExceededError(
                f"{_describe_cost(step, synthesis_cost)}, more than the {format_usd(max(remaining, ZERO))} left of "
                f"the run's {format_usd(run.limit_usd or remaining)} budget"
            )
        if remaining is None or not required or required <= remaining - recorder.reserved_usd:
            result = await recorder.open_steps(
                [step], checks_stop=not is_synthesis, seen_version=inbox_version, synthesis_hold=synthesis_hold
            )
            if result.refusal is None:
                return True
            if result.refusal == "inbox":
                return False
            if result.refusal == "stop":
                continue
            if result.refusal != "held":
                raise _record_wallet_refusal(step, synthesis_cost, result, context)
        if is_synthesis and time.monotonic() - started_at > SYNTHESIS_WAIT_TIMEOUT_SECONDS:
            raise BudgetExceededError("other calls were holding the money that it needed")
        retry_count += 1
        if retry_count == RETRIES_BEFORE_LOGGING:
            recorder.log_event(step.stage_id, "log", "Waiting for money that other calls are holding")
        await recorder.flush()
        backoff_seconds = min(0.02 * 2 ** min(retry_count, 5), 0.5) * random.uniform(0.5, 1)
        await lease.sleep(backoff_seconds, interruptible=not is_synthesis)


def _describe_cost(step: StepRow, synthesis_cost: Decimal) -> str:
    if synthesis_cost:
        subject = "another step and an answer"
    elif step.kind == Step.Kind.MODEL:
        subject = "a step"
    else:
        subject = "writing one"
    return f"{subject} could cost {format_usd((step.reserved_usd or 0) + synthesis_cost)}"


def _record_wallet_refusal(
    step: StepRow, synthesis_cost: Decimal, result: CommitResult, context: RunContext
) -> BudgetExceededError:
    """Log a wallet's permanent refusal of `step`, and return the error to raise."""
    wallet_label = "its starter's wallet" if result.wallet == context.run.owner_wallet_id else "the project's wallet"
    if step.kind == Step.Kind.MODEL:  # A synthesis is requested only after something else has halted the stage.
        context.recorder.log_event(step.stage_id, WALLET_REFUSAL_EVENT, f"A request was refused by {wallet_label}")
    if result.refusal == "unpriced":
        return BudgetExceededError(f"model {step.name} has no price, and {wallet_label} has a dollar limit")
    message = f"{_describe_cost(step, synthesis_cost)}, more than is left in {wallet_label}"
    if result.refusal == "held_for_synthesis":
        message += " beside what is held for other runs' answers"
    return BudgetExceededError(message)
