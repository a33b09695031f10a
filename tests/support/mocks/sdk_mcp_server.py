"""An MCP server on the official SDK. With a port it speaks streamable HTTP, and without one stdio."""

import os
import sys

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("notes")
notes = []


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def list_variables(names: list[str]) -> str:
    """Return the `names` that are set as environment variables."""
    return " ".join(name for name in names if name in os.environ) or "none"


@server.tool()
def add_note(text: str) -> str:
    """Store a note. The text "crash" terminates the process."""
    if text == "crash":
        os._exit(1)
    notes.append(text)
    return f"{len(notes)} kept"


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
