"""Serving the model requests that user code makes, through the SDK or the host's HTTP endpoint."""

import base64
import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import orjson

from agents.formats import file_types
from agents.llm import catalog
from agents.llm.client import ModelRequestError, ModelRequestOptions, Usage
from agents.llm.messages import Message, ModelReply, TextMessage, TextPart, ToolCall, ToolResult
from agents.llm.prices import find_rates_by_name
from agents.llm.tool_calls import parse_arguments
from agents.models import Model
from agents.runtime.journal import BudgetExceededError, GracefulStop
from agents.runtime.transcript import StoredMessage, Transcript
from agents.sandbox.hosted_functions import serialize_reply
from agents.sandbox.protocol import MessagePayload, ModelCallRequest, UsageRequest
from agents.tools.registry import RunFile, Tool
from runs.models import ZERO, Stage, Step
from runs.models.step_payloads import ModelStepInput
from runs.services.files import store_file
from runs.worker.context.run_context import RunContext
from runs.worker.executors.python.replay import CallMatcher
from runs.worker.executors.stage_resources import StageResources
from runs.worker.executors.stage_specs import StageSpec, create_connection
from runs.worker.journal.rows import StepRow
from runs.worker.steps.attachments import load_media
from runs.worker.steps.loop_journal import build_limit_stop
from runs.worker.steps.model_requests import ModelConnection, ModelRequester
from runsite.lib.database.async_calls import retry_database_call
from runsite.lib.errors import InvalidRequestError
from runsite.lib.formatting import format_count, format_usd
from runsite.sdk.errors import ModelFailed

MAX_IDLE_CHAINS = 8


@dataclass
class RequestChain:
    """Requests that each extend the previous one, so that each step stores only its new messages."""

    connection: ModelConnection
    stage_id: int
    requester: ModelRequester
    transcript: Transcript
    payloads: list[MessagePayload]  # The messages of the latest request, as the code sent them.
    options: ModelRequestOptions


class PlannedCall(NamedTuple):
    tool_name: str
    step_number: int  # Of the model step whose reply has the call.


