"""Spreads a large round of draws over workers. Judging and deciding stay with the run.

A round goes out in waves. Each wave shares what is left of the limits among its shards, and the
next takes up whatever they did not bring back.
"""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import TracebackType
from typing import Protocol, Self

from cleargate.credentials import Environment
from cleargate.errors import CleargateError, InputError, Outage, place
from cleargate.gate.control import is_control
from cleargate.model.answer import Answer
from cleargate.redaction import redact
from cleargate.runs.caller import Caller
from cleargate.runs.journal import Key
from cleargate.runs.plan import Plan
from cleargate.runs.shards.mail import Mailbox, Order, ShardJob


@dataclass(frozen=True)
class Spread:
    shards: int
    least_draws: int
    """For a shard to be worth the seconds that it takes to start."""
    start_seconds: int
    silent_seconds: int

    @classmethod
    def of(cls, environment: Environment, shards: int | None) -> Self:
        if shards is not None and shards < 1:
            raise InputError(f"shards is {shards}.", "Give 1 or more.")
        return cls(
            shards or _number(environment, "CLEARGATE_SHARDS", 1),
            _number(environment, "CLEARGATE_SHARD_DRAWS", 250),
            _number(environment, "CLEARGATE_SHARD_START", 120),
            _number(environment, "CLEARGATE_SHARD_SILENCE", 60, least=5),
        )

    def applies_to(self, plan: Plan) -> bool:
        return self.shards > 1 and not plan.selection.calling.rejudge


def _number(environment: Environment, name: str, default: int, least: int = 1) -> int:
    text = environment.get(name) or str(default)
    if not text.isdecimal() or int(text) < least:
        raise InputError(f"{name} is {text!r}.", f"Give a whole number, {least} or more.")
    return int(text)


POLL_SECONDS = 0.5
ATTEMPTS = 3
"""Waves of one round that may lose a shard."""
_PARTING_SECONDS = 10  # for the last answers of shards that were recalled


class Workers(Protocol):
    def start(self, job: ShardJob) -> None:
        """Have some worker call `run_shard`."""

    def failure(self, shard: str) -> str | None:
        """Why it is known to have failed. A worker that was killed reports nothing."""

    def give_up(self, shard: str, why: str) -> None: ...


@dataclass
class _Shard:
    order: Order
    heard: float | None = None
    answers: dict[Key, Answer] = field(default_factory=dict)
    cost: float = 0.0
    done: bool = False
    lost: str | None = None


