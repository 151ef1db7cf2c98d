import tracemalloc

from cleargate import draws_frame, evaluate
from tests.workshop import write_yaml


def suite_of(folder, code, fixtures, draws):
    (folder / "app.py").write_text(code)
    spec = {"name": "large", "target": {"python": "app.py:answer"}, "gate": {"draws": draws}}
    write_yaml(folder / "suite.yaml", spec | {"fixtures": fixtures})
    return folder


def test_answers_up_to_the_limit_are_stored_whole(tmp_path):
    sizes = [1_100_000, 10, 9_000_000, 2_500_000]
    fixtures = [{"id": str(n), "input": n, "expect": {"$": {"pattern": "^x"}}} for n in sizes]
    suite = suite_of(tmp_path, "def answer(size): return 'x' * size", fixtures, 3)
    run = evaluate(suite)
    assert run.verdict == "CLEAR"
    assert list(draws_frame(suite, run)["text"].str.len()) == [n for n in sizes for _ in range(3)]


def test_a_large_input_is_kept_once_however_often_it_is_drawn(tmp_path):
    fixtures = [{"id": str(n), "input": str(n) * 100_000, "expect": "ok"} for n in range(10)]
    suite = suite_of(tmp_path, "def answer(input): return 'ok'", fixtures, 40)
    evaluate(suite, draws=1)  # so that no import is counted
    tracemalloc.start()
    run = evaluate(suite)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 10 * 100_000  # a copy for each draw would be twice this
    assert set(draws_frame(suite, run)["input"].str.len()) == {100_000}
