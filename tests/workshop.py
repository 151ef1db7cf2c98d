"""Suites that a test writes for itself, and the command line run inside the test's process."""

import json
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
ROUTING = {"path": "path", "confidence": "confidence", "threshold": 0.65, "fallback": "fallback"}
CONTRACT = {
    "type": "object",
    "required": ["path", "confidence"],
    "properties": {
        "path": {"enum": ["fast", "slow", "no"]},
        "confidence": {"type": "number", "minimum": 0, "maximum": 1},
    },
}


def say(path="fast", confidence=0.9, **more):
    return {"path": path, "confidence": confidence, **more}


def fixture(id, expect="fast", **more):
    """Its input is its id, so a server sees "v1 A" for fixture A under version v1."""
    expect = expect if isinstance(expect, dict) else {"path": expect}
    return {"id": id, "input": {"text": id}, "expect": expect, **more}


def write_suite(folder, url, fixtures, target=None, **keys):
    """A routed suite with the versions v1 and v2 and one draw. A key that is None is left out."""
    spec = {
        "name": "shop",
        "target": {"model": "openai/test", "base_url": url, "prompt": "v1", **(target or {})},
        "output_contract": CONTRACT,
        "routing": ROUTING,
        "gate": {"draws": 1},
        **keys,
    }
    spec["target"] = {key: value for key, value in spec["target"].items() if value is not None}
    (folder / "prompts").mkdir(parents=True, exist_ok=True)
    for version in ("v1", "v2"):
        (folder / "prompts" / f"{version}.md").write_text(version + " {{ text }}")
    write_yaml(folder / "suite.yaml", {k: v for k, v in spec.items() if v is not None})
    write_yaml(folder / "fixtures.yaml", fixtures)
    return folder


def write_yaml(path, value):
    path.write_text(yaml.safe_dump(json.loads(json.dumps(value)), sort_keys=False))


def answering(answers, otherwise=None):
    """A reply for ModelServer, by "v2 A" or by "A". A list gives its items in turn, round again."""
    asked = {}

    def reply(request):
        found = answers.get(request.text, answers.get(request.text.partition(" ")[2], otherwise))
        if isinstance(found, list):
            asked[request.text] = turn = asked.get(request.text, -1) + 1
            found = found[turn % len(found)]
        return say() if found is None else found

    return reply


@dataclass
class Printed:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err


def statuses(run):
    return {result.id: result.status for result in run.fixtures}
