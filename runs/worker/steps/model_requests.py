"""Getting one reply from a model. Each request, including each retry, is a step with its own reservation."""

import random
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import cast

from agents.llm.client import ModelClient, ModelRequestError, ModelRequestOptions, Usage
from agents.llm.markup import remove_tool_call_markup, split_reasoning
from agents.llm.messages import ModelReply, TextPart, ToolResult
from agents.llm.prices import Rates
from agents.llm.progress import RequestProgress, track_request
from agents.llm.truncation import TruncationDetector
from agents.llm.vendors import get_max_output_rate, may_truncate_input
from agents.models import Model
from agents.runtime.journal import BudgetExceededError
from agents.runtime.transcript import Transcript
from agents.tools.registry import RunFile
from runs.events.publisher import StreamedText
from runs.models import ZERO, Note, Run, Stage, Step
from runs.models.step_payloads import ModelStepError, ModelStepInput
from runs.services.lifecycle import log_event
from runs.worker.context.run_context import RunContext
from runs.worker.journal.rows import StepRow
from runs.worker.steps.attachments import load_media
from runs.worker.steps.budget import open_with_reservation
from runsite.lib.formatting import format_count, format_usd, truncate_line

MAX_RETRIES = 4
MAX_SHORTENINGS = 4
MAX_RETRY_DELAY_SECONDS = 120
REQUEST_TIMEOUT_SECONDS = 1800
SYNTHESIS_PROMPT_TOKENS = 400
TRUNCATION_WARNING = (
    "The model did not see the whole conversation: the server of {model} counted only {input_tokens:,} input tokens, "
    "fewer than were sent. Raise the server's context length (for Ollama, OLLAMA_CONTEXT_LENGTH)."
)


class ToolCallInSynthesisError(ModelRequestError):
    """The model answered a synthesis request with a tool call, structured or written as text."""


@dataclass(frozen=True)
class ModelConnection:
    model: Model
    client: ModelClient
    rates: Rates | None  # None if the model has no price.


