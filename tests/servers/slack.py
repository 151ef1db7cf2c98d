"""A stand-in for Slack's webhooks, chat.postMessage and file uploads, which enforces its limits.

    with SlackServer() as slack:
        ...  # SLACK_WEBHOOK_URL is slack.webhook_url; or set all of slack.bot_settings

`posts` holds the accepted payloads, `files` the shared files, and `refused` the causes of
refusals. Responses put in `faults`, such as Raw("", 503), answer the next requests; None skips one.
"""

import html
import json
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl

from tests.servers.loopback import LoopbackServer, Raw

TOKEN = "xoxb-loopback-token"
CHANNEL = "#releases"
CHANNEL_ID = "C0123456789"
HOOK = "/services/T0000/B0000/loopbackhooksecret"


@dataclass
class Upload:
    name: str
    length: int
    content: bytes | None = None
    thread_ts: str | None = None


class Refused(Exception):
    pass


def texts(post):
    """Every text in a payload, in order."""
    found = [post.get("text", "")]
    for block in post.get("blocks") or ():
        parts = [block.get("text"), *block.get("fields", ()), *block.get("elements", ())]
        found += [part["text"] for part in parts if part]
    return found


class SlackServer(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.webhook_url = self.origin + HOOK
        self.api_url = f"{self.origin}/api/"
        self.token = TOKEN
        self.bot_settings = {
            "SLACK_BOT_TOKEN": TOKEN,
            "SLACK_CHANNEL": CHANNEL,
            "SLACK_API_URL": self.api_url,
        }
        self.posts = []
        self.files = []
        self.refused = []
        self.faults = []
        self.requests = []
        self._uploads = {}

    @property
    def text(self):
        """All that was posted."""
        return "\n".join(text for post in self.posts for text in texts(post))

    @property
    def headers(self):
        return [post["text"].splitlines()[0] for post in self.posts]

    @property
    def commands(self):
        """Those that the last post offers to paste, as a reader sees them."""
        return self.commands_in(self.posts[-1])

    @staticmethod
    def commands_in(post):
        blocks = re.findall("```(.*?)```", "\n".join(texts(post)))
        return [html.unescape(block) for block in blocks]

    @property
    def pings(self):
        return re.findall(r"<[!@][^>]*>", self.text)

    def handle(self, incoming):
        self.requests.append(incoming)
        if self.faults and (fault := self.faults.pop(0)):
            return fault
        if incoming.path.startswith("/upload/"):
            self._uploads[incoming.path.removeprefix("/upload/")].content = incoming.content
            return Raw(f"OK - {len(incoming.content)}")
        api = incoming.path.startswith("/api/")
        try:
            return Raw({"ok": True} | self._api(incoming) if api else self._webhook(incoming))
        except Refused as refusal:
            code = str(refusal)
            self.refused.append(code)
            if api:
                return Raw({"ok": False, "error": code})
            return Raw(code, 404 if code == "no_service" else 400)

    def _webhook(self, incoming):
        _need(incoming.path == HOOK, "no_service")
        post = json.loads(incoming.content)
        _check(post)
        self.posts.append(post)
        return "ok"

    def _api(self, incoming):
        _need(incoming.headers.get("authorization") == f"Bearer {self.token}", "invalid_auth")
        if "json" in incoming.headers.get("content-type", ""):
            given = json.loads(incoming.content)
        else:
            given = dict(parse_qsl(f"{incoming.query}&{incoming.content.decode()}"))
        threads = (None, *(post.get("ts") for post in self.posts))
        _need(given.get("thread_ts") in threads, "thread_not_found")
        match incoming.path.removeprefix("/api/"):
            case "chat.postMessage":
                _need(given.get("channel") in (CHANNEL, CHANNEL_ID), "channel_not_found")
                _check(given)
                self.posts.append(given | {"ts": f"1700000000.{len(self.posts):06}"})
                return {"channel": CHANNEL_ID, "ts": self.posts[-1]["ts"]}
            case "files.getUploadURLExternal":
                _need(given.get("filename") and int(given.get("length", 0)), "invalid_arguments")
                file_id = f"F{len(self._uploads):08}"
                self._uploads[file_id] = Upload(given["filename"], int(given["length"]))
                return {"file_id": file_id, "upload_url": f"{self.origin}/upload/{file_id}"}
            case "files.completeUploadExternal":
                _need(given.get("channel_id") == CHANNEL_ID, "invalid_arguments")
                files = json.loads(given["files"])
                for upload in (self._uploads[file["id"]] for file in files):
                    _need(len(upload.content or b"") == upload.length, "file_not_found")
                    upload.thread_ts = given.get("thread_ts")
                    self.files.append(upload)
                return {"files": files}
        raise Refused("unknown_method")


def _need(condition, code="invalid_blocks"):
    if not condition:
        raise Refused(code)


def _length(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _check(post):
    blocks = post.get("blocks") or []
    _need(post.get("text") or blocks, "no_text")
    _need(_length(post.get("text", "")) < 4000, "msg_too_long")
    _need(len(blocks) <= 50)
    for block in blocks:
        kind, fields = block.get("type"), block.get("fields", ())
        _need(kind in ("header", "section", "context", "divider"))
        if kind == "header":
            _text(block.get("text"), 150, ("plain_text",))
        if kind == "section":
            _need(("text" in block or fields) and len(fields) <= 10)
            if "text" in block:
                _text(block["text"], 3000)
            for field in fields:
                _text(field, 2000)
        if kind == "context":
            _need(1 <= len(block.get("elements", ())) <= 10)
            for field in block["elements"]:
                _text(field, 3000)
    _need(sum(map(_length, texts(post))) <= 13_000, "msg_blocks_too_long")


def _text(text, most, kinds=("plain_text", "mrkdwn")):
    _need(isinstance(text, dict) and text.get("type") in kinds)
    _need(1 <= _length(text.get("text", "")) <= most)
    option = "emoji" if text["type"] == "plain_text" else "verbatim"
    _need(set(text) <= {"type", "text", option})
