"""The wrapper for Google's Agent Development Kit."""

import json
from asyncio import wrap_future
from typing import Any

from runsite.sdk.errors import Denied, ModelFailed
from runsite.sdk.message import Message
from runsite.sdk.pipe import to_json_value
from runsite.sdk.session import Session
from runsite.sdk.wrappers.recording import FrameworkRecorder, disable_replay

ACTIVE_AGENT_KEY = "adk_agent"  # After a transfer, the agent that handles the next turn.


def from_adk(agent: Any) -> Any:
    """Wrap a root agent. Its ADK session state is stored in `session.state`."""
    from google.adk.apps import App
    from google.adk.events import Event
    from google.adk.plugins import BasePlugin
    from google.adk.runners import InMemoryRunner
    from google.adk.tools.tool_confirmation import ToolConfirmation
    from google.genai.types import Content, Part

    class RecordingPlugin(BasePlugin):
        def __init__(self, session: Session) -> None:
            super().__init__("runsite")
            self._recorder = FrameworkRecorder(session)

        async def before_tool_callback(self, *, tool: Any, tool_args: Any, tool_context: Any) -> Any:
            confirm = await tool.check_require_confirmation(tool_args, tool_context)
            try:
                await wrap_future(
                    self._recorder.begin_call(tool_context.function_call_id, tool.name, tool_args, confirm=confirm)
                )
            except Denied as error:
                return {"error": str(error)}
            if confirm:
                tool_context.tool_confirmation = ToolConfirmation(confirmed=True)
            return None

        async def after_tool_callback(self, *, tool_context: Any, result: Any, **kwargs: Any) -> None:
            await wrap_future(self._recorder.end_call(tool_context.function_call_id, result))

        async def on_tool_error_callback(self, *, tool_context: Any, error: Exception, **kwargs: Any) -> None:
            await wrap_future(self._recorder.end_call(tool_context.function_call_id, error=error))

        async def after_model_callback(self, *, llm_response: Any, **kwargs: Any) -> None:
            usage = llm_response.usage_metadata
            if usage and not llm_response.partial:
                output_tokens = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
                self._recorder.record_usage(llm_response.model_version, usage.prompt_token_count, output_tokens)

    @disable_replay
    async def chat(message: Message, session: Session) -> str:
        runner = InMemoryRunner(app=App(name="runsite", root_agent=agent, plugins=[RecordingPlugin(session)]))
        active_agent = session.state.pop(ACTIVE_AGENT_KEY, agent.name)
        session_ids = {"user_id": session.user, "session_id": session.id}
        adk_session = await runner.session_service.create_session(
            app_name="runsite", state=session.state, **session_ids
        )
        for entry in session.history:
            author, role = ("user", "user") if entry["role"] == "user" else (active_agent, "model")
            event = Event(author=author, content=Content(role=role, parts=[Part(text=entry["content"])]))
            await runner.session_service.append_event(adk_session, event)
        media = (Part.from_bytes(data=file.read_bytes(), mime_type=file.media_type) for file in message.media)
        answer = ""
        new_message = Content(role="user", parts=[Part(text=message.text), *media])
        async for event in runner.run_async(new_message=new_message, **session_ids):
            if event.error_code and not event.content:
                raise ModelFailed(f"The agent's model failed: {event.error_code}.")
            if event.is_final_response() and event.content:
                active_agent = event.author
                answer = "".join(part.text or "" for part in event.content.parts or () if not part.thought) or answer
        adk_session = await runner.session_service.get_session(app_name="runsite", **session_ids)
        session.state = json.loads(json.dumps(adk_session.state, default=to_json_value))
        if active_agent != agent.name:
            session.state[ACTIVE_AGENT_KEY] = active_agent
        return answer

    return chat
