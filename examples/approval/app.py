"""Tools for the built-in loop.

In this directory, run: runsite up --tools app:registry --system "You handle refunds."
"""

from runsite.sdk import AgentError, tool

SAMPLE_ORDERS = {"A-1": {"item": "Kettle", "dollars": 42.0}, "A-2": {"item": "Toaster", "dollars": 29.5}}


@tool(read_only=True, emoji="📦")
def find_order(order: str) -> dict[str, object]:
    """Look up what an order held, and what it cost.

    Args:
        order: Its number, such as A-1.
    """
    if order not in SAMPLE_ORDERS:
        raise AgentError(f"There is no order {order}.")
    return SAMPLE_ORDERS[order]


@tool(confirm=True, emoji="💸")
def refund(order: str, dollars: float) -> str:
    """Pay money back for an order."""
    return f"Refunded ${dollars:.2f} for {order}."


registry = [find_order, refund]
