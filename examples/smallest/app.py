"""The smallest agent. In this directory, run: runsite up --agent app:chat"""

from runsite.sdk import Message, Session


def chat(message: Message, session: Session) -> str:
    session.state["count"] = session.state.get("count", 0) + 1
    return f"Message {session.state['count']} was: {message.text}"
