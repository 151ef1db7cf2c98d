"""A stand-in for S3, with one bucket, `evals`, and keys that may use only its prefix `team/`."""

import base64
import hashlib
import hmac
import re
import threading
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

from tests.servers.loopback import LoopbackServer, Raw

KEY, SECRET = "a-key-for-the-bucket", "a-secret-for-the-bucket"
PAGE = 3
_SIGNED = re.compile(r"AWS4-HMAC-SHA256 Credential=(.+?)/(.+), SignedHeaders=(.+), Signature=(.+)")


def error(status, code, message=""):
    return Raw(f"<Error><Code>{code}</Code><Message>{message}</Message></Error>", status)


class S3Server(LoopbackServer):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.objects = {}
        """By key, the content and the metadata headers."""
        self.requests = []
        self.conditional = True
        self.missing = error(404, "NoSuchKey")
        self.intercept = lambda incoming, serve: serve()
        """Gives the response. Replace it to fail before or after a request has had its effect."""
        self._lock = threading.Lock()

    def handle(self, incoming):
        self.requests.append(incoming)
        return self.intercept(incoming, lambda: self._serve_s3(incoming))

    def _serve_s3(self, incoming):
        if not _is_signed(incoming):
            return error(403, "SignatureDoesNotMatch")
        bucket, _, key = unquote(incoming.path[1:]).partition("/")
        query = dict(parse_qsl(incoming.query))
        if bucket != "evals":
            return error(404, "NoSuchBucket")
        if not (key or query.get("prefix", "")).startswith("team/"):
            return error(403, "AccessDenied")
        with self._lock:
            match incoming.method:
                case "GET" if not key:
                    return self._list(query)
                case "GET" if key in self.objects:
                    return Raw(self.objects[key][0], headers=self.objects[key][1])
                case "GET":
                    return self.missing
                case "PUT":
                    return self._put(key, incoming)
                case "DELETE":
                    self.objects.pop(key, None)
                    return Raw(status=204)
        raise AssertionError(f"unexpected {incoming.method}")

    def _put(self, key, incoming):
        headers = incoming.headers
        if any("checksum" in name for name in headers):  # as many servers other than Amazon's do
            return error(400, "InvalidArgument")
        if base64.b64decode(headers["content-md5"]) != hashlib.md5(incoming.content).digest():
            return error(400, "BadDigest")
        if self.conditional and headers.get("if-none-match") == "*" and key in self.objects:
            return error(412, "PreconditionFailed")
        metadata = {name: headers[name] for name in headers if name.startswith("x-amz-meta-")}
        self.objects[key] = incoming.content, metadata
        return Raw()

    def _list(self, query):
        assert (query["list-type"], query["encoding-type"]) == ("2", "url")
        prefix, after = query["prefix"], query.get("continuation-token", "")
        keys = sorted(key for key in self.objects if key.startswith(prefix) and key > after)
        if "delimiter" in query:
            keys = [key for key in keys if query["delimiter"] not in key.removeprefix(prefix)]
        page = keys[: min(PAGE, int(query.get("max-keys", 1000)))]
        body = "".join(f"<Contents><Key>{quote(key)}</Key></Contents>" for key in page)
        body += f"<EncodingType>url</EncodingType><KeyCount>{len(page)}</KeyCount>"
        body += f"<IsTruncated>{str(page != keys).lower()}</IsTruncated>"
        if page != keys:
            body += f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>"
        return Raw(f"<ListBucketResult>{body}</ListBucketResult>")


def _is_signed(incoming):
    """Whether the request has a right Signature Version 4."""
    headers = incoming.headers
    match = _SIGNED.fullmatch(headers.get("authorization", ""))
    if not match or match[1] != KEY:
        return False
    _, scope, names, signature = match.groups()
    request = [
        incoming.method,
        incoming.path,
        "&".join(sorted(incoming.query.split("&"))),
        "".join(f"{name}:{headers[name]}\n" for name in names.split(";")),
        names,
        headers["x-amz-content-sha256"],
    ]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    signed = f"AWS4{SECRET}".encode()
    for part in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}",
    ):
        signed = hmac.digest(signed, part.encode(), "sha256")
    return signed.hex() == signature
