"""A help desk in five patterns. In this directory, run: runsite up --agent app:chat --max-steps 12"""

import asyncio
import re

from runsite.sdk import Denied, Message, Session, tool

SAMPLE_ARTICLES = {
    "manuals": {"kettle": "Descale the kettle with vinegar once a month.", "toaster": "Empty the crumb tray weekly."},
    "policies": {"warranty": "The warranty lasts two years.", "return": "Returns are free for 30 days."},
}
SAMPLE_ORDERS = {"A-1": 42.0, "A-2": 29.5}
MAX_DRAFTS = 2


@tool(read_only=True, emoji="🔎")
def search(shelf: str, question: str) -> list[str]:
    """Find articles on one shelf."""
    return [text for word, text in SAMPLE_ARTICLES[shelf].items() if word in question.lower()]


@tool(read_only=True, emoji="📦")
def order_total(order: str) -> float | None:
    """What an order cost."""
    return SAMPLE_ORDERS.get(order)


@tool(confirm=True, emoji="💸")
def refund(order: str, dollars: float) -> str:
    """Pay money back."""
    return f"I have refunded ${dollars:.2f} for order {order}."


@tool(emoji="🎫")
def open_ticket(question: str) -> str:
    """Hand a question to a person."""
    return "I could not find a good answer, so I have opened a ticket for a colleague."


async def choose_route(question: str, session: Session) -> str:
    """1. A router: the model picks one of a few paths."""
    with session.stage("route"):
        choice = await session.model(f"Reply with one word, refund or question. What is this about?\n\n{question}")
        session.state["topic"] = "refund" if "refund" in choice.lower() else "question"
    return session.state["topic"]


async def research(question: str, session: Session) -> list[str]:
    """2. Fan-out and join: each parallel branch has a stage of its own."""

    async def search_shelf(shelf: str) -> list[str]:
        with session.stage(shelf):
            return await session.call(search, shelf=shelf, question=question)

    with session.stage("research"):
        return [fact for articles in await asyncio.gather(*map(search_shelf, SAMPLE_ARTICLES)) for fact in articles]


async def handle_refund(question: str, session: Session) -> str:
    """3. A chain with an approval. The run is parked while it waits, and then replays to this point."""
    with session.stage("refund"):
        order_match = re.search(r"[A-Z]-\d+", question)
        order = order_match[0] if order_match else (await session.ask("Which order is it?") or "").strip()
        dollars = await session.call(order_total, order=order)
        if dollars is None:
            return "I cannot find that order."
        try:
            return await session.call(refund, order=order, dollars=dollars)
        except Denied:
            return "I am sorry: the refund was not approved."


async def write_answer(question: str, facts: list[str], session: Session) -> str:
    """4. A bounded loop, with a fallback after `MAX_DRAFTS` attempts."""
    for _ in range(MAX_DRAFTS):
        with session.stage("draft"):
            draft = await session.model(f"Answer from these facts alone: {facts}\n\n{question}")
            verdict = await session.model(f"Reply yes or no. Do the facts {facts} support this?\n\n{draft}")
        if verdict.strip().lower().startswith("yes"):
            return draft
        session.log("The draft was not supported by the facts.")
    with session.stage("fallback"):
        return await session.call(open_ticket, question=question)


async def chat(message: Message, session: Session) -> str:
    """5. The patterns combined."""
    if await choose_route(message.text, session) == "refund":
        return await handle_refund(message.text, session)
    return await write_answer(message.text, await research(message.text, session), session)
