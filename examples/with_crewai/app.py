"""A standard CrewAI crew. Only the last line and its import are specific to Runsite."""

from crewai import Agent, Crew, Task
from crewai.tools import tool

from runsite.sdk import from_crewai


@tool
def count_letters(word: str) -> int:
    """Count the letters in a word."""
    return len(word)


counter = Agent(
    role="Counter", goal="Count with your tool.", backstory="Exact.", tools=[count_letters], llm="gpt-5-mini"
)
task = Task(description="{history}\n\nAnswer this: {message}", expected_output="One sentence.", agent=counter)

chat = from_crewai(Crew(agents=[counter], tasks=[task]))