class ModelRequester:
    """Sends a sequence of requests for one transcript, with retries, and records each as a step of `stage`.

    Before each request, the unread notes of the stages in `note_stage_ids` are added to the transcript.
    """

    def __init__(
        self, connection: ModelConnection, stage: Stage, context: RunContext, note_stage_ids: Collection[int]
    ) -> None:
        self._connection = connection
        self._stage = stage
        self._context = context
        self._recorder = context.recorder
        self._lease = context.lease
        self._note_stage_ids = note_stage_ids
        self.on_text: Callable[[str], None] | None = None  # If set, receives streamed text instead of the page.
        self.last_step: StepRow | None = None
        self._recorded_options: ModelRequestOptions | None = None
        self._recorded_rates: Rates | None = None
        self._unrecorded_note_ids: list[int] = []  # They are in the transcript, but not yet in a step's input.
        self._charged_failures: list[tuple[str, Decimal]] = []  # Errors, and the reservations that they were charged.
        self._max_input_tokens = 0  # Of the latest request.
        self._truncation_detector = TruncationDetector() if may_truncate_input(connection.model.endpoint) else None

    def estimate_synthesis_cost(self, transcript: Transcript, options: ModelRequestOptions) -> Decimal:
        """Return the maximum cost of a synthesis that follows one more reply."""
        input_tokens = transcript.estimate_max_tokens(options.max_prompt_tokens)
        input_tokens += options.max_output_tokens + SYNTHESIS_PROMPT_TOKENS
        return self._compute_max_cost(input_tokens, options.max_output_tokens) or ZERO

    def _compute_max_cost(self, input_tokens: int, output_tokens: int) -> Decimal | None:
        """Cover a price change during the longest possible request. None means that the model has no price."""
        rates = self._connection.rates
        if rates is None:
            return None
        now = datetime.now(UTC)
        periods = rates.resolve_between(now, now + timedelta(seconds=REQUEST_TIMEOUT_SECONDS))
        return max(period.compute_max_cost(input_tokens, output_tokens) for period in periods)

    async def load_images(self, result: ToolResult) -> ToolResult:
        """Return `result` with the content of those of its images that the model accepts."""
        if not result.images:
            return result
        images = [RunFile(**image) for image in result.images]
        return replace(result, media=await load_media(images, self._context.files, self._connection.model))

    async def request_reply(
        self,
        transcript: Transcript,
        options: ModelRequestOptions,
        position: int | None,
        estimate_syntheses: Callable[[], Decimal],
        extra_input: ModelStepInput,
        *,
        rejects_markup: bool = False,
    ) -> ModelReply:
        """Return the model's reply. Raises ModelRequestError, BudgetExceededError or GracefulStop.

        A `position` of None requests a synthesis. `estimate_syntheses` returns the amount that must remain available
        after the request. `extra_input` is added to each step's input. With `rejects_markup`, a tool call written as
        text is a failure; user code receives such text instead, and may parse it.
        """
        retry_reasons: list[str] = []
        shorten_count = 0
        retry_count = 0
        first_failure = ""
        while True:
            try:
                step = await self._open_step(
                    transcript, options, position, estimate_syntheses, extra_input, retry_reasons
                )
            except BudgetExceededError as error:
                if position is None:  # A synthesis from a shortened transcript is better than none.
                    shorten_count += 1
                    if shorten_count <= MAX_SHORTENINGS and transcript.shorten():
                        continue
                error.first_failure = first_failure
                error.failure_charge_note = self._describe_failure_charges()
                raise
            try:
                return await self._send_request(step, transcript, options, rejects_markup)
            except ModelRequestError as failure:
                output = self._close_failed_step(step, failure)
                first_failure = first_failure or f"{str(failure).rstrip('.')}."
                if step.cost_usd is None and step.reserved_usd:
                    self._charged_failures.append((first_failure, step.reserved_usd))
                if failure.overflow:
                    shorten_count += 1
                    if shorten_count <= MAX_SHORTENINGS and transcript.shorten():
                        retry_reasons.append("The history outgrew the context window, and was shortened.")
                        continue
                retry_reasons.append(truncate_line(str(failure), 100))
                if isinstance(failure, ToolCallInSynthesisError) and not options.calls_as_text:
                    options = replace(options, calls_as_text=True)
                    continue
                reason = _describe_final_failure(failure, retry_count)
                if reason is not None:
                    if first_failure.rstrip(".") not in reason:
                        reason = f"{first_failure} A retry failed too. {reason}"
                    output["gave_up"] = reason  # User code may catch the error, so replay must raise the same one.
                    raise ModelRequestError(reason) from failure
                delay = max(failure.retry_after or 0, 0.5 * 2**retry_count * random.uniform(0.8, 1))
                retry_count += 1
                step.summary += f" Trying again in {delay:.2g} s." if delay < 10 else f" Trying again in {delay:.0f} s."
                await self._recorder.flush()
                await self._lease.sleep(delay, interruptible=position is not None)

    def _close_failed_step(self, step: StepRow, failure: ModelRequestError) -> ModelStepError:
        """Return the step's output, which can be changed until the next commit."""
        self._settle_cost(step, failure.usage, billable=failure.billable)
        output: ModelStepError = {"error": str(failure)}
        if failure.trace:
            output["traceback"] = failure.trace
        self._recorder.close_step(step, Step.Status.FAILED, output, truncate_line(str(failure), 400))
        return output

    def _describe_failure_charges(self) -> str:
        if not self._charged_failures:
            return ""
        total = format_usd(sum((amount for _, amount in self._charged_failures), ZERO))
        requests = format_count(len(self._charged_failures), "failed request")
        first_failure, _ = self._charged_failures[0]
        return f"{total} was charged for {requests} of unknown cost. {first_failure}"

    async def _open_step(
        self,
        transcript: Transcript,
        options: ModelRequestOptions,
        position: int | None,
        estimate_syntheses: Callable[[], Decimal],
        extra_input: ModelStepInput,
        retry_reasons: list[str],
    ) -> StepRow:
        """Deliver unread notes and commit the request's intent. Start over if a note arrives in between."""
        inbox = self._context.inbox
        is_synthesis = position is None
        while True:
            if not is_synthesis and (cause := self._lease.get_stop_cause()):
                raise cause
            for stage_id in self._note_stage_ids:
                self._unrecorded_note_ids += inbox.deliver_notes(stage_id, transcript, include_users=not is_synthesis)
            step = self._build_step(transcript, options, position, extra_input)
            self.last_step = step
            if retry_reasons:
                distinct_reasons = " ".join(dict.fromkeys(retry_reasons))
                step.summary = f"Retried {format_count(len(retry_reasons), 'time')}. {distinct_reasons}"
            if await open_with_reservation(step, estimate_syntheses(), self._context):
                break
            await inbox.refresh()
        transcript.mark_recorded(step.number)
        if setup := step.model_input.get("setup"):
            self._recorded_options = options
            self._recorded_rates = setup["prices"]
        if self._unrecorded_note_ids:
            notes = [inbox.notes[note_id] for note_id in self._unrecorded_note_ids]
            await self._context.writer.write(partial(_mark_notes_read, notes=notes, step_number=step.number))
            self._unrecorded_note_ids = []
        return step

    def _build_step(
        self, transcript: Transcript, options: ModelRequestOptions, position: int | None, extra_input: ModelStepInput
    ) -> StepRow:
        model = self._connection.model
        previous_options = self._recorded_options
        rates = self._connection.rates and self._connection.rates.resolve_at(datetime.now(UTC))
        step_input = extra_input.copy()
        if self._unrecorded_note_ids:
            step_input["notes"] = self._unrecorded_note_ids
        step_input.update(cast(ModelStepInput, transcript.serialize_step_input()))
        if options is not previous_options or rates != self._recorded_rates or "extends" not in step_input:
            step_input["setup"] = {"endpoint": asdict(model.endpoint), **asdict(options), "prices": rates}
        kind = Step.Kind.SYNTHESIS if position is None else Step.Kind.MODEL
        step = StepRow(self._stage.pk, kind, model.name, step_input, position)
        self._max_input_tokens = transcript.estimate_max_tokens(options.max_prompt_tokens)
        # The provider's last token count includes the instructions and tools, unless tools have been added since.
        may_have_new_tools = previous_options is None or len(options.tools) > len(previous_options.tools)
        if may_have_new_tools and transcript.is_measured:
            self._max_input_tokens += options.max_prompt_tokens
        step.reserved_usd = self._compute_max_cost(self._max_input_tokens, options.max_output_tokens)
        return step

    async def _send_request(
        self, step: StepRow, transcript: Transcript, options: ModelRequestOptions, rejects_markup: bool
    ) -> ModelReply:
        with StreamedText(step.run_id, step.number) as stream, track_request() as progress:
            try:
                async with self._lease.apply_timeout(REQUEST_TIMEOUT_SECONDS):
                    reply, usage = await self._connection.client.request_reply(
                        options, transcript.messages, self.on_text or stream.append
                    )
            except TimeoutError:
                cause = self._lease.get_cancel_cause()
                if cause is None:
                    message = f"The reply took over {REQUEST_TIMEOUT_SECONDS} s."
                    raise ModelRequestError(message, billable=True) from None
                cause.partial_text = remove_tool_call_markup(split_reasoning(stream.text)[1], options.tools)
                self._settle_cancelled_request(step, options, progress)
                output: ModelStepError = {"error": cause.reason, "text": stream.text}
                self._recorder.close_step(step, Step.Status.CANCELLED, output, "")
                raise cause from None
        _validate_reply(reply, usage, options, is_retry=bool(step.summary), rejects_markup=rejects_markup)
        reply.step = step.number
        self._settle_cost(step, usage, billable=True)
        self._recorder.close_step(step, Step.Status.COMPLETED, reply.to_json(), step.summary)
        if step.input_tokens and step.output_tokens:
            transcript.set_measured_tokens(step.input_tokens + step.output_tokens)
            self._check_truncation(transcript, options, step.input_tokens)
        return reply

    def _check_truncation(self, transcript: Transcript, options: ModelRequestOptions, input_tokens: int) -> None:
        detector = self._truncation_detector
        if detector and detector.is_truncated(options, transcript.messages, input_tokens):
            warning = TRUNCATION_WARNING.format(model=self._connection.model.name, input_tokens=input_tokens)
            self._recorder.log_event(self._stage.pk, "warning", warning)
            self._truncation_detector = None  # Later requests are longer, so one warning covers them.

    def _resolve_rates(self, step: StepRow) -> set[Rates]:
        """Return the rates in effect during `step`. Providers differ on whether its start or end sets the price."""
        rates = self._connection.rates
        return rates.resolve_between(step.started_at, datetime.now(UTC)) if rates else set()

    def _settle_cancelled_request(self, step: StepRow, options: ModelRequestOptions, progress: RequestProgress) -> None:
        """Charge the whole reservation, unless the provider is known to stop billing at a disconnect."""
        output_rate = get_max_output_rate(self._connection.model.endpoint, progress.upstream_name)
        if output_rate and step.reserved_usd and not progress.unsent:
            output_tokens = min(progress.estimate_max_output_tokens(output_rate), options.max_output_tokens)
            max_cost = max(
                rates.compute_max_cost(self._max_input_tokens, output_tokens) for rates in self._resolve_rates(step)
            )
            step.assumed_usd = min(max_cost, step.reserved_usd)
        self._settle_cost(step, None, billable=not progress.unsent)

    def _settle_cost(self, step: StepRow, usage: Usage | None, *, billable: bool) -> None:
        if usage and usage.is_plausible:
            step.input_tokens = usage.input
            step.output_tokens = usage.output
            step.cached_tokens = usage.cached
            step.cache_write_tokens = usage.cache_write
            step.reasoning_tokens = usage.reasoning
            step.cost_usd = max((rates.compute_cost(usage) for rates in self._resolve_rates(step)), default=None)
        elif not billable or step.reserved_usd == 0:
            step.cost_usd = Decimal(0)
        self._recorder.settle_cost(step)


