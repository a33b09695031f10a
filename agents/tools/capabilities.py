"""What the engine needs to know about particular tools, so that it never tests a tool's name.

Capabilities are looked up by name, because a recorded step holds only the name of its tool. A user's tool that takes
the name of a built-in one is therefore treated like it.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Capabilities:
    """The defaults describe a tool about which nothing is known, such as a user's function."""

    reads_files: bool = False  # Its result depends on the run's files.
    fetches_url: bool = False  # It requests the URL in its `url` argument.
    returns_trusted_urls: bool = False  # Its result is a list of items whose `url` the run may fetch without approval.
    accepts_upload: bool = False  # Code may upload the `content` argument in chunks.
    is_data_source: bool = True  # False if it only waits or records, and so brings no outside data into the run.
    exchanges_notes: bool = False  # It only sends or receives notes between the run's agents.
    waits_for_notes: bool = False  # It returns when its stage receives a note.
    waits_for_reply: bool = False  # Its duration is the time that a user or another agent takes to reply.


DEFAULT_CAPABILITIES = Capabilities()

_capabilities_by_name: dict[str, Capabilities] = {}


def register_capabilities(tool_name: str, capabilities: Capabilities) -> None:
    _capabilities_by_name[tool_name] = capabilities


def get_capabilities(tool_name: str) -> Capabilities:
    return _capabilities_by_name.get(tool_name, DEFAULT_CAPABILITIES)


def list_tool_names(predicate: Callable[[Capabilities], bool]) -> list[str]:
    """Return the names of the tools whose declared capabilities satisfy `predicate`, for use in a query.

    Built-in tools register when Django starts, so do not call this at import time.
    """
    return [name for name, capabilities in _capabilities_by_name.items() if predicate(capabilities)]