class ModelCallHandler:
    """Replays or sends the model requests of one turn of user code.

    Every request delivers the notes of its own stage and of `agent_stage_id`. If that is None, no notes are delivered,
    which leaves them for the stage's loop.
    """

    def __init__(
        self,
        context: RunContext,
        spec: StageSpec,
        resources: StageResources,
        agent_stage_id: int | None,
        matcher: CallMatcher,
    ) -> None:
        self._context = context
        self._spec = spec
        self._resources = resources
        self._agent_stage_id = agent_stage_id
        self._matcher = matcher
        self._connections: dict[tuple[str | None, bool], ModelConnection] = {}
        self._idle_chains: list[RequestChain] = []
        self._replies_by_call_id: dict[str, ModelReply] = {}
        self._unclaimed_calls: list[PlannedCall] = []  # Tool calls in replies, which the code has not yet made.
        self._endpoint_steps: set[int] = set()
        self._request_count = 0
        self._in_flight_count = 0

    @property
    def has_external_calls(self) -> bool:
        """Whether the endpoint has returned a tool call that the code may be running outside the journal."""
        return any(call.step_number in self._endpoint_steps for call in self._unclaimed_calls)

    def claim_planned_call(self, tool_name: str) -> int:
        """Return the number of the latest model step with an unclaimed call of `tool_name`, or 0."""
        for call in reversed(self._unclaimed_calls):
            if call.tool_name == tool_name:
                self._unclaimed_calls.remove(call)
                return call.step_number
        return 0

    async def request_reply(
        self, stage: Stage, request: ModelCallRequest, tools: Mapping[str, Tool], on_text: Callable[[str], None]
    ) -> dict[str, Any]:
        """Return the reply in the host's format. Raises ModelFailed or GracefulStop."""
        self._request_count += 1
        content = request.model_dump(include={"instructions", "messages", "tools"})
        digest = hashlib.sha256(orjson.dumps(content)).hexdigest()[:16]
        is_sequential = request.by_endpoint and not self._in_flight_count
        position, step = self._matcher.match_model_call(None if request.unplaced else stage.pk, digest, is_sequential)
        if step is None or not self._is_reusable(step):
            extra_input: ModelStepInput = {"digest": digest}
            if is_sequential:
                extra_input["alone"] = True
            elif request.by_endpoint:
                extra_input["endpoint"] = True
            step = await self._send_request(stage, request, tools, on_text, position, extra_input)
        if step.status != Step.Status.COMPLETED:
            raise ModelFailed(step.model_error["gave_up"])
        reply = ModelReply.from_json(step.output, step.number)
        self._replies_by_call_id |= {call.id: reply for call in reply.calls}
        if request.by_endpoint:
            self._endpoint_steps.add(step.number)
        self._unclaimed_calls += [PlannedCall(call.name, step.number) for call in reply.calls]
        return {**serialize_reply(reply), "usage": [step.input_tokens or 0, step.output_tokens or 0]}

    def _is_reusable(self, step: StepRow) -> bool:
        """A failure that the code received is replayed too, unless it ended an earlier attempt."""
        if step.status == Step.Status.FAILED:
            return "gave_up" in step.model_error and not self._matcher.is_end_of_earlier_attempt(step)
        return step.status == Step.Status.COMPLETED

    async def _send_request(
        self,
        stage: Stage,
        request: ModelCallRequest,
        tools: Mapping[str, Tool],
        on_text: Callable[[str], None],
        position: int,
        extra_input: ModelStepInput,
    ) -> StepRow:
        """Return the committed step of the last try, whether it succeeded or failed."""
        recorder = self._context.recorder
        if self._request_count > self._spec.max_steps:
            raise build_limit_stop(self._spec.max_steps, "step")
        self._in_flight_count += 1
        try:
            chain = await self._take_chain(stage, request, tools)
            chain.requester.on_text = on_text
            reply = await chain.requester.request_reply(
                chain.transcript, chain.options, position, lambda: ZERO, extra_input
            )
            if reply.cut_short:
                cap = format_count(chain.options.max_output_tokens, "token")
                recorder.log_event(stage.pk, "warning", f"Step {reply.step} was cut off at its cap of {cap}.")
            self._idle_chains = [*self._idle_chains, chain][-MAX_IDLE_CHAINS:]
        except InvalidRequestError as error:
            raise ModelFailed(str(error)) from None
        except ModelRequestError:
            pass  # The step's output has the error.
        except BudgetExceededError as error:
            raise GracefulStop("halted", error.reason) from None
        finally:
            self._in_flight_count -= 1
        await recorder.flush()
        assert chain.requester.last_step
        return chain.requester.last_step

    async def _get_connection(self, model_name: str | None, allow_unknown: bool) -> ModelConnection:
        """With `allow_unknown`, an unknown name, such as a framework's default, selects the agent's own model."""
        spec = self._spec

        def load_model() -> tuple[Model, ModelConnection | None]:
            may_substitute = allow_unknown and model_name not in (None, catalog.DEMO_MODEL_NAME)
            is_unknown = may_substitute and not catalog.lookup_model(model_name or "")
            if spec.model and (model_name in (None, spec.config.model) or is_unknown):
                return spec.model, spec.connection
            model = catalog.get_agent_model(spec.config, model_name)
            return model, create_connection(model)

        key = (model_name, allow_unknown)
        if key not in self._connections:
            model, connection = await retry_database_call(load_model)
            self._connections[key] = self._resources.resolve_connection(model, connection)
        return self._connections[key]

    async def _take_chain(self, stage: Stage, request: ModelCallRequest, tools: Mapping[str, Tool]) -> RequestChain:
        """Return the idle chain that `request` extends, or a new one, with the request's messages in its transcript."""
        connection = await self._get_connection(request.model, request.by_endpoint)
        model = connection.model
        if missing := [name for name in request.offered if name not in tools]:
            raise InvalidRequestError(f"The agent has no tool named {missing[0]}.")
        payloads = request.messages
        instructions = request.instructions
        if not any(payload.role == "user" for payload in payloads):
            payloads = [MessagePayload(role="user", text=instructions, files=[], calls=[], answers=""), *payloads]
            instructions = ""
        options = ModelRequestOptions(
            min(request.max_tokens or model.max_output_tokens, model.max_output_tokens),
            instructions,
            [*(tool.model_dump() for tool in request.tools), *(tools[name].schema for name in request.offered)],
            settings=request.settings.model_dump(exclude_none=True, by_alias=True) or None,
        )
        for chain in self._idle_chains:
            has_same_setup = (chain.connection, chain.stage_id, chain.options) == (connection, stage.pk, options)
            known_count = len(chain.payloads)
            if has_same_setup and len(payloads) > known_count and payloads[:known_count] == chain.payloads:
                self._idle_chains.remove(chain)
                chain.transcript.add(*await self._convert_messages(payloads[known_count:], model))
                chain.payloads = payloads
                return chain
        transcript = _build_transcript(self._link_history(await self._convert_messages(payloads, model)))
        note_stage_ids = {stage.pk, self._agent_stage_id} if self._agent_stage_id else ()
        requester = ModelRequester(connection, stage, self._context, note_stage_ids)
        return RequestChain(connection, stage.pk, requester, transcript, payloads, options)

    def _link_history(self, messages: list[Message]) -> list[Message]:
        """Substitute the stored message for each one that code passed on from `session.history`."""
        stored: dict[tuple[str, str], list[StoredMessage]] = defaultdict(list)
        for earlier in reversed(self._spec.history):
            if isinstance(earlier, StoredMessage):
                stored[earlier.role, earlier.text].append(earlier)
        for index, message in enumerate(messages[:-1]):  # The last one is the new prompt, even if its text recurs.
            if isinstance(message, TextMessage) and not message.media and stored[message.role, message.text]:
                messages[index] = stored[message.role, message.text].pop()
        return messages

    async def _convert_messages(self, payloads: list[MessagePayload], model: Model) -> list[Message]:
        """Each reply is followed by the results of its calls, in the order of the calls."""
        results_by_call_id = {payload.answers: payload.text for payload in payloads if payload.role == "tool"}
        messages: list[Message] = []
        for payload in payloads:
            if payload.calls:
                reply = self._convert_reply(payload)
                messages.append(reply)
                for call in reply.calls:
                    messages.append(ToolResult(call, results_by_call_id.get(call.id, "No result."), True, 0))
            elif payload.role == "user":
                messages.append(await self._convert_user_message(payload, model))
            elif payload.role == "assistant" and payload.text:
                messages.append(TextMessage("assistant", payload.text))
        return messages

    def _convert_reply(self, payload: MessagePayload) -> ModelReply:
        """If the calls are those of a recorded reply, return that reply, which has its provider's signatures."""
        calls = [ToolCall(call.id, call.name, parse_arguments(call.arguments)) for call in payload.calls]
        recorded = self._replies_by_call_id.get(calls[0].id)
        sent_calls = [(call.id, call.arguments) for call in calls]
        if recorded is not None and [(call.id, call.arguments) for call in recorded.calls] == sent_calls:
            return recorded
        text_parts = [TextPart("text", payload.text)] if payload.text else []
        return ModelReply([*text_parts, *calls])

    async def _convert_user_message(self, payload: MessagePayload, model: Model) -> TextMessage:
        files = [await retry_database_call(_store_data_url, url) for url in payload.files]
        media = await load_media(files, self._context.files, model)
        text = payload.text
        if len(media) < len(files):
            text += f"\n\n[You cannot see {format_count(len(files) - len(media), 'attached file')}, and should say so.]"
        return TextMessage("user", text, media)

    async def record_usage(self, stage: Stage, request: UsageRequest) -> None:
        """Record a request that the code sent itself. It is already paid for, so a limit can only halt the run."""
        recorder = self._context.recorder
        rates = await retry_database_call(find_rates_by_name, request.model)
        step_input: ModelStepInput = {"reported": True, "messages": []}
        step = StepRow(stage.pk, Step.Kind.MODEL, request.model, step_input)
        step.input_tokens = request.input
        step.output_tokens = request.output
        step.cost_usd = rates.compute_cost(Usage(max(request.input, 1), request.output)) if rates else None
        recorder.settle_cost(step)
        summary = "Counted from the usage that the agent reported."
        recorder.close_step(step, Step.Status.COMPLETED, {"parts": []}, summary)
        await recorder.flush()
        self._request_count += 1
        if (recorder.remaining_budget or 0) < 0:
            limit = format_usd(self._context.run.limit_usd or ZERO)
            raise GracefulStop("halted", f"It went past its budget of {limit}.")


def _build_transcript(messages: list[Message]) -> Transcript:
    """The last user message is the transcript's goal, which shortening never drops."""
    user_messages = [
        (index, message)
        for index, message in enumerate(messages)
        if isinstance(message, TextMessage) and message.role == "user"
    ]
    goal_index, goal = user_messages[-1]
    transcript = Transcript(messages[:goal_index], goal)
    transcript.add(*messages[goal_index + 1 :])
    return transcript


def _store_data_url(url: str) -> RunFile:
    try:
        content = io.BytesIO(base64.b64decode(url.partition(",")[2]))
    except ValueError:
        raise InvalidRequestError("A file in the message is not valid base64.") from None
    return store_file("file", content, file_types.identify_file("file", content)[1])
