"""Makes one call through a vendor's SDK: python vendor_calls.py VENDOR ORIGIN MODEL."""

import sys

vendor, origin, model = sys.argv[1:]
asked = {"model": model, "messages": [{"role": "user", "content": "Où ?"}], "max_tokens": 50}

if vendor == "groq":
    from groq import Groq

    Groq(base_url=origin).chat.completions.create(**asked)
elif vendor == "openrouter":
    from openrouter import OpenRouter

    part = {"type": "text", "text": "Où ?", "cache_control": {"type": "ephemeral"}}
    asked["messages"][0]["content"] = [part]
    OpenRouter(server_url=f"{origin}/api/v1").chat.send(**asked)
elif vendor == "bedrock":
    from anthropic import AnthropicBedrock

    AnthropicBedrock(base_url=origin).messages.create(**asked)
