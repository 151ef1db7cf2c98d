"""The help desk on LiteLLM, which prints each call's standard logging payload."""

import asyncio
import json
import sys
from contextlib import suppress
from pathlib import Path

import litellm
import openai
from litellm.integrations.custom_logger import CustomLogger
from telemetry import QUESTIONS, SYSTEM, TOOL, look_up


class ToFile(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        with Path(sys.argv[1]).open("a") as file:
            print(json.dumps(kwargs["standard_logging_object"], default=str), file=file)

    async_log_failure_event = async_log_success_event


litellm.callbacks = [ToFile()]
litellm.cache = litellm.Cache()


async def answer(question):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    if "Stream" in question:
        async for _ in await litellm.acompletion("openai/gpt-4o", messages, stream=True):
            pass
        return
    while True:
        reply = await litellm.acompletion("openai/gpt-4o", list(messages), tools=[TOOL])
        message = reply.choices[0].message
        if not message.tool_calls:
            return
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = look_up(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def main():
    for question in (*QUESTIONS, QUESTIONS[0]):  # the last comes from the cache
        with suppress(openai.APIError):
            await answer(question)
        await asyncio.sleep(0.5)  # it logs in the background


asyncio.run(main())
