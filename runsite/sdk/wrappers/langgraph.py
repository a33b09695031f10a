"""The wrapper for LangGraph."""

import json
from collections.abc import AsyncIterator, Callable
from typing import Any

from runsite.sdk.errors import AgentError, Denied
from runsite.sdk.message import Message
from runsite.sdk.session import Session
from runsite.sdk.wrappers.recording import FrameworkRecorder, disable_replay, to_text


def from_langgraph(
    graph: Any, *, inputs: Callable[[Message, Session], Any] | None = None, output: Callable[[Any], str] | None = None
) -> Any:
    """Wrap a compiled graph.

    If its state has no `messages`, `inputs` must build the graph's input and `output` the answer from the final state.
    Nodes become stages, and interrupts become approvals or questions.
    """
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    @disable_replay
    async def chat(message: Message, session: Session) -> AsyncIterator[str]:
        messages = [*session.history, {"role": "user", "content": message.content}]
        persisted_state = session.state if graph.checkpointer else {}
        graph_input = inputs(message, session) if inputs else {**persisted_state, "messages": messages}
        # Runsite keeps the conversation, with its branches. A checkpoint lasts for one turn, to resume interrupts.
        turn_graph = graph.copy({"checkpointer": InMemorySaver()})
        config = {"configurable": {"thread_id": str(session.run_id)}, "callbacks": [_create_callback_handler(session)]}
        while True:
            async for mode, chunk in turn_graph.astream(graph_input, config, stream_mode=["messages", "custom"]):
                if mode == "custom":
                    session.log(to_text(chunk))
                elif chunk[0].type in ("AIMessageChunk", "ai") and not output:
                    session._turn.notify("text", "", text=str(chunk[0].text), draft=chunk[0].id or "")
            state = await turn_graph.aget_state(config)
            if state.interrupts:
                responses = {
                    interrupt.id: await _resolve_interrupt(interrupt.value, session) for interrupt in state.interrupts
                }
                graph_input = Command(resume=responses)
            elif state.next:  # A breakpoint.
                await session.approve("continue_to", nodes=list(state.next))
                graph_input = None
            else:
                break
        if not output and not state.values.get("messages"):
            raise AgentError("The graph's state has no `messages`. Tell from_langgraph its `inputs` and `output`.")
        if graph.checkpointer and not inputs:  # A graph with a checkpointer expects its other fields to persist.
            session.state = json.loads(
                to_text({key: value for key, value in state.values.items() if key != "messages"})
            )
        yield output(state.values) if output else _extract_text(state.values["messages"][-1])

    return chat


def _extract_text(message: Any) -> str:
    from langchain_core.messages import convert_to_messages

    return str(convert_to_messages([message])[0].text)


async def _resolve_interrupt(value: Any, session: Session) -> Any:
    """Return the value to resume the graph with.

    Text is a question, LangChain's review requests get decisions, and anything else is an approval.
    """
    if isinstance(value, dict) and "action_requests" in value:
        pairs = zip(value["action_requests"], value["review_configs"], strict=True)
        return {"decisions": [await _request_decision(request, review, session) for request, review in pairs]}
    if isinstance(value, str):
        return await session.ask(value) or ""
    if isinstance(value, dict) and "question" in value:
        lines = (to_text(item) if key == "question" else f"{key}: {to_text(item)}" for key, item in value.items())
        return await session.ask("\n".join(lines)) or ""
    details = json.loads(to_text(value if isinstance(value, dict) else {"value": value}))
    try:
        approved = await session.approve("interrupt", **details)
    except Denied:
        return False
    if approved == details:
        return True
    return approved if isinstance(value, dict) else approved.get("value")


async def _request_decision(request: Any, review: Any, session: Session) -> Any:
    try:
        editable = "edit" in review["allowed_decisions"]
        approved = await session._request_approval(f"review_{request['name']}", request["args"], editable=editable)
    except Denied as error:
        return {"type": "reject", "message": str(error)}
    edit = {"type": "edit", "edited_action": {"name": request["name"], "args": approved}}
    return {"type": "approve"} if approved == request["args"] else edit


def _create_callback_handler(session: Session) -> Any:
    """Not async: around a sync tool, LangChain swallows an async handler's exception, and a denied call would run."""
    from langchain_core.callbacks import BaseCallbackHandler
    from langgraph.errors import GraphBubbleUp
    from langgraph.prebuilt.tool_node import ToolInvocationError

    recorder = FrameworkRecorder(session)
    stage_paths: dict[Any, str] = {}  # By LangChain run id.
    node_run_ids: set[Any] = set()

    class ToolDeniedError(ToolInvocationError, Denied):
        """The one kind of error that a ToolNode passes on to the model by default."""

        def __init__(self, message: str) -> None:
            Exception.__init__(self, message)
            self.message = message

    class RecordingHandler(BaseCallbackHandler):
        raise_error = True

        def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: Any, **kwargs: Any) -> None:
            stage_paths[run_id] = stage_paths.get(kwargs.get("parent_run_id"), "")
            is_node = any(tag.startswith("graph:step:") for tag in kwargs.get("tags") or ())
            if is_node and not kwargs["name"].startswith("__"):
                node_run_ids.add(run_id)
                stage_paths[run_id] = session._open_stage(kwargs["name"], stage_paths[run_id])

        def on_chain_end(self, outputs: Any, *, run_id: Any, **kwargs: Any) -> None:
            if run_id in node_run_ids:
                session._close_stage(stage_paths[run_id], failed=False)

        def on_chain_error(self, error: BaseException, *, run_id: Any, **kwargs: Any) -> None:
            if run_id in node_run_ids:
                session._close_stage(stage_paths[run_id], failed=not isinstance(error, GraphBubbleUp))

        def on_tool_start(self, serialized: Any, input_str: str, *, run_id: Any, **kwargs: Any) -> None:
            stage_paths[run_id] = stage_paths.get(kwargs.get("parent_run_id"), "")
            arguments = input_str if kwargs.get("inputs") is None else kwargs["inputs"]
            try:
                recorder.begin_call(run_id, serialized["name"], arguments, stage_paths[run_id]).result()
            except Denied as error:
                raise ToolDeniedError(str(error)) from None

        def on_tool_end(self, output: Any, *, run_id: Any, **kwargs: Any) -> None:
            recorder.end_call(run_id, getattr(output, "content", output)).result()

        def on_tool_error(self, error: BaseException, *, run_id: Any, **kwargs: Any) -> None:
            paused = isinstance(error, GraphBubbleUp)
            recorder.end_call(run_id, "Paused, to be called again.", None if paused else error).result()

        def on_llm_end(self, response: Any, **kwargs: Any) -> None:
            reply = getattr(response.generations[0][0], "message", None)
            if reply and reply.usage_metadata:
                tokens = (reply.usage_metadata[f"{side}_tokens"] for side in ("input", "output"))
                recorder.record_usage(reply.response_metadata.get("model_name"), *tokens)

    return RecordingHandler()
