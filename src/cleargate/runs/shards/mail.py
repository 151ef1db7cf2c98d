"""What passes between a run and its shards, through the store: an order out, letters back."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from cleargate.model.answer import Answer
from cleargate.model.identity import Identity
from cleargate.model.record import Record
from cleargate.model.value import value_class
from cleargate.store import Store

Numbered = tuple[str, int]
"""A fixture's id, and the number of one of the candidate's draws."""


class ShardJob(Record):
    """All that a worker needs to find a shard's order. It is a flow's parameter: no secrets."""

    suite: tuple[str, ...]
    """The suite file's paths, of which the first that exists on the worker is used."""
    prompt: str | None = None
    model: str | None = None
    base_url: str | None = None
    mailbox: str
    shard: str

    @property
    def path(self) -> str:
        return next((path for path in self.suite if Path(path).is_file()), self.suite[-1])


class Order(Record):
    """The draws to make, and the shard's part of the limits. It is in force while it is stored."""

    keys: tuple[Numbered, ...]
    fingerprints: Identity
    today: date
    """What relative dates count from, whatever the worker's clock says."""
    concurrency: int
    shards: int
    """How many share each rate limit."""
    max_cost: float | None
    cache: bool


class Letter(Record):
    """The answers since the letter before. One with none says that the shard is alive.

    An answer comes again with each reply that a judge adds to it.
    """

    shard: str
    answers: tuple[tuple[Numbered, Answer], ...] = ()
    last: bool = False
    """Every call that the shard made has now been told of."""
    stop: tuple[str, str] | None = None
    """The cause and the fix of a fault that another attempt would meet too."""
    files: dict[str, str] = {}  # noqa: RUF012 - pydantic copies it
    """The hashes of the files that the worker loaded for these answers."""


@value_class
class Mailbox:
    """The orders and letters of one run, with all its attempts."""

    store: Store
    name: str

    def place(self, shard: str, order: Order) -> None:
        self.store.put(self._orders, shard, order)

    def order(self, shard: str) -> Order | None:
        return self.store.get(self._orders, shard, Order)

    def in_force(self) -> list[str]:
        return self.store.names(self._orders)

    def withdraw(self, shard: str) -> None:
        self.store.discard(self._orders, shard)

    def send(self, number: int, letter: Letter) -> None:
        self.store.put(self._letters, f"{letter.shard}.{number:08}", letter)

    def collect(self) -> Iterator[Letter]:
        """Yields the letters. Each leaves the store only once the caller has dealt with it."""
        for name in self.store.names(self._letters):
            if letter := self.store.get(self._letters, name, Letter):
                yield letter
            self.store.discard(self._letters, name)

    @property
    def _orders(self) -> str:
        return f"shards/{self.name}/orders"

    @property
    def _letters(self) -> str:
        return f"shards/{self.name}/letters"
