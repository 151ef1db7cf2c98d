"""Spreads a large round of draws over workers. Judging and deciding stay with the run.

A round goes out in waves. Each wave shares what is left of the limits among its shards, and the
next takes up whatever they did not bring back.
"""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

from cleargate.credentials import Environment
from cleargate.errors import CleargateError, InputError, Outage, place
from cleargate.gate.draws import Key
from cleargate.model.answer import Answer
from cleargate.model.value import value_class
from cleargate.redaction import redact
from cleargate.runs.answers import Answers
from cleargate.runs.journal import Journal
from cleargate.runs.live import LiveSource
from cleargate.runs.plan import Plan
from cleargate.runs.shards.mail import Mailbox, Order, ShardJob


@value_class
class Spread:
    shards: int
    least_draws: int
    """The draws that make a shard worth the seconds that it takes to start."""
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


class ShardWorkers(Protocol):
    def start(self, job: ShardJob) -> None:
        """Has some worker call `run_shard`."""

    def failure(self, shard: str) -> str | None:
        """Returns why it is known to have failed. A worker that was killed reports nothing."""

    def give_up(self, shard: str, why: str) -> None: ...


@dataclass
class _Shard:
    order: Order
    heard: float | None = None
    answers: dict[Key, Answer] = field(default_factory=dict)
    cost: float = 0.0
    done: bool = False
    lost: str | None = None


