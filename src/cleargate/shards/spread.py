"""How far a run is spread over workers, and how long it waits for them."""

from dataclasses import dataclass
from typing import Self

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.runs.plan import Plan


@dataclass(frozen=True)
class Spread:
    shards: int
    least_draws: int
    """For a shard to be worth the seconds that it takes to start."""
    start_seconds: int
    silent_seconds: int

    @classmethod
    def of(cls, plan: Plan) -> Self:
        environment, shards = plan.suite.environment, plan.options.shards
        if shards is not None and shards < 1:
            raise InputError(f"shards is {shards}.", "Give 1 or more.")
        return cls(
            shards or _number(environment, "CLEARGATE_SHARDS", 1),
            _number(environment, "CLEARGATE_SHARD_DRAWS", 250),
            _number(environment, "CLEARGATE_SHARD_START", 120),
            _number(environment, "CLEARGATE_SHARD_SILENCE", 60, least=5),
        )

    def applies_to(self, plan: Plan) -> bool:
        return self.shards > 1 and not plan.options.rejudge


def _number(environment: Environment, name: str, default: int, least: int = 1) -> int:
    text = environment.get(name) or str(default)
    if not text.isdecimal() or int(text) < least:
        raise InputError(f"{name} is {text!r}.", f"Give a whole number, {least} or more.")
    return int(text)
