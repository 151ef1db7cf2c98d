import asyncio
from textwrap import dedent

import pytest

from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures
from tests.servers.webhook import Webhook
from tests.workshop import write_yaml

ANYTHING = {"$": {"pattern": "."}}


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture
def write(tmp_path):
    """Writes a suite with one draw. `files` are by path; a bare input becomes the fixture A."""

    def suite(target, files=None, fixtures=None, input="hello", **keys):
        folder = tmp_path / "app"
        folder.mkdir(exist_ok=True)
        for name, text in (files or {}).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(dedent(text))
        fixtures = fixtures or [{"input": input}]
        spec = {"name": "app", "target": target, "gate": {"draws": 1}, **keys}
        write_yaml(folder / "suite.yaml", spec)
        named = [{"id": "A", "expect": ANYTHING} | keys for keys in fixtures]
        write_yaml(folder / "fixtures.yaml", named)
        return folder

    return suite


@pytest.fixture
def draw():
    """The target's answers to the fixture A: one, or a list of `times`."""

    def answers(folder, times=None, cache=None):
        plan = build_prompts(load_fixtures(folder, Options()))

        async def ask():
            try:
                await plan.target.open(cache)
                return [await plan.target.answer(plan.requests["A"], n) for n in range(times or 1)]
            finally:
                await plan.target.aclose()

        with plan.suite.project.running():
            found = asyncio.run(ask())
        return found if times else found[0]

    return answers
