import json

import pytest

import cleargate
from cleargate.errors import InputError, Refusal
from cleargate.model.trace import ToolCall


@pytest.fixture
def app(write):
    def suite(source, fixtures=None, files=None, **target):
        target = {"python": "app.py:answer"} | target
        return write(target, {"app.py": source} | (files or {}), fixtures)

    return suite


def body(*lines, define="def"):
    head = f"import asyncio, datetime, sys, threading\n{define} answer(input):\n"
    return head + "".join(f"    {line}\n" for line in lines)


@pytest.mark.parametrize("define", ["def", "async def"])
def test_a_result_is_the_answer(app, draw, define):
    answer = draw(app(body("return {input: datetime.date(2027, 1, 2)}", define=define)))
    assert json.loads(answer.text) == {"hello": "2027-01-02"}


@pytest.mark.parametrize("define", ["def", "async def"])
@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (app/app.py:3)"),
        ("sys.exit(0)", "sys.exit(0)"),
        ("next(iter([]))", "StopIteration"),
        ("raise TimeoutError('the database')", "TimeoutError: the database"),
        ("raise asyncio.CancelledError", "cancelled"),
    ],
)
def test_raising_is_an_error_and_never_a_verdict(app, cli, define, line, said):
    printed = cli("run", app(body(line, define=define)), "--json", "run.json")
    assert printed.code == 3
    assert said in " ".join(printed.text.split())
    assert "Traceback" not in printed.text


@pytest.mark.parametrize(
    "source",
    [body("threading.Event().wait(5)"), body("await asyncio.Event().wait()", define="async def")],
)
def test_a_hang_ends_at_the_fixtures_own_timeout(app, draw, source):
    folder = app(source, [{"input": "a", "timeout": 0.02}])
    assert draw(folder).error == "no answer within 0.02 s"


def test_what_it_prints_is_no_part_of_the_answer(app, draw):
    assert draw(app(body("print('debug')", "return 'ok'"))).text == "ok"


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["return None"], "returned None"),
        (["return {'lock': threading.Lock()}"], "not JSON"),
        (["ring = []", "ring.append(ring)", "return ring"], "not JSON"),
        (["return {(1, 2): 3}"], "not JSON"),
        (["return (1 / n for n in [0])"], "not JSON"),
        (["return 'x' * 11_000_000"], "over 10 MB"),
    ],
)
def test_a_result_that_production_could_not_use_is_a_violation(app, lines, said):
    [result] = cleargate.evaluate(app(body(*lines))).fixtures
    assert result.status == "CONTRACT_VIOLATION"
    assert said in result.reasons[0]


def test_settings_are_passed_and_a_draw_cannot_change_the_next(app, draw):
    source = "def answer(input, seen):\n    seen.append(input)\n    return seen"
    answers = draw(app(source, settings={"seen": [1]}), times=2)
    assert [answer.text for answer in answers] == ['[1, "hello"]'] * 2


@pytest.mark.parametrize(
    ("source", "target", "said"),
    [
        (body("return 1"), {"settings": {"top": 3}}, "unexpected keyword argument 'top'"),
        ("def answer(input, top): ...", {}, "missing a required argument: 'top'"),
        ("answer = 3", {}, "is not a function"),
        ("def anser(input): ...", {}, "Did you mean 'anser'"),
        ("import sys\nsys.exit(0)", {}, "cannot be imported"),
        (body("return 1"), {"version_files": "rules/*"}, "matches no file"),
        (body("return 1"), {"staging": "http://127.0.0.1"}, "staging would do nothing"),
    ],
)
def test_mistakes_are_found_before_any_call(app, source, target, said):
    with pytest.raises(InputError, match=said):
        cleargate.evaluate(app(source, **target))


def test_version_files_are_the_versions_text(app):
    folder = app(body("return 'ok'"), files={"r/a.txt": "a\n"}, version_files="r", prompt="v1")
    cleargate.record_baseline(folder)
    (folder / "r/a.txt").write_bytes(b"a\r\n")
    assert cleargate.evaluate(folder).verdict == "CLEAR"
    (folder / "r/b.txt").write_text("b")
    with pytest.raises(Refusal, match="text of version v1 differs"):
        cleargate.evaluate(folder)
    assert cleargate.evaluate(folder, prompt="v2").verdict == "CLEAR"


def test_it_runs_live_even_with_a_cache(app, draw, tmp_path):
    folder = app("asked = []\ndef answer(input):\n    asked.append(1)\n    return len(asked)")
    assert [draw(folder, cache=tmp_path / "cache").text for _ in range(2)] == ["1", "2"]


@pytest.mark.parametrize(
    "reported",
    [
        {"name": "find", "arguments": {"id": 7}, "result": {"ok": 1}},
        {"function": {"name": "find", "arguments": '{"id": 7}'}, "output": '{"ok": 1}'},
        {"type": "tool_use", "name": "find", "input": {"id": 7}, "result": {"ok": 1}},
        {"action": {"tool": "find", "toolInput": {"id": 7}}, "observation": '{"ok": 1}'},
    ],
)
def test_an_application_may_report_its_own_tool_calls(app, draw, reported):
    source = body(f"return {{'reply': 'done', 'trace': {{'calls': [{reported}]}}}}")
    answer = draw(app(source, response={"answer": "reply", "tool_calls": "trace.calls"}))
    assert answer.text == "done"
    assert answer.tool_calls == (ToolCall("find", {"id": 7}, {"ok": 1}),)


def test_a_reported_refusal_is_a_failed_call(app, draw):
    answer = draw(app(body("return {'tool_calls': [{'name': 'pay', 'error': 'no funds'}]}")))
    assert answer.tool_calls == (ToolCall("pay", None, "no funds", failed=True),)


def test_a_missing_report_is_not_read_as_no_tool_ran(app, draw):
    folder = app(body("return {'reply': 'done'}"), response={"tool_calls": "steps"})
    assert draw(folder).flaw == "the response has no list at steps"
