"""The wrapper for CrewAI."""

import threading
from typing import Any

from runsite.sdk.errors import ToolFailed
from runsite.sdk.message import Message
from runsite.sdk.session import Session
from runsite.sdk.wrappers.recording import FrameworkRecorder, disable_replay


def from_crewai(crew: Any) -> Any:
    """Wrap a `Crew`. Its tasks can interpolate `{message}`, `{history}` and the keys of the session's state."""
    from crewai import hooks

    @disable_replay
    def chat(message: Message, session: Session) -> str:
        recorder = FrameworkRecorder(session)
        crew_copy = crew.copy()

        def get_call_key(call: Any) -> tuple[int, str]:
            return threading.get_ident(), call.tool_name

        def begin_tool_call(call: Any) -> bool | None:
            try:
                return recorder.begin_call(get_call_key(call), call.tool_name, call.tool_input).result()
            except ToolFailed:
                return False  # CrewAI runs the call anyway if its hook raises.

        def end_tool_call(call: Any) -> None:
            # CrewAI reduces a tool's exception to this text.
            failed = str(call.tool_result).startswith("Error executing tool")
            error = RuntimeError(call.tool_result) if failed else None
            recorder.end_call(get_call_key(call), call.tool_result, error).result()

        history = "\n\n".join(f"{entry['role']}: {entry['content']}" for entry in session.history)
        models = {id(agent.llm): agent.llm for agent in crew_copy.agents}.values()
        initial_usages = [model.get_token_usage_summary() for model in models]
        hooks.register_before_tool_call_hook(begin_tool_call)
        hooks.register_after_tool_call_hook(end_tool_call)
        try:
            return crew_copy.kickoff({**session.state, "message": message.text, "history": history}).raw
        finally:
            hooks.unregister_before_tool_call_hook(begin_tool_call)
            hooks.unregister_after_tool_call_hook(end_tool_call)
            for model, usage_before in zip(models, initial_usages, strict=True):
                usage = model.get_token_usage_summary()
                input_tokens = usage.prompt_tokens - usage_before.prompt_tokens
                output_tokens = usage.completion_tokens - usage_before.completion_tokens
                recorder.record_usage(model.model, input_tokens, output_tokens)

    return chat