def _mark_notes_read(run: Run, notes: list[Note], step_number: int) -> None:
    unread = run.notes.filter(pk__in=[note.pk for note in notes], read_by_step=None)
    if unread.update(status=Note.Status.READ, read_by_step=step_number):
        stage = notes[0].stage
        log_event(run, "note", f"{stage} read {format_count(len(notes), 'note')}", stage=stage.pk)


def _validate_reply(
    reply: ModelReply, usage: Usage | None, options: ModelRequestOptions, *, is_retry: bool, rejects_markup: bool
) -> None:
    """Raise ModelRequestError unless `reply` has an answer or calls that may run.

    The last try of a synthesis keeps any text that precedes a tool call written as text.
    """
    if reply.calls and options.may_call:
        return
    text = reply.text
    answer = remove_tool_call_markup(text, options.tools) if rejects_markup else text
    has_markup = answer != text
    if has_markup and options.calls_as_text and answer.strip():
        reply.parts = [TextPart("text", answer)]
        return
    if not options.may_call and (has_markup or (reply.calls and not answer.strip())):
        raise ToolCallInSynthesisError("The model made a tool call instead of answering.", billable=True, usage=usage)
    if answer.strip() and not has_markup:
        return
    if reply.cut_short:
        problem = "used up its output cap " + ("inside a tool call" if has_markup else "before it said anything")
    elif has_markup:
        problem = "wrote a tool call as text, which its server did not parse. Check the server's tool-calling support"
    else:
        problem = "gave an empty reply"
    retryable = options.may_call and not reply.cut_short and not is_retry
    raise ModelRequestError(f"The model {problem}.", billable=True, retryable=retryable, usage=usage)


def _describe_final_failure(failure: ModelRequestError, retry_count: int) -> str | None:
    """Return the error message if `failure` is not to be retried, and otherwise None."""
    if failure.overflow:
        return f"The request does not fit the model's context window, even shortened. {failure}"
    if not failure.retryable:
        return str(failure)
    if retry_count >= MAX_RETRIES:
        return f"{failure} Gave up after {retry_count + 1} tries."
    if (failure.retry_after or 0) > MAX_RETRY_DELAY_SECONDS:
        return f"{failure} It asks for a wait of {failure.retry_after:.0f} s, which is too long."
    return None
