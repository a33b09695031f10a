"""Tools that communicate with users and other agents. A config does not list them: `select_tools` adds them."""

from typing import Annotated

from pydantic import Field

from agents.tools.capabilities import Capabilities
from agents.tools.registry import ToolOutput, Workspace, tool

EVENT_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,99}$"
MAX_WAIT_SECONDS = 100 * 365 * 86400

MessageText = Annotated[str, Field(min_length=1, max_length=20_000)]
WaitSeconds = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)]


async def _ask_person_from_code(workspace: Workspace, question: str) -> ToolOutput:
    """Return the bare answer or None, where a model gets a sentence."""
    reply = await workspace.collaboration.ask_person(question)
    if not reply:
        return ToolOutput(None, "Nobody answered.")
    username, answer = reply
    return ToolOutput(answer, f"{username} answered: {answer}")


@tool(
    "🙋",
    waits=True,
    summary_argument="question",
    capabilities=Capabilities(waits_for_reply=True),
    sdk_function=_ask_person_from_code,
)
async def ask_person(workspace: Workspace, question: MessageText) -> str:
    """Ask the user a question and wait. Use it only when the goal is unclear and no tool can settle it."""
    reply = await workspace.collaboration.ask_person(question)
    if not reply:
        return "Nobody answered in time. Use your own judgment, and say what you assumed."
    username, answer = reply
    return f"{username} answered: {answer}"


@tool("🤝", waits=True, capabilities=Capabilities(waits_for_reply=True, is_data_source=False))
async def delegate(workspace: Workspace, agent: str, task: MessageText, wait: bool = True) -> str:
    """Hand a task to another agent, and get its report. It sees only the task and the run's files.

    Delegations in one reply run in parallel. With wait false you get its name at once, and its report later.
    """
    return await workspace.collaboration.delegate(agent, task, wait)


@tool("✉️", waits=True, capabilities=Capabilities(exchanges_notes=True, is_data_source=False))
async def send_message(workspace: Workspace, to: str, text: MessageText) -> str:
    """Send a message to another agent of this run, by name. It reads it after its next tool result."""
    await workspace.collaboration.send_message(to, text)
    return f"Sent to {to}."


@tool("⏳", waits=True, capabilities=Capabilities(exchanges_notes=True, waits_for_notes=True, is_data_source=False))
async def check_in(workspace: Workspace) -> str:
    """Wait until there is a message or a report for you."""
    has_notes = await workspace.collaboration.check_in()
    return "There is news, which follows." if has_notes else "Nothing is on its way to you."


@tool("📨", waits=True, summary_argument="name")
async def wait_for_event(
    workspace: Workspace,
    name: Annotated[str, Field(pattern=EVENT_NAME_PATTERN)],
    seconds: WaitSeconds = MAX_WAIT_SECONDS,
) -> object:
    """Wait until the named event is sent to the run, and get what comes with it."""
    return await workspace.collaboration.wait_for(name, seconds)


@tool("⏲️", waits=True, capabilities=Capabilities(is_data_source=False))
async def sleep(workspace: Workspace, seconds: WaitSeconds) -> None:
    """Wait for a time."""
    await workspace.collaboration.wait_for(None, seconds)
