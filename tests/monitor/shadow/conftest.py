import json
from pathlib import Path

import pytest

from tests.workshop import fixture

DRIFT = {
    "id": "id",
    "time": "at",
    "inputs": {"text": "request.text"},
    "segments": ["plan"],
    "personal": ["name"],
}


class Shadowing:
    """The suite `shop`, and a log whose inputs are "Ada Quill asks 0", "Ada Quill asks 1"…"""

    def __init__(self, shop, cli):
        self._shop, self.cli = shop, cli

    def write(self, rows=40, fixtures=None, path=lambda row: "fast", **keys):
        self.folder = self._shop(fixtures or [fixture("A")], **{"drift": DRIFT, **keys})
        lines = (
            {
                "id": f"e{number}",
                "at": "2026-05-12T10:00:00Z",
                "request": {"text": f"Ada Quill asks {number}"},
                "plan": "free" if number % 2 else "paid",
                "name": "Ada Quill",
                "path": path(number),
                "confidence": 0.9,
            }
            for number in range(rows)
        )
        Path("log.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return self

    @property
    def source(self):
        return (self.folder, "--executions", "log.jsonl", "--week", "2026-W20")

    def __call__(self, *more, prompt="v2"):
        version = ("--prompt", prompt) if prompt else ()
        return self.cli("shadow", *self.source, *version, "--json", "shadow.json", *more)

    @property
    def report(self):
        return json.loads(Path("shadow.json").read_text())


@pytest.fixture
def shadow(shop, cli):
    return Shadowing(shop, cli)


@pytest.fixture
def answers(model):
    """Has the model answer by a function of "is it v2?" and the row's number."""

    def by(function):
        def reply(request):
            number = request.text.split()[-1]
            return function(request.text.startswith("v2"), int(number) if number.isdigit() else 1)

        model.reply = reply

    return by
