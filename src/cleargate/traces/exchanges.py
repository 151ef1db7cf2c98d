"""A request to a model and its response, as they went over the wire."""

import re

from cleargate.model.trace import ModelCall, Tokens
from cleargate.traces.events import whole_response
from cleargate.traces.messages import reply_in, sent_messages, tokens_in
from cleargate.traces.values import as_text, first, mapping, parsed, word

_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/([^/:]+)")
_EMBEDS = re.compile(r"(/embed|/embeddings|:embedContent)/?$")
_LONGEST_ERROR = 300


def call_over_http(url: str, request: bytes, status: int, body: bytes) -> ModelCall:
    """Returns the call, without its cost. A response that was streamed is put together."""
    sent = mapping(parsed(request.decode(errors="replace")))
    text = body.decode(errors="replace")
    response = whole_response(text)
    in_path = _MODEL_IN_PATH.search(url)
    model = word(first(response, "model", "modelVersion")) or word(sent.get("model"))
    model = model or (in_path[1] if in_path else None)
    is_embedding = bool(_EMBEDS.search(url))
    messages = () if is_embedding else sent_messages(sent)
    if status >= 400 or response.get("error"):
        why = mapping(response.get("error")).get("message") or response.get("error") or text
        error = f"HTTP {status}: {as_text(why)}"[:_LONGEST_ERROR]
        return ModelCall(model, messages, error=error, is_embedding=is_embedding)
    tokens = tokens_in(first(response, "usage", "usageMetadata") or response)
    if is_embedding:
        return ModelCall(model, tokens=Tokens(tokens.input, 0), is_embedding=True)
    return ModelCall(model, messages, reply_in(response), tokens)
