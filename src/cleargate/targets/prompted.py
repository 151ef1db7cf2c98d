"""A prompt on a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cleargate.answer import Answer
from cleargate.errors import InputError
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.models import check_model, open_model
from cleargate.targets.models.protocol import Chat, Model
from cleargate.targets.protocol import Identity


@dataclass(frozen=True, slots=True)
class Rendered:
    messages: list[dict[str, str]]
    timeout: float | None

    def __str__(self) -> str:
        return "\n\n".join(f"[{one['role']}]\n{one['content'].rstrip()}" for one in self.messages)


class PromptedModel:
    _model: Model | None = None

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        spec = suite.spec.target
        with suite.at("target", "model"):
            check_model(spec)
        self._prompt = prompt = suite.prompt()
        self._schema = output_schema(suite)
        rest = [spec.base_url, self._schema]
        self.identity = Identity(prompt.version, prompt.text, (prompt,), spec, spec.params, rest)

    def prepare(self, fixture: Fixture) -> Rendered:
        return Rendered(self._prompt.render(fixture.input), fixture.timeout)

    async def open(self, cache: Path | None) -> None:
        suite, spec = self._suite, self._suite.spec.target
        with suite.at("target", "model"):
            self._model = open_model(
                spec, suite.environment, suite.folder, concurrency=spec.concurrency, cache=cache
            )
            await self._model.open()

    async def answer(self, request: Rendered, number: int) -> Answer:
        assert self._model
        chat = Chat(request.messages, self._schema, timeout=request.timeout)
        return (await self._model.ask(chat, number)).answer

    async def aclose(self) -> None:
        if self._model:
            await self._model.aclose()


def output_schema(suite: Suite) -> dict[str, Any] | None:
    """The schema that goes to the model, if production sends one."""
    if not suite.spec.target.structured_output:
        return None
    if not suite.output_contract:
        with suite.at("target", "structured_output"):
            raise InputError("there is no output_contract to send.", "Add one, or remove this key.")
    return suite.output_contract.schema