class ShardedCaller(Caller):
    def __init__(self, plan: Plan, spread: Spread, workers: Workers) -> None:
        super().__init__(plan)
        self._spread = spread
        self._workers = workers
        self._wave: dict[str, _Shard] = {}
        self._started = self._lost = self._brought = 0
        self._unmanned = False

    @property
    def line(self) -> str:
        """What became of the shards, for the user."""
        if not self._started:
            return "No round was large enough for shards."
        said = f"{self._started:,} shards brought {self._brought:,} answers"
        said += f"; {self._lost:,} of them got lost." if self._lost else "."
        return (
            said
            + " No worker took a shard in time, so the run made the other calls." * self._unmanned
        )

    def __enter__(self) -> Self:
        super().__enter__()
        assert self.journal
        # Named after the journal, so that a resumed run finds what its shards sent after it died.
        self._mailbox = Mailbox(self.plan.suite.store, self.journal.name)
        try:
            for shard in self._mailbox.in_force():
                self._mailbox.withdraw(shard)
            self._collect()
        except BaseException:
            super().__exit__(None, None, None)
            raise
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        try:
            with suppress(CleargateError):
                self._recall("the run had stopped")
        finally:
            super().__exit__(kind, error, trace)

    def fetch(self, keys: Sequence[Key]) -> None:
        """Control draws are few, so the run makes them itself."""
        own = [key for key in keys if self.answered(key) or is_control(key[0])]
        fresh = [key for key in keys if not (self.answered(key) or is_control(key[0]))]
        own += self._spread_out(fresh)
        cut_short = [key for key in fresh if self._lacks_judge_reply(key)]
        self.advance(-len(cut_short))
        if (own or cut_short) and not self.stop:
            super().fetch(own + cut_short)

    def _spread_out(self, keys: list[Key]) -> list[Key]:
        """Gives the draws that are left."""
        attempts = 0
        while keys and not self.stop:
            self.stop = replace(self.spending).reserve()  # on a copy: only to see if any is left
            if self.stop or not (orders := self._orders(keys)):
                break
            shards = self._run_wave(orders)
            brought = {key for shard in shards for key in shard.answers}
            keys = [key for key in keys if key not in brought and not self.answered(key)]
            why = next((shard.lost for shard in shards if shard.lost), None)
            attempts += bool(why or not brought) and not self._unmanned
            if keys and attempts == ATTEMPTS and not self.stop:
                cause = f"shards were lost {ATTEMPTS} times; last, {why or 'none answered'}."
                self.stop = Outage(cause, "Fix the workers, then run again with --resume.")
        return keys

    def _lacks_judge_reply(self, key: Key) -> bool:
        """Its shard was lost between the answer and its judge."""
        return any(
            request.key not in self.answers[key].judge_replies for request in self.unjudged(key)
        )

    def _orders(self, keys: Sequence[Key]) -> list[Order]:
        """None where the run had better draw by itself."""
        spending, concurrency = self.spending, self.plan.suite.spec.target.concurrency
        if spending.max_calls is not None:
            keys = keys[: spending.max_calls - spending.calls]
        count = min(self._spread.shards, concurrency, len(keys) // self._spread.least_draws)
        if count < 2 or self._unmanned:
            return []
        cost = None if spending.max_cost is None else (spending.max_cost - spending.cost) / count
        return [
            Order(
                keys=tuple(keys[number::count]),
                fingerprints=self.plan.current.identity,
                today=self.plan.suite.today,
                concurrency=len(range(number, concurrency, count)),
                shards=count,
                max_cost=cost,
                cache=self.calling.cache,
            )
            for number in range(count)
        ]

    def _run_wave(self, orders: Sequence[Order]) -> list[_Shard]:
        assert self.journal
        self.journal.used = True  # keep it even if empty: it is the way to the mailbox
        for order in orders:
            self._start(order)
        stirred = time.monotonic()
        while self._out() and not self.stop:
            time.sleep(POLL_SECONDS)
            failures = {name: self._workers.failure(name) for name in self._out()}
            now = time.monotonic()
            self._collect()
            for name, shard in self._out().items():
                if why := failures[name]:
                    self._lose(name, f"one failed: {redact(why).removesuffix('.')}")
                elif shard.heard and now - shard.heard > self._spread.silent_seconds:
                    self._lose(name, f"one was silent for {self._spread.silent_seconds} s")
            # A shard may be queued behind its fellows. If none of them runs, the run itself may be
            # holding the pool's last place, and waiting on would never end.
            if any(shard.heard for shard in self._out().values()):
                stirred = now
            elif self._out() and now - stirred > self._spread.start_seconds:
                self._unmanned = True
                break
        self._recall("no worker took it in time" if self._unmanned else "the run had stopped")
        shards, self._wave = list(self._wave.values()), {}
        for shard in shards:
            if shard.heard and not shard.done:
                self._charge_untold(shard)
        return shards

    def _start(self, order: Order) -> None:
        self._started += 1
        name = f"{self._started}-{secrets.token_hex(3)}"
        self._wave[name] = _Shard(order)
        self._mailbox.place(name, order)
        path, changed = self.plan.suite.path, self.plan.suite.changed
        job = ShardJob(
            suite=(place(path), str(path)),
            prompt=changed.get("prompt"),
            model=changed.get("model"),
            base_url=changed.get("base_url"),
            mailbox=self._mailbox.name,
            shard=name,
        )
        self._workers.start(job)

    def _out(self) -> dict[str, _Shard]:
        return {name: one for name, one in self._wave.items() if not (one.done or one.lost)}

    def _collect(self) -> None:
        for letter in self._mailbox.collect():
            shard = self._wave.get(letter.shard)
            brought = self._brought
            self.plan.current.add_files(letter.files)
            for key, answer in letter.answers:
                if shard:
                    self._charge(shard, key, answer)
                # The first answer stands, should a shard that was given up for lost come back.
                if not self.answered(key) or _adds_judge_replies(self.answers[key], answer):
                    self.keep(key, answer)
            if shard:
                shard.heard, shard.done = time.monotonic(), letter.last
                self.advance(self._brought - brought)
                if letter.stop and not self.stop:
                    self.stop = Outage(f"on a worker, {letter.stop[0]}", letter.stop[1])

    def _lose(self, name: str, why: str) -> None:
        self._wave[name].lost = why
        self._lost += 1
        self._mailbox.withdraw(name)
        self._workers.give_up(name, why)

    def _recall(self, why: str) -> None:
        """Withdraw the orders, and take in what has been paid for."""
        for name in self._wave:
            self._mailbox.withdraw(name)
        deadline = time.monotonic() + _PARTING_SECONDS
        self._collect()
        while any(shard.heard for shard in self._out().values()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            self._collect()
        for name in self._out():
            self._workers.give_up(name, why)

    def _charge(self, shard: _Shard, key: Key, answer: Answer) -> None:
        before, earlier = self.spending.cost, shard.answers.get(key)
        if earlier is None:
            self.spending.calls += 1
            self.spending.record(answer)
            self._brought += 1
        for name in answer.judge_replies.keys() - (earlier.judge_replies if earlier else ()):
            self.spending.pay(answer.judge_replies[name])
        shard.cost += self.spending.cost - before
        shard.answers[key] = answer

    def _charge_untold(self, shard: _Shard) -> None:
        """A lost shard may have spent all of its part, and the limits must hold even so."""
        self.spending.calls += len(shard.order.keys) - len(shard.answers)
        self.spending.cost += max(0.0, (shard.order.max_cost or 0) - shard.cost)


def _adds_judge_replies(known: Answer, answer: Answer) -> bool:
    more = known.judge_replies.keys() < answer.judge_replies.keys()
    return more and replace(known, judge_replies=answer.judge_replies) == answer
