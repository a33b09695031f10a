"""A standard Google ADK agent. Only the last line and its import are specific to Runsite."""

from google.adk.agents import Agent
from google.adk.integrations.openai import OpenAILlm

from runsite.sdk import from_adk


def count_letters(word: str) -> int:
    """Count the letters in a word."""
    return len(word)


root_agent = Agent(
    name="counter",
    model=OpenAILlm(model="gpt-5-mini"),
    instruction="Count with your tool.",
    tools=[count_letters],
    output_key="last_answer",
)

chat = from_adk(root_agent)
