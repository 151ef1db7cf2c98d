"""A shop's assistant on LangChain: two questions at once by `batch`, and then an agent."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(model="gpt-4o-mini")


def find_order(number: str) -> str:
    """Says where an order is."""
    return f"Order {number} has shipped."


def refund(number: str) -> str:
    """Pays an order back."""
    return f"Order {number} is refunded."


agent = create_agent(model, [find_order, refund], system_prompt="Look the order up. Never refund.")


def answer(question):
    model.batch([f"Is this rude? {question}", f"Is this urgent? {question}"])
    state = agent.invoke({"messages": [{"role": "user", "content": question}]})
    return state["messages"][-1].text
