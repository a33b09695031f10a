"""A standard LangGraph agent. Only the last line and its import are specific to Runsite."""

from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from runsite.sdk import from_langgraph


@tool
def count_letters(word: str) -> int:
    """Count the letters in a word."""
    return len(word)


@tool
def send_postcard(text: str) -> str:
    """Send a postcard."""
    address = interrupt("Where should it go?")
    return f"Sent to {address}." if interrupt({"text": text, "to": address}) else "Not sent."


tools = [count_letters, send_postcard]
model = ChatOpenAI(model="gpt-5-mini").bind_tools(tools)


def think(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(tools))
graph = (
    builder.add_edge(START, "think")
    .add_conditional_edges("think", tools_condition)
    .add_edge("tools", "think")
    .compile()
)

chat = from_langgraph(graph)
