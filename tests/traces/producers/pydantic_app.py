"""The help desk on pydantic-ai, whose typed answer is a call of the tool `final_result`."""

import asyncio
from contextlib import suppress

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelHTTPError
from telemetry import QUESTIONS, SYSTEM, look_up, providers


class Reply(BaseModel):
    text: str


providers()
Agent.instrument_all()
agent = Agent("openai-chat:gpt-4o", instructions=SYSTEM, tools=[look_up], output_type=Reply)


async def main():
    for question in QUESTIONS:
        with suppress(ModelHTTPError):
            if "Stream" in question:
                async with agent.run_stream(question) as stream:
                    await stream.get_output()
            else:
                await agent.run(question)


asyncio.run(main())
