"""The wrapper for Pydantic AI."""

from asyncio import wrap_future
from collections.abc import AsyncIterator, Callable
from typing import Any

from runsite.sdk.errors import Denied
from runsite.sdk.message import Message
from runsite.sdk.session import Session
from runsite.sdk.wrappers.recording import FrameworkRecorder, disable_replay, to_text


def from_pydantic_ai(agent: Any, *, deps: Callable[[Session], Any] = lambda session: None) -> Any:
    """Wrap an `Agent`. `deps` returns the dependencies of each turn."""
    from pydantic_ai import ToolApproved, ToolDenied
    from pydantic_ai import messages as ai
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import ToolFailed

    class RecordingCapability(AbstractCapability):
        def __init__(self, session: Session) -> None:
            self._session = session
            self._recorder = FrameworkRecorder(session)

        async def wrap_tool_execute(self, ctx: Any, *, call: Any, args: Any, handler: Any, **kwargs: Any) -> Any:
            try:
                await wrap_future(self._recorder.begin_call(call.tool_call_id, call.tool_name, call.args_as_dict()))
            except Denied as error:
                raise ToolFailed(str(error)) from None
            try:
                result = await handler(args)
            except Exception as error:
                await wrap_future(self._recorder.end_call(call.tool_call_id, error=error))
                raise
            await wrap_future(self._recorder.end_call(call.tool_call_id, result))
            return result

        async def handle_deferred_tool_calls(self, ctx: Any, *, requests: Any) -> Any:
            decisions: dict[str, Any] = {}
            for call in requests.approvals:
                try:
                    approved = await self._session.approve(f"review_{call.tool_name}", **call.args_as_dict())
                    decisions[call.tool_call_id] = ToolApproved(override_args=approved)
                except Denied as error:
                    decisions[call.tool_call_id] = ToolDenied(str(error))
            return requests.build_results(approvals=decisions) if decisions else None

        async def after_model_request(self, ctx: Any, *, response: Any, **kwargs: Any) -> Any:
            self._recorder.record_usage(response.model_name, response.usage.input_tokens, response.usage.output_tokens)
            return response

    @disable_replay
    async def chat(message: Message, session: Session) -> AsyncIterator[str]:
        history = [
            ai.ModelRequest([ai.UserPromptPart(entry["content"])])
            if entry["role"] == "user"
            else ai.ModelResponse([ai.TextPart(entry["content"])])
            for entry in session.history
        ]
        if history:  # Given a history, the library leaves the system prompt out.
            history[0].parts = [*await agent.system_prompt_parts(deps=deps(session)), *history[0].parts]
        media = [ai.BinaryContent(file.read_bytes(), media_type=file.media_type) for file in message.media]
        prompt = [message.text, *media]
        options = {"message_history": history, "deps": deps(session), "capabilities": [RecordingCapability(session)]}
        async with agent.run_stream_events(prompt, **options) as events:
            async for event in events:
                if isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart):
                    draft_id = str(id(event))
                    session._turn.notify("text", "", text=event.part.content, draft=draft_id)
                elif isinstance(event, ai.PartDeltaEvent) and isinstance(event.delta, ai.TextPartDelta):
                    session._turn.notify("text", "", text=event.delta.content_delta, draft=draft_id)
                elif event.event_kind == "agent_run_result":
                    yield to_text(event.result.output)

    return chat
