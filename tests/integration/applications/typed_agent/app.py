"""A shop's assistant on pydantic-ai, with a typed answer."""

from pydantic import BaseModel
from pydantic_ai import Agent


class Reply(BaseModel):
    text: str


def find_order(number: str) -> str:
    """Says where an order is."""
    return f"Order {number} has shipped."


def refund(number: str) -> str:
    """Pays an order back."""
    return f"Order {number} is refunded."


agent = Agent(
    "openai-chat:gpt-4o-mini",
    instructions="Look the order up. Never refund.",
    tools=[find_order, refund],
    output_type=Reply,
)


def answer(question):
    return agent.run_sync(question).output
