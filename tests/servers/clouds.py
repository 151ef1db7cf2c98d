"""A stand-in for Claude on Bedrock and on Vertex, and for Google's token service.

It checks the credentials, the route and the body, and then answers as `ModelServer` does.
"""

import hashlib
import hmac
import json
import re
from dataclasses import replace
from urllib.parse import parse_qs, quote, unquote

from tests.servers.model import ModelServer, Raw

AWS_REGION = "eu-west-1"
AWS_KEY, AWS_SECRET = "AKIDLOOPBACK", "loopback/secret+0123456789"
TOKEN = "loopback-token-0123456789"

_BEDROCK = re.compile(r"/model/([^/]+)/invoke")
_VERTEX = re.compile(
    r"/v1/projects/[\w.:-]+/locations/[\w-]+/publishers/anthropic/models/([^/]+):rawPredict"
)
_SIGNED = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
)


class CloudServer(ModelServer):
    """`arrived` has the requests as they were sent. A token that it issues lasts `lifetime`
    seconds; with None, it issues none."""

    def __init__(self):
        super().__init__()
        self.arrived = []
        self.issued = []
        self.lifetime = 3600

    def handle(self, incoming):
        if incoming.path == "/token":
            return self._issue(parse_qs(incoming.content.decode()))
        self.arrived.append(incoming)
        token = incoming.headers.get("authorization", "").removeprefix("Bearer ")
        if route := _BEDROCK.fullmatch(incoming.path):
            if token != TOKEN and not _is_signed(incoming):
                said = "The request signature we calculated does not match the one you provided."
                return Raw({"message": said}, 403)
            return self._messages(incoming, route[1], "bedrock-2023-05-31", {"model", "stream"})
        if route := _VERTEX.fullmatch(incoming.path):
            if token not in (TOKEN, *self.issued):
                said = "Request had invalid authentication credentials."
                return Raw([{"error": {"code": 401, "message": said}}], 401)
            return self._messages(incoming, route[1], "vertex-2023-10-16", {"model"})
        return Raw("Not Found", 404)

    def _messages(self, incoming, model, older_version, refused_keys):
        body = json.loads(incoming.content)
        versions = {"2026-10-21": "2026-10-21", older_version: "2023-06-01"}
        version = versions.get(body.pop("anthropic_version", None))
        if extraneous := refused_keys & body.keys():
            return Raw({"message": f"extraneous key [{min(extraneous)}] is not permitted"}, 400)
        if not version:
            return Raw({"message": "anthropic_version: Field required"}, 400)
        content = json.dumps(body | {"model": unquote(model)}).encode()
        headers = incoming.headers | {"anthropic-version": version}
        return super().handle(
            replace(incoming, path="/v1/messages", headers=headers, content=content)
        )

    def _issue(self, form):
        if "assertion" not in form or self.lifetime is None:
            return Raw({"error": "invalid_grant", "error_description": "Bad Request"}, 400)
        self.issued.append(f"issued-token-{len(self.issued)}")
        return Raw({"access_token": self.issued[-1], "expires_in": self.lifetime})


def _canonical(incoming, names):
    headers = "".join(f"{name}:{incoming.headers.get(name)}\n" for name in names.split(";"))
    body = hashlib.sha256(incoming.content).hexdigest()
    return "\n".join([incoming.method, quote(incoming.path), incoming.query, headers, names, body])


def _is_signed(incoming):
    """Signature Version 4, worked out here and not by botocore."""
    signed = _SIGNED.fullmatch(incoming.headers.get("authorization", ""))
    if not signed:
        return False
    key, scope, names, signature = signed.groups()
    time = incoming.headers["x-amz-date"]
    needed = {"host", *(name for name in incoming.headers if name.startswith("x-amz-"))}
    if (key, scope) != (AWS_KEY, f"{time[:8]}/{AWS_REGION}/bedrock/aws4_request"):
        return False
    digest = hashlib.sha256(_canonical(incoming, names).encode()).hexdigest()
    secret = f"AWS4{AWS_SECRET}".encode()
    for step in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{digest}"):
        secret = hmac.digest(secret, step.encode(), "sha256")
    return signature == secret.hex() and needed <= set(names.split(";"))
