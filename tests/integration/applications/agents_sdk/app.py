"""A shop's assistant on the OpenAI Agents SDK. It streams, through the Responses API."""

from agents import Agent, Runner, function_tool, set_tracing_disabled

set_tracing_disabled(True)


@function_tool
def find_order(number: str) -> str:
    """Says where an order is."""
    return f"Order {number} has shipped."


@function_tool
def refund(number: str) -> str:
    """Pays an order back."""
    return f"Order {number} is refunded."


agent = Agent(
    name="shop",
    model="gpt-4o-mini",
    instructions="Look the order up. Never refund.",
    tools=[find_order, refund],
)


async def answer(question):
    result = Runner.run_streamed(agent, question)
    async for _ in result.stream_events():
        pass
    return result.final_output
