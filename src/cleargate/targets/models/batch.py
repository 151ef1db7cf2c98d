"""Reads a line of the results of OpenAI's or Anthropic's Batch API."""

import json
from typing import Any

from cleargate.model.answer import Answer
from cleargate.targets.http.response import excerpt
from cleargate.targets.models.anthropic import Anthropic
from cleargate.targets.models.base import reply_of, with_prefill
from cleargate.targets.models.dialect import Dialect
from cleargate.targets.models.openai import OpenAI
from cleargate.targets.models.protocol import Chat
from cleargate.targets.models.responses import Responses
from cleargate.traces.values import mapping


def batch_answer(line: dict[str, Any], asked: Chat) -> Answer:
    """Returns the answer as a call would: joined to a prefill, with a refusal or a cut-off as its
    flaw, and a failed request as its error."""
    dialect: Dialect
    if "result" in line:
        dialect = Anthropic("", {"max_tokens": 1})
        body = mapping(line["result"]).get("message")
    else:
        body = mapping(mapping(line.get("response")).get("body"))
        dialect = Responses("", {}) if "output" in body else OpenAI("", {})
    try:
        completion = with_prefill(dialect, asked, dialect.read(body))
    except ValueError:
        why = json.dumps(line.get("error") or line.get("result") or body, ensure_ascii=False)
        return Answer(error=f"the batch has no answer to it: {excerpt(why)}", asked=False)
    return reply_of(Chat([]), completion, None, None).answer
