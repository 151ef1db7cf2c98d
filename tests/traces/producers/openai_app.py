"""A help desk on OpenAI's SDK, under the instrumentation that its argument names."""

import json
import sys
from contextlib import nullcontext, suppress

import openai
from telemetry import QUESTIONS, SYSTEM, TOOL, look_up, providers

instrumentation = sys.argv[1]
around_question = nullcontext
if instrumentation == "langfuse":
    from langfuse import get_client, observe
    from langfuse.openai import OpenAI
else:
    OpenAI = openai.OpenAI
    spans, logs = providers()
    if instrumentation == "official":
        from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
    elif instrumentation == "openllmetry":
        from opentelemetry.instrumentation.openai import OpenAIInstrumentor
    else:
        from openinference.instrumentation.openai import OpenAIInstrumentor
    OpenAIInstrumentor().instrument()
    if "with-parent" in sys.argv:

        def around_question():
            return spans.get_tracer("desk").start_as_current_span("POST /ask")


client = OpenAI(max_retries=0)


def answer(question):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    if "Stream" in question:
        chunks = client.chat.completions.create(
            model="gpt-4o", messages=messages, stream=True, stream_options={"include_usage": True}
        )
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=[TOOL])
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = look_up(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if instrumentation == "langfuse" and "with-parent" in sys.argv:
    answer = observe(answer)
for question in QUESTIONS:
    with suppress(openai.APIError), around_question():
        answer(question)
if instrumentation == "langfuse":
    get_client().flush()
