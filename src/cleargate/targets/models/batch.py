"""Reads a line of the results of OpenAI's or Anthropic's Batch API."""

import json
from typing import Any

from cleargate.model.answer import Answer
from cleargate.targets.http.response import excerpt
from cleargate.targets.models.anthropic import Anthropic
from cleargate.targets.models.base import reply_of
from cleargate.targets.models.dialect import Dialect
from cleargate.targets.models.openai import OpenAI
from cleargate.targets.models.protocol import Chat
from cleargate.targets.models.responses import Responses
from cleargate.traces.values import mapping


def batch_answer(line: dict[str, Any]) -> Answer:
    """As from a call: a refusal or a cut-off is a flaw, and a failed request is an error."""
    dialect: Dialect
    if "result" in line:
        dialect, body = Anthropic("", {"max_tokens": 1}), mapping(line["result"]).get("message")
    else:
        body = mapping(mapping(line.get("response")).get("body"))
        dialect = Responses("", {}) if "output" in body else OpenAI("", {})
    try:
        return reply_of(Chat([]), dialect.read(body), None, None).answer
    except ValueError:
        why = json.dumps(line.get("error") or line.get("result") or body, ensure_ascii=False)
        return Answer(error=f"the batch has no answer to it: {excerpt(why)}", asked=False)
