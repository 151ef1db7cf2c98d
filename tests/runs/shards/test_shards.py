"""Shards on threads, which stand in for a pool's workers. tests/integration has real ones."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import pytest

from cleargate import evaluate, record_baseline
from cleargate.errors import InputError
from cleargate.gate.draws import Key
from cleargate.model.answer import Answer
from cleargate.runs.caller import Caller
from cleargate.runs.driver import drive
from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures
from cleargate.runs.shards.mail import Letter, Mailbox
from cleargate.runs.shards.source import Sharded, Spread
from cleargate.runs.shards.worker import run_shard
from cleargate.suite.load import load_suite
from cleargate.targets.http import pace
from tests.servers.model import Fault, ModelServer
from tests.workshop import answering, fixture, say, write_suite

FIXTURES = [fixture(f"F{number}") for number in range(12)]
SPREAD = Spread(shards=3, least_draws=2, start_seconds=120, silent_seconds=120)
A_DOLLAR_A_CALL = {"input": 100_000, "output": 0}


class Threads:
    """`fates` are what the first errands meet in place of `run_shard`."""

    def __init__(self, *fates, places=8):
        self.fates = list(fates)
        self.pool = ThreadPoolExecutor(places)
        self.futures = {}
        self.given_up = []

    def start(self, errand):
        work = self.fates.pop(0) if self.fates else run_shard
        self.futures[errand.shard] = self.pool.submit(work, errand)

    def failure(self, name):
        error = self.futures[name].done() and self.futures[name].exception()
        return str(error) if error else None

    def give_up(self, name, why):
        self.given_up.append(why)


def falls_silent(errand):
    Mailbox(load_suite(errand.suite[-1]).store, errand.mailbox).send(0, Letter(shard=errand.shard))


def crashes(errand):
    falls_silent(errand)
    raise RuntimeError("out of memory")


def never_starts(errand):
    pass


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr("cleargate.runs.shards.worker.BEAT_SECONDS", 0.05)
    monkeypatch.setattr("cleargate.runs.shards.source.POLL_SECONDS", 0.02)


def run_sharded(suite, workers, spread=SPREAD, **options):
    plan = build_prompts(load_fixtures(suite, Options(**options)))
    with workers.pool:
        return drive(Caller(plan, elsewhere=Sharded(plan, spread, workers).open)).run


def asked(model):
    return Counter(request.text for request in model.requests)


def test_the_run_is_that_of_one_process_on_the_same_answers(shop, model):
    suite = shop(FIXTURES, gate=None)
    record_baseline(suite, draws=10)
    answers = {"v2 F1": say("slow"), "v2 F2": say("no"), "v2 F3": "prose", "v2 F4": Fault(400)}
    model.reply, workers = answering(answers), Threads()
    direct = evaluate(suite, "v2")
    model.requests.clear()

    sharded = run_sharded(suite, workers, prompt="v2")

    varying = {"run_id", "started_at", "seconds", "usage"}
    assert sharded.model_dump(exclude=varying) == direct.model_dump(exclude=varying)
    assert (sharded.verdict, len(model.requests)) == ("BLOCKED", direct.calls)
    assert len(workers.futures) > 3, "later rounds are spread too"
    assert not list(suite.glob(".cleargate/shop/shards/**/*.json"))


def test_a_prompt_file_needs_no_version(shop, model):
    suite = shop(FIXTURES, gate=None, target={"prompt": None, "prompt_file": "prompts/v1.md"})
    record_baseline(suite)
    (suite / "prompts/v1.md").write_text("v2 {{ text }}")
    model.reply, workers = answering({"v2 F1": say("slow")}), Threads()

    run = run_sharded(suite, workers)

    assert [(result.id, result.cause) for result in run.fixtures if result.cause] == [
        ("F1", "CHANGE")
    ]
    assert workers.futures
    assert not any(map(workers.failure, workers.futures))


def test_a_small_round_stays_with_the_run(shop):
    workers = Threads()
    assert run_sharded(shop(FIXTURES[:3]), workers).verdict == "CLEAR"
    assert not workers.futures


def test_shards_may_queue_for_one_place(shop, model):
    assert run_sharded(shop(FIXTURES), Threads(places=1)).verdict == "CLEAR"
    assert len(model.requests) == 12


@pytest.mark.parametrize(("fate", "why"), [(crashes, "out of memory"), (falls_silent, "silent")])
def test_the_draws_of_a_lost_shard_are_made_again(shop, model, fate, why):
    model.reply, workers = answering({"F0": say("slow")}), Threads(fate)
    run = run_sharded(shop(FIXTURES), workers, replace(SPREAD, silent_seconds=1))
    assert (run.verdict, run.summary) == ("BLOCKED", "11 passed, 1 regression of 12")
    assert len(workers.futures) > 3
    assert any(why in said for said in workers.given_up)


def test_a_shard_sends_each_answer_without_waiting_for_its_heartbeat(
    shop, model, monkeypatch, eventually
):
    monkeypatch.setattr("cleargate.runs.shards.worker.BEAT_SECONDS", 600)
    plan = build_prompts(load_fixtures(shop(FIXTURES[:4], target={"concurrency": 2}), Options()))
    workers = Threads()
    caller = Caller(plan, elsewhere=Sharded(plan, SPREAD, workers).open)

    def reply(request):
        """Each shard's second call hangs until the run has the answer to its first."""
        if earlier := {"v1 F2": "F0", "v1 F3": "F1"}.get(request.text):
            eventually(lambda: caller.answers.has(Key(earlier, 0)), 20)
        return say()

    model.reply = reply
    with workers.pool:
        assert drive(caller).run.verdict == "CLEAR"
    assert set(asked(model).values()) == {1}


