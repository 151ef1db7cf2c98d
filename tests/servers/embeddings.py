"""A stand-in for OpenAI's embeddings, over loopback HTTP. Texts that share words come out alike."""

import json
import re
import zlib

from tests.servers.loopback import LoopbackServer, Raw

_KEYS = {"model", "input", "dimensions", "encoding_format", "user"}


def word_counts(text, size=256):
    vector = [0] * size
    for word in re.findall(r"\w+", text.lower()):
        vector[zlib.crc32(word.encode()) % size] += 1
    return vector


def _error(status, message, code=None):
    return Raw(
        {"error": {"message": message, "type": "invalid_request_error", "code": code}}, status
    )


class EmbeddingServer(LoopbackServer):
    """`fault` is a function from the texts to a `Raw` response, or to None for the usual one."""

    def __init__(self, key=None):
        super().__init__()
        self.url = f"{self.origin}/v1"
        self.key = key
        self.fault = lambda texts: None
        self.requests = []

    def handle(self, incoming):
        if (incoming.method, incoming.path) != ("POST", "/v1/embeddings"):
            return _error(404, f"Unknown route {incoming.path}")
        if self.key and incoming.headers.get("authorization") != f"Bearer {self.key}":
            return _error(401, "Incorrect API key provided.", "invalid_api_key")
        body = json.loads(incoming.content)
        if unknown := body.keys() - _KEYS:
            return _error(400, f"Unknown parameter: '{min(unknown)}'.")
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        if not (body["model"] and texts and all(isinstance(text, str) and text for text in texts)):
            return _error(400, "'$.input' is invalid.")
        self.requests.append(texts)
        size, tokens = body.get("dimensions", 256), sum(len(text.split()) for text in texts)
        data = [
            {"object": "embedding", "index": index, "embedding": word_counts(text, size)}
            for index, text in enumerate(texts)
        ]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        usual = {"object": "list", "data": data, "model": body["model"], "usage": usage}
        return self.fault(texts) or Raw(usual)