class Sharded:
    """A source of answers. It takes the candidate's new draws, if there are enough of them."""

    def __init__(self, plan: Plan, spread: Spread, workers: ShardWorkers) -> None:
        self.plan = plan
        self._spread = spread
        self._workers = workers
        self._wave: dict[str, _Shard] = {}
        self._started = self._lost = self._brought = 0
        self._no_worker_came = False

    @property
    def line(self) -> str:
        """What became of the shards, for the user."""
        if not self._started:
            return "No round was large enough for shards."
        said = f"{self._started:,} shards brought {self._brought:,} answers"
        said += f"; {self._lost:,} of them got lost." if self._lost else "."
        if self._no_worker_came:
            said += " No worker took a shard in time, so the run made the other calls."
        return said

    def open(self, journal: Journal, answers: Answers, live: LiveSource) -> Self:
        """Takes in what the shards of an earlier attempt sent after it died."""
        self._journal = journal
        self._answers = answers
        self._live = live
        self._mailbox = Mailbox(self.plan.suite.store, journal.name)
        for shard in self._mailbox.in_force():
            self._mailbox.withdraw(shard)
        self._collect()
        return self

    def close(self, answers: Answers) -> None:
        with suppress(CleargateError):
            self._recall("the run had stopped")

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        """The run asks the baseline's version itself: a worker knows only the candidate."""
        left = [key for key in keys if key.side == "candidate" and not answers.has(key)]
        attempts = 0
        while left and not answers.stop:
            answers.stop = replace(answers.spending).reserve()  # on a copy: is any left?
            if answers.stop:
                break
            orders = self._orders(left)
            if not orders:
                break
            shards = self._run_wave(orders)
            brought = {key for shard in shards for key in shard.answers}
            left = [key for key in left if key not in brought and not answers.has(key)]
            why = next((shard.lost for shard in shards if shard.lost), None)
            if (why or not brought) and not self._no_worker_came:
                attempts += 1
            if left and attempts == ATTEMPTS and not answers.stop:
                cause = f"shards were lost {ATTEMPTS} times; last, {why or 'none answered'}."
                answers.stop = Outage(cause, "Fix the workers, then run again with --resume.")

    def _is_judged(self, key: Key) -> bool:
        """False if a judge has yet to be asked, as when the shard was lost just before that."""
        replies = self._answers.by_key[key].judge_replies
        return all(request.key in replies for request in self._live.unjudged(key, self._answers))

    def _orders(self, keys: Sequence[Key]) -> list[Order]:
        """Returns a wave's orders; none where the run had better draw by itself."""
        spending, concurrency = self._answers.spending, self.plan.suite.spec.target.concurrency
        if spending.max_calls is not None:
            keys = keys[: spending.max_calls - spending.calls]
        count = min(self._spread.shards, concurrency, len(keys) // self._spread.least_draws)
        if count < 2 or self._no_worker_came:
            return []
        cost = None if spending.max_cost is None else (spending.max_cost - spending.cost) / count
        return [
            Order(
                keys=tuple((key.fixture, key.number) for key in keys[number::count]),
                fingerprints=self.plan.current.identity,
                today=self.plan.suite.today,
                concurrency=len(range(number, concurrency, count)),
                shards=count,
                max_cost=cost,
                cache=self.plan.selection.calling.cache,
            )
            for number in range(count)
        ]

    def _run_wave(self, orders: Sequence[Order]) -> list[_Shard]:
        self._journal.used = True  # keep it even if empty: it is the way to the mailbox
        for order in orders:
            self._start(order)
        stirred = time.monotonic()
        while self._pending() and not self._answers.stop:
            time.sleep(POLL_SECONDS)
            failures = {name: self._workers.failure(name) for name in self._pending()}
            now = time.monotonic()
            self._collect()
            for name, shard in self._pending().items():
                if why := failures[name]:
                    self._lose(name, f"one failed: {redact(why).removesuffix('.')}")
                elif shard.heard and now - shard.heard > self._spread.silent_seconds:
                    self._lose(name, f"one was silent for {self._spread.silent_seconds} s")
            # A shard may be queued behind its fellows. If none of them runs, the run itself may be
            # holding the pool's last place, and waiting on would never end.
            if any(shard.heard for shard in self._pending().values()):
                stirred = now
            elif self._pending() and now - stirred > self._spread.start_seconds:
                self._no_worker_came = True
                break
        self._recall("no worker took it in time" if self._no_worker_came else "the run had stopped")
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

    def _pending(self) -> dict[str, _Shard]:
        return {name: shard for name, shard in self._wave.items() if not (shard.done or shard.lost)}

    def _collect(self) -> None:
        answers = self._answers
        for letter in self._mailbox.collect():
            shard = self._wave.get(letter.shard)
            self.plan.current.add_files(letter.files)
            told = [(Key(*draw), answer) for draw, answer in letter.answers]
            for key, answer in told:
                if shard:
                    self._charge(shard, key, answer)
                # The first answer stands, should a shard that was given up for lost come back.
                if not answers.has(key) or _adds_judge_replies(answers.by_key[key], answer):
                    answers.keep(key, answer)
            if shard:
                shard.heard, shard.done = time.monotonic(), letter.last
                answers.settle(key for key, _ in told if self._is_judged(key))
                if letter.stop and not answers.stop:
                    answers.stop = Outage(f"on a worker, {letter.stop[0]}", letter.stop[1])

    def _lose(self, name: str, why: str) -> None:
        self._wave[name].lost = why
        self._lost += 1
        self._mailbox.withdraw(name)
        self._workers.give_up(name, why)

    def _recall(self, why: str) -> None:
        """Withdraws the orders, and takes in what has been paid for."""
        for name in self._wave:
            self._mailbox.withdraw(name)
        deadline = time.monotonic() + _PARTING_SECONDS
        self._collect()
        while (
            any(shard.heard for shard in self._pending().values()) and time.monotonic() < deadline
        ):
            time.sleep(POLL_SECONDS)
            self._collect()
        for name in self._pending():
            self._workers.give_up(name, why)

    def _charge(self, shard: _Shard, key: Key, answer: Answer) -> None:
        before, earlier = self._answers.spending.cost, shard.answers.get(key)
        if earlier is None:
            self._answers.spending.calls += 1
            self._answers.spending.record(answer)
            self._brought += 1
        charged = earlier.judge_replies if earlier else ()
        for name in answer.judge_replies.keys() - charged:
            self._answers.spending.pay(answer.judge_replies[name])
        shard.cost += self._answers.spending.cost - before
        shard.answers[key] = answer

    def _charge_untold(self, shard: _Shard) -> None:
        """A lost shard may have spent all of its part, and the limits must hold even so."""
        self._answers.spending.calls += len(shard.order.keys) - len(shard.answers)
        self._answers.spending.cost += max(0.0, (shard.order.max_cost or 0) - shard.cost)


def _adds_judge_replies(known: Answer, answer: Answer) -> bool:
    more = known.judge_replies.keys() < answer.judge_replies.keys()
    return more and replace(known, judge_replies=answer.judge_replies) == answer