def test_shards_that_keep_dying_give_no_verdict_and_a_resume_pays_for_the_rest(shop, model):
    suite = shop(FIXTURES)
    run = run_sharded(suite, Threads(run_shard, *[crashes] * 20))
    assert (run.verdict, run.calls) == ("INCOMPLETE", 4)
    assert "shards were lost 3 times; last, one failed: out of memory" in run.reasons[-1]
    assert evaluate(suite, resume=True).verdict == "CLEAR"
    assert set(asked(model).values()) == {1}


def test_the_run_draws_by_itself_when_no_worker_comes(shop, model):
    workers = Threads(*[never_starts] * 3)
    run = run_sharded(shop(FIXTURES), workers, replace(SPREAD, start_seconds=0))
    assert (run.verdict, len(model.requests)) == ("CLEAR", 12)
    assert workers.given_up == ["no worker took it in time"] * 3


def test_a_shard_that_starts_after_it_was_given_up_calls_nothing(shop, model):
    late = []
    run_sharded(shop(FIXTURES), Threads(*[late.append] * 3), replace(SPREAD, start_seconds=0))
    with pytest.raises(InputError, match="order is not in the store"):
        run_shard(late[0])
    assert len(model.requests) == 12


def test_answers_sent_after_the_run_died_are_found_by_a_resume(shop, model, monkeypatch):
    suite, workers = shop(FIXTURES), Threads()

    def dies(name):
        workers.pool.shutdown()
        raise KeyboardInterrupt

    with monkeypatch.context() as killed:
        killed.setattr(workers, "failure", dies)
        killed.setattr(Sharded, "_recall", lambda self, why: None)
        with pytest.raises(KeyboardInterrupt):
            run_sharded(suite, workers)

    run = run_sharded(suite, Threads(), resume=True)
    assert (run.verdict, len(model.requests)) == ("CLEAR", 12)
    assert "Resumed with 12 answers from an unfinished run." in run.notes


def test_an_interrupted_run_recalls_its_shards_and_keeps_their_answers(
    shop, model, monkeypatch, eventually
):
    suite, workers = shop(FIXTURES, target={"concurrency": 3}), Threads()

    def interrupt(name):
        if model.requests:
            raise KeyboardInterrupt

    def slowly(request):
        # Until the orders are withdrawn, and a shard has had the time to see that.
        eventually(lambda: not list(suite.glob(".cleargate/shop/shards/*/orders/*.json")))
        time.sleep(0.3)
        return say()

    model.reply = slowly
    monkeypatch.setattr(workers, "failure", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_sharded(suite, workers)
    assert len(model.requests) < 12

    model.reply = say()
    assert evaluate(suite, resume=True).verdict == "CLEAR"
    assert set(asked(model).values()) == {1}


def test_a_worker_with_another_prompt_answers_nothing(shop, model, tmp_path, monkeypatch):
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "store"))
    stale = write_suite(tmp_path / "stale", model.url, FIXTURES)
    (stale / "prompts/v1.md").write_text("old {{ text }}")

    def on_stale_files(errand):
        run_shard(errand.model_copy(update={"suite": [str(stale / "suite.yaml")]}))

    run = run_sharded(shop(FIXTURES), Threads(on_stale_files))

    assert run.verdict == "INCOMPLETE"
    assert "its suite is not the run's: it differs in the version's text." in run.reasons[-1]
    assert not [text for text in asked(model) if text.startswith("old")]


