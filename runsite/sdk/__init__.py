"""The API for users' agents and tools. A host has only this package, so it uses only the standard library."""

from runsite.sdk.errors import AgentError, Denied, ModelFailed, ToolFailed
from runsite.sdk.message import Attachment, Message
from runsite.sdk.node import Node
from runsite.sdk.serving import serve
from runsite.sdk.session import Answer, Session
from runsite.sdk.tools import tool
from runsite.sdk.wrappers.adk import from_adk
from runsite.sdk.wrappers.crewai import from_crewai
from runsite.sdk.wrappers.http_backend import from_http
from runsite.sdk.wrappers.langgraph import from_langgraph
from runsite.sdk.wrappers.pydantic_ai import from_pydantic_ai

__all__ = [
    "AgentError",
    "Answer",
    "Attachment",
    "Denied",
    "Message",
    "ModelFailed",
    "Node",
    "Session",
    "ToolFailed",
    "from_adk",
    "from_crewai",
    "from_http",
    "from_langgraph",
    "from_pydantic_ai",
    "serve",
    "tool",
]
