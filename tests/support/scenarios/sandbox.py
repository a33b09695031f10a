"""The code of a minimal Python agent."""

ECHO_AGENT_CODE = "def chat(message, session): return message.text"