def test_a_worker_counts_relative_dates_from_the_day_of_the_run(shop, model):
    path = shop([case | {"input": {"text": "<today>"}} for case in FIXTURES])
    run_sharded(replace(load_suite(path), today=date(2020, 2, 29)), Threads())
    assert asked(model) == {"v1 2020-02-29": 12}


def test_a_refused_key_on_a_worker_stops_the_run(shop, model):
    model.key, workers = "another-key", Threads()
    run = run_sharded(shop(FIXTURES), workers)
    assert run.verdict == "INCOMPLETE"
    assert "on a worker" in run.reasons[-1]
    assert len(workers.futures) == 3


def judged_by(judge, **more):
    rubric = {"model": "openai/judge", "base_url": judge.url, "rubric": "It is polite."}
    return {"polite": {"judge": rubric | more}}


def test_judges_are_asked_on_the_workers_and_paid_from_the_same_limit(shop, model):
    with ModelServer({"reason": "It is.", "pass": True}) as judge:
        target = {"price": A_DOLLAR_A_CALL, "concurrency": 3}
        suite = shop(FIXTURES, target=target, checks=judged_by(judge, price=A_DOLLAR_A_CALL))
        run = run_sharded(suite, Threads(), max_cost=12)
        assert (run.summary, run.usage.cost) == ("6 passed, 6 errors of 12", 12)
        assert len(model.requests) == len(judge.requests) == 6


def test_an_answer_whose_shard_died_before_its_judge_is_judged_and_not_asked_again(shop, model):
    def dies_before_judging(errand):
        mailbox = Mailbox(load_suite(errand.suite[-1]).store, errand.mailbox)
        answers = [(key, Answer(json.dumps(say()))) for key in mailbox.order(errand.shard).keys]
        mailbox.send(0, Letter(shard=errand.shard, answers=answers))
        raise RuntimeError("out of memory")

    with ModelServer({"reason": "It is.", "pass": True}) as judge:
        run = run_sharded(shop(FIXTURES, checks=judged_by(judge)), Threads(dies_before_judging))
    assert (run.verdict, len(model.requests), len(judge.requests)) == ("CLEAR", 8, 12)


def test_the_limit_on_calls_is_for_all_shards_together(shop, model):
    run = run_sharded(shop(FIXTURES), Threads(), max_calls=7)
    assert (run.verdict, run.calls, len(model.requests)) == ("INCOMPLETE", 7, 7)
    assert "limit of 7 calls" in run.reasons[-1]


def test_what_a_lost_shard_may_have_spent_counts_against_the_limit(shop, model):
    run = run_sharded(shop(FIXTURES), Threads(crashes), max_calls=13)
    assert (run.verdict, len(model.requests)) == ("INCOMPLETE", 13 - 4)


def test_the_limit_on_cost_is_for_all_shards_together(shop, model):
    suite = shop(FIXTURES, target={"price": A_DOLLAR_A_CALL, "concurrency": 3})
    run = run_sharded(suite, Threads(), max_cost=6)
    assert (run.verdict, len(model.requests)) == ("INCOMPLETE", 6)
    assert "limit of $6 was reached" in run.reasons[-1]


def test_concurrency_is_for_all_shards_together(shop, model):
    model.reply = lambda request: time.sleep(0.05) or say()
    run_sharded(shop(FIXTURES, target={"concurrency": 4}), Threads())
    assert model.most_at_once <= 4


def test_each_of_three_shards_keeps_to_a_third_of_the_rate(shop, monkeypatch):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    monkeypatch.setattr(pace, "sleep", note)
    monkeypatch.setattr(pace, "monotonic", lambda: 0.0)
    run_sharded(shop(FIXTURES, target={"requests_per_minute": 60}), Threads())
    assert sorted(waits) == sorted([0, 3, 6, 9] * 3)


@pytest.mark.parametrize("text", ["many", "0", "-1", "1.5"])
def test_a_bad_number_of_shards_is_refused(shop, monkeypatch, text):
    monkeypatch.setenv("CLEARGATE_SHARDS", text)
    with pytest.raises(InputError, match="CLEARGATE_SHARDS is"):
        Spread.of(load_suite(shop(FIXTURES)).environment, None)
