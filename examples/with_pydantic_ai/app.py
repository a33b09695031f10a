"""A standard Pydantic AI agent. Only the last line and its import are specific to Runsite."""

from pydantic_ai import Agent

from runsite.sdk import from_pydantic_ai

agent = Agent("openai:gpt-5-mini", system_prompt="Count with your tool.")


@agent.tool_plain
def count_letters(word: str) -> int:
    """Count the letters in a word."""
    return len(word)


chat = from_pydantic_ai(agent)
