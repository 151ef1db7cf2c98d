from datetime import date

import pytest
from dateutil.relativedelta import relativedelta
from hypothesis import given, settings
from hypothesis import strategies as st

import cleargate
from cleargate.errors import InputError
from cleargate.runs.driver import run_suite
from cleargate.runs.options import Options
from cleargate.suite.dates import dated
from cleargate.suite.load import load_suite

ECHO = {"app.py": "def answer(input):\n    return input"}
DUE = {"input": {"due": "+6 weeks"}, "expect": {"due": "+42 days"}}


@pytest.fixture
def on(monkeypatch):
    monkeypatch.setenv("CLEARGATE_TODAY", "2027-01-31")
    return lambda day: monkeypatch.setenv("CLEARGATE_TODAY", day)


@pytest.fixture
def echo(write, on):
    return lambda *fixtures, **keys: write({"python": "app.py:answer"}, ECHO, fixtures, **keys)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("+6 weeks", "2027-03-14"),
        ("-1 day", "2027-01-30"),
        ("+1 month", "2027-02-28"),
        ("+1 year +1 month", "2028-02-29"),
        ("from <today> to <today +2 days>", "from 2027-01-31 to 2027-02-02"),
        ("by <today +6 weeks: %d.%m.%Y>", "by 14.03.2027"),
        ("6 weeks", "6 weeks"),
        ("delivery takes +6 weeks", "delivery takes +6 weeks"),
        ("<todays-offer> <today is fine>", "<todays-offer> <today is fine>"),
    ],
)
def test_spellings(written, meant):
    assert dated({"a": [written]}, date(2027, 1, 31)) == {"a": [meant]}


@settings(deadline=None, database=None)
@given(
    st.dates(date(1990, 1, 1), date(2100, 1, 1)),
    st.integers(-500, 500),
    st.sampled_from(["days", "weeks", "months", "years"]),
)
def test_steps_agree_with_dateutil(day, count, unit):
    assert dated(f"{count:+} {unit}", day) == str(day + relativedelta(**{unit: count}))


def test_the_baseline_holds_as_days_pass(echo, on):
    folder = echo(DUE, checks={"soon": {"fields": {"due": {"one_of": ["+6 weeks", "<today>"]}}}})
    cleargate.record_baseline(folder)
    before = cleargate.evaluate(folder)
    on("2027-06-01")
    after = cleargate.evaluate(folder)
    assert (after.verdict, after.fixtures[0].status, after.notes) == ("CLEAR", "PASS", ())
    assert after.fingerprints == before.fingerprints
    assert load_suite(folder).fixtures[0].input == {"due": "2027-07-13"}


def test_another_offset_is_an_edit_and_a_wrong_date_fails(echo):
    cleargate.record_baseline(echo(DUE))
    run = cleargate.evaluate(echo(DUE | {"expect": {"due": "+41 days"}}))
    assert (run.verdict, run.changes.edited) == ("BLOCKED", ("A",))


def test_stored_answers_are_judged_by_their_own_day(echo, on):
    folder = echo(DUE)
    cleargate.evaluate(folder)
    on("2027-06-01")
    run = run_suite(folder, Options(rejudge="last"))
    assert (run.verdict, run.calls, run.today) == ("CLEAR", 0, date(2027, 1, 31))


def test_a_run_resumed_on_the_next_day_keeps_its_dates(echo, on):
    folder = echo(DUE, DUE | {"id": "B"})
    assert run_suite(folder, Options(max_calls=1)).verdict == "INCOMPLETE"
    on("2027-02-01")
    run = run_suite(folder, Options(resume=True))
    assert (run.verdict, run.today) == ("CLEAR", date(2027, 1, 31))
    assert "Resumed with 1 answers" in " ".join(run.notes)
    assert run_suite(folder, Options(resume=True)).today == date(2027, 2, 1)


def test_a_suite_can_keep_them_as_text(echo):
    assert load_suite(echo(DUE, relative_dates=False)).fixtures[0].input == {"due": "+6 weeks"}


@pytest.mark.parametrize(
    ("written", "said"),
    [("<today +6 wekes>", "is not a relative date"), ("+99999 years", "off the calendar")],
)
def test_a_bad_date_names_its_fixture(echo, written, said):
    with pytest.raises(InputError, match=f"fixtures.yaml:1: fixture A: .*{said}"):
        cleargate.evaluate(echo({"input": written}))


def test_a_bad_today_is_refused(echo, on):
    on("31/01/2027")
    with pytest.raises(InputError, match="CLEARGATE_TODAY is '31/01/2027'"):
        load_suite(echo(DUE))
