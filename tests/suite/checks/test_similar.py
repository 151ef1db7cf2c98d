import json
from statistics import median

import pytest

import cleargate
from benchmarks.similar_trial import marks
from tests.servers.embeddings import EmbeddingServer
from tests.servers.loopback import Raw
from tests.workshop import answering

REFUND = ["your refund is on its way", "the refund is on its way", "your refund is on the way"]
SORRY = ["sorry I cannot help", "sorry we cannot help"]
PRICE = {"input": 1_000_000, "output": 0}  # a dollar a word


@pytest.fixture
def embedder():
    with EmbeddingServer() as server:
        yield server


@pytest.fixture
def texts(shop, model, embedder):
    """A suite of free text, in which v2 only apologises."""
    model.reply = answering({"v1 A": REFUND, "v2 A": SORRY})

    def write(similar=None, gate=None, hosted=True, **options):
        server = (
            {"model": "openai/embed", "base_url": embedder.url, "price": PRICE} if hosted else {}
        )
        return shop(
            [{"id": "A", "input": {"text": "A"}}],
            target={"price": {"input": 0, "output": 0}},
            checks={"meaning": {"similar": server | (similar or {}), **options}},
            routing=None,
            output_contract=None,
            gate=gate,
        )

    return write


def test_the_mark_is_the_cosine_to_the_reference_and_the_call_is_paid(texts, model, embedder):
    model.reply = "red green blue black"
    run = cleargate.evaluate(texts({"reference": "red"}, {"draws": 1}))
    assert (run.grades[0].mean, run.calls, run.usage.cost) == (0.5, 1, 5)
    assert embedder.requests == [["red green blue black", "red"]]


def test_the_reference_may_come_from_the_input(texts, model):
    model.reply = "a"
    assert cleargate.evaluate(texts({"reference_from": "text"})).grades[0].mean == 1


@pytest.mark.parametrize("similar", [{"reference": REFUND[0]}, {}])
def test_a_change_of_meaning_blocks_with_nothing_but_the_baseline_file(
    texts, similar, cli, monkeypatch
):
    suite = texts(similar)
    cleargate.record_baseline(suite)
    assert "refund" not in (suite / "baseline.json").read_text()
    monkeypatch.setenv("CLEARGATE_STORE", "elsewhere")
    same, other = (cleargate.evaluate(suite, prompt=version) for version in ("v1", "v2"))
    assert (same.verdict, abs(same.grades[0].change) < 0.05) == ("CLEAR", True)
    assert (other.verdict, other.grades[0].mean) == ("BLOCKED", 0)
    assert cli("baseline", suite, "--prompt=v2").code == 2
    assert cli("baseline", suite, "--prompt=v2", "--accept=It may only apologise").code == 0
    assert cleargate.evaluate(suite, prompt="v2").verdict == "CLEAR"


def test_wobble_compares_the_answers_with_each_other(texts, cli, tmp_path):
    suite = texts()
    cleargate.record_baseline(suite)
    assert cli("wobble", suite, "--prompt=v2", "--json=out.json").code == 0
    assert json.loads((tmp_path / "out.json").read_text())["false_blocks"]["rate"] <= 0.01


def test_a_resumed_run_pays_only_for_the_missing_embeddings(texts, model, embedder, cli):
    suite = texts({"reference": "refund"})
    too_long = Raw({"error": {"message": "The input is too long."}}, 400)
    embedder.fault = lambda given: too_long if given[0] == REFUND[1] else None
    assert cleargate.evaluate(suite).verdict == "INCOMPLETE"
    embedder.fault = lambda given: None
    assert cleargate.evaluate(suite, resume=True).verdict == "CLEAR"
    assert cli("run", suite, "--rejudge=last").code == 0
    assert (len(model.requests), len(embedder.requests)) == (3, 4)


@pytest.mark.parametrize(
    "body",
    [
        b"<html>",
        {"data": []},
        {"data": [{"embedding": [1]}]},
        {"data": [{"embedding": [0, 0]}, {"embedding": [1, 0]}]},
        {"data": [{"embedding": [1]}, {"embedding": [1, 0]}]},
        {"data": [{"embedding": None}, {"embedding": [1]}]},
        {"data": [{"embedding": ["1"]}, {"embedding": [1]}]},
        b'{"data": [{"embedding": [NaN]}, {"embedding": [1]}]}',
    ],
)
def test_a_response_without_embeddings_gives_no_verdict(texts, embedder, body):
    embedder.fault = lambda given: Raw(body)
    assert cleargate.evaluate(texts({"reference": "refund"}, {"draws": 1})).verdict == "INCOMPLETE"


def test_the_key_is_sent_and_a_refused_one_stops_the_run(texts, embedder, monkeypatch):
    embedder.key = "sk-for-embeddings"
    run = cleargate.evaluate(texts())
    assert (run.verdict, "OPENAI_API_KEY" in run.reasons[-1]) == ("INCOMPLETE", True)
    monkeypatch.setenv("OPENAI_API_KEY", embedder.key)
    assert cleargate.evaluate(texts()).verdict == "CLEAR"


def test_a_missing_field_fails_without_a_call(texts, embedder):
    run = cleargate.evaluate(texts({"field": "reply"}))
    assert (run.verdict, embedder.requests) == ("BLOCKED", [])


@pytest.mark.parametrize("name", ["./nothing/here", "prompts", "broken"])
def test_a_folder_that_is_no_model_is_refused_before_any_call(texts, cli, model, name):
    suite = texts({"model": f"local/{name}"}, hosted=False)
    (suite / "broken").mkdir()
    for file in ("model.onnx", "tokenizer.json"):
        (suite / "broken" / file).write_text("{")
    printed = cli("run", suite)
    assert (printed.code, "tokenizer.json" in printed.err, model.requests) == (2, True, [])


@pytest.mark.model
def test_the_default_model_blocks_a_refusal_and_reads_to_the_end_of_a_long_answer(texts, model):
    suite = texts(hosted=False)
    cleargate.record_baseline(suite, draws=8)
    assert [cleargate.evaluate(suite, prompt=v).verdict for v in ("v1", "v2")] == [
        "CLEAR",
        "BLOCKED",
    ]
    start = "Thank you for writing to us. " * 80
    model.reply = start + "The volcano erupted at dawn. " * 80
    run = cleargate.evaluate(texts({"reference": start}, {"draws": 1}, hosted=False))
    assert 0.4 < run.grades[0].mean < 0.9


@pytest.mark.model
def test_the_default_model_sees_the_subject_but_no_negation_or_number():
    found = {edit: median(each) for edit, each in marks().items()}
    assert min(found["negated"], found["one number changed"]) > found["paraphrased"] > 0.7
    assert max(found["a refusal"], found["another subject"]) < 0.2
