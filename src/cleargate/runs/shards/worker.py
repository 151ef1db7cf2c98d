"""A shard, on a worker: it makes the draws of its order, sends the answers, and decides nothing."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from cleargate.errors import CleargateError, InputError, Outage, Refusal
from cleargate.gate.draws import Key
from cleargate.model.answer import Answer
from cleargate.model.identity import in_words
from cleargate.redaction import redact
from cleargate.runs.answers import Answers, Spending
from cleargate.runs.caller import live_source
from cleargate.runs.options import Calling
from cleargate.runs.plan import Plan, Selection, build_prompts
from cleargate.runs.shards.mail import Letter, Mailbox, Numbered, Order, ShardJob
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.http.pace import sharing_rates

BEAT_SECONDS = 2.0
"""Between signs of life, and between looks at whether the shard is still wanted."""
LETTERS_A_SECOND = 20
"""For all of a run's shards together, so that the run can read them as fast as they come."""

_SAME_SUITE = "Give every worker the same files and settings as the run, then add --resume."


def run_shard(job: ShardJob) -> int:
    """Makes the draws of a shard's order, and returns how many answers it sent."""
    suite = load_suite(job.path, prompt=job.prompt, model=job.model, base_url=job.base_url)
    mailbox = Mailbox(suite.store, job.mailbox)
    order = mailbox.order(job.shard)
    if order is None:
        cause = "this shard's order is not in the store."
        fix = "Unless the run withdrew it, give every worker the run's CLEARGATE_STORE."
        raise InputError(cause, fix, str(suite.store.blobs))
    reporter = _Reporter(mailbox, job.shard, min(BEAT_SECONDS, order.shards / LETTERS_A_SECOND))
    try:
        with reporter.beating():
            _draw(_plan(suite, order), order, reporter)
    except CleargateError as error:
        reporter.send(last=True, stop=error)
        raise
    except BaseException:
        with suppress(Outage):
            reporter.send()
        raise
    reporter.send(last=True)
    return len(reporter.sent)


def _plan(suite: Suite, order: Order) -> Plan:
    target = suite.spec.target.model_copy(update={"concurrency": order.concurrency})
    suite = replace(suite, spec=suite.spec.model_copy(update={"target": target}), today=order.today)
    ids = {id for id, _ in order.keys}
    fixtures = [fixture for fixture in suite.fixtures if fixture.id in ids] or suite.fixtures
    calling = Calling(cache=order.cache, max_cost=order.max_cost)
    plan = build_prompts(Selection(suite, fixtures, draws=1, baseline=None, calling=calling))
    if changes := plan.current.changes(order.fingerprints):
        raise Refusal(
            f"its suite is not the run's: it differs in {in_words(changes)}.", _SAME_SUITE
        )
    return plan


def _draw(plan: Plan, order: Order, reporter: "_Reporter") -> None:
    """The shard's letters stand in for a journal."""
    answers = Answers(Spending(max_cost=order.max_cost), on_keep=reporter.add)
    reporter.plan, reporter.answers = plan, answers
    live = live_source(plan)
    with sharing_rates(order.shards):
        try:
            if not reporter.recalled:
                live.fetch([Key(*draw) for draw in order.keys], answers)
            # The calls that a fault cut off count as calls, as they do in one process.
            for key in answers.by_key.keys() - reporter.told:
                reporter.add(key, answers.by_key[key])
        finally:
            live.close(answers)
    spent = order.max_cost is not None and answers.spending.cost >= order.max_cost
    # Whether the whole of --max-cost is spent is for the run to say.
    if answers.stop and answers.stop is not reporter.recalled and not spent:
        raise answers.stop


class _Reporter:
    """Sends each answer as it comes, as a worker that is killed loses what it has not sent.

    Answers that come within `gap` seconds of a letter share the next one.
    """

    def __init__(self, mailbox: Mailbox, shard: str, gap: float) -> None:
        self.outbox: deque[tuple[Numbered, Answer]] = deque()
        self.plan: Plan | None = None
        self.answers: Answers | None = None
        self.told: set[Key] = set()
        self.recalled: Outage | None = None
        self.sent: set[Numbered] = set()
        self._mailbox = mailbox
        self._shard = shard
        self._numbers = itertools.count()
        self._gap = gap
        self._woken = threading.Event()
        self._next_look = 0.0

    def add(self, key: Key, answer: Answer) -> None:
        self.told.add(key)
        self.outbox.append(((key.fixture, key.number), answer))
        self._woken.set()

    def send(self, *, last: bool = False, stop: CleargateError | None = None) -> None:
        answers = tuple(self.outbox.copy())
        why = (redact(stop.cause), redact(stop.fix)) if stop else None
        files = self.plan.current.identity.files if self.plan and answers else {}
        letter = Letter(shard=self._shard, answers=answers, last=last, stop=why, files=files)
        self._mailbox.send(next(self._numbers), letter)
        for _ in answers:
            self.outbox.popleft()
        self.sent.update(key for key, _ in answers)

    @contextmanager
    def beating(self) -> Iterator[None]:
        """The first letter goes before any call: a shard never heard from has spent nothing."""
        over = threading.Event()

        def go_on() -> None:
            while not over.is_set():
                self._woken.wait(BEAT_SECONDS)
                self._woken.clear()
                self._beat()
                over.wait(self._gap)

        self._beat()
        thread = threading.Thread(target=go_on, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            self._woken.set()
            thread.join()

    def _beat(self) -> None:
        """Nothing more is paid for once the run does not want it, or cannot be told of it."""
        with suppress(CleargateError):
            self.send()
            if time.monotonic() < self._next_look:
                return
            self._next_look = time.monotonic() + BEAT_SECONDS
            if self._shard in self._mailbox.in_force():
                return
        self.recalled = self.recalled or Outage("the shard was recalled.")
        if self.answers:
            self.answers.stop = self.answers.stop or self.recalled
