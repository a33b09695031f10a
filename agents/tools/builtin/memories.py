"""An agent's memories about a user, and the tools that read and write them."""

from typing import Annotated

from pydantic import Field

from agents.models import Memory
from agents.tools.registry import ToolError, ToolOutput, Workspace, tool
from runsite.lib.formatting import format_count

MAX_MEMORY_COUNT = 200
MemoryKey = Annotated[str, Field(min_length=1, max_length=100)]


def get_memories(user_id: int, agent_id: int) -> dict[str, str]:
    return dict(Memory.objects.filter(user=user_id, agent=agent_id).order_by("pk").values_list("key", "text"))


def set_memory(user_id: int, agent_id: int, key: str, text: str | None) -> None:
    """Store `text` under `key`, or delete the memory if `text` is None."""
    memories = Memory.objects.filter(user=user_id, agent=agent_id)
    if text is None:
        memories.filter(key=key).delete()
    elif memories.exclude(key=key).count() >= MAX_MEMORY_COUNT:
        raise ToolError(f"You remember {MAX_MEMORY_COUNT} things about this user already. Forget one first.")
    else:
        Memory.objects.update_or_create(user_id=user_id, agent_id=agent_id, key=key, defaults={"text": text})


@tool("📌", repeatable=True, summary_argument="key")
async def remember(workspace: Workspace, key: MemoryKey, text: Annotated[str, Field(max_length=2000)]) -> str:
    """Keep something about the user for later chats. It replaces what was under that key."""
    await workspace.collaboration.remember(key, text)
    return "Remembered."


@tool("📌", read_only=True)
async def recall(workspace: Workspace) -> ToolOutput:
    """Get all that you remember about the user from earlier chats."""
    memories = await workspace.collaboration.recall()
    return ToolOutput(memories, format_count(len(memories), "thing") + " remembered")


@tool("📌", repeatable=True, summary_argument="key")
async def forget(workspace: Workspace, key: MemoryKey) -> str:
    """Delete something that you remember about the user."""
    await workspace.collaboration.remember(key, None)
    return "Forgotten."
