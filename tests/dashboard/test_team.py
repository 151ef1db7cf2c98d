"""Sign-off, and several suites, in the dashboard."""

import re

from cleargate import evaluate, record_baseline
from tests.workshop import answering, fixture, say, write_suite, write_yaml


def test_a_second_person_signs_off_after_the_sample(shop, model, view, cli):
    suite = shop([fixture("A"), fixture("B")], release={"sign_off": True})
    record_baseline(suite)
    model.reply = answering({"v2 B": say(note="<b>a new word</b>")})
    run = evaluate(suite, "v2")
    client = view(suite)
    page = client.get("/review/approvals").text
    assert "&lt;b&gt;a new word" in page
    assert page.index(">B</a>") < page.index(">A</a>")
    signed = client.post(
        "/review/approvals", data={"run": run.run_id, "by": "Bo"}, follow_redirects=True
    )
    assert ("Signed off." in signed.text, "Nothing awaits" in signed.text) == (True, True)
    assert cli("release", suite, "--prompt", "v2", "--by", "Ada").code == 0


def test_each_of_several_suites_keeps_to_its_own_pages(tmp_path, model, view):
    suites = [
        write_suite(tmp_path / name, model.url, [fixture("A")], name=name)
        for name in ("café 1", "café")
    ]
    for suite in suites:
        record_baseline(suite)
        evaluate(suite)
    client = view(suites)
    roots = re.findall(r'href="(/suites/[^"]+)/"', client.get("/").text)
    assert roots == ["/suites/caf%C3%A9%201", "/suites/caf%C3%A9"]
    for root in roots:
        for path in ("/", "/runs/last", "/review", "/review/holds", "/flaky", "/drift", "/compare"):
            page = client.get(root + path)
            links = set(re.findall(r'(?:href|action)="(/[^"]*)"', page.text)) - {"/"}
            assert (
                page.status_code,
                [link for link in links if not link.startswith(f"{root}/")],
            ) == (200, [])
    assert [status["suite"] for status in client.get("/status").json()["suites"]] == [
        "café 1",
        "café",
    ]
    assert client.get(f"{roots[1]}/status").json()["suite"] == "café"
    assert client.get("/review").status_code == 404


def test_an_approval_is_withdrawn_until_the_release(shop, model, view, cli, slack):
    suite = shop([fixture("A")], release={"sign_off": True})
    record_baseline(suite)
    run, client = evaluate(suite, "v2"), view(suite)
    form, release = (
        {"run": run.run_id, "by": "Bo"},
        ("release", suite, "--prompt", "v2", "--by", "Ada"),
    )
    client.post("/review/approvals", data=form)
    assert "Bo approved its release" in client.get("/review/approvals").text
    withdrawn = client.post("/review/approvals/withdraw", data=form | {"note": "a slip"})
    assert (withdrawn.status_code, slack.headers[-1]) == (303, "APPROVAL WITHDRAWN: shop v2")
    assert cli(*release).code == 2
    assert client.post("/review/approvals/withdraw", data=form).status_code == 400

    approve = ("approve", suite, "--prompt", "v2", "--by", "Bo")
    assert cli(*approve).code == cli(*approve, "--withdraw").code == 0
    assert cli(*release).code == 2
    assert cli(*approve).code == cli(*release).code == 0
    assert "too late" in cli(*approve, "--withdraw").err
    history = cli("history", suite).out
    assert (history.count("withdrew the approval of Bo"), "Reason: a slip" in history) == (2, True)


def test_a_form_from_before_a_withdrawal_approves_nothing(shop, view, cli):
    suite = shop([fixture("A")], release={"sign_off": True})
    record_baseline(suite)
    run, client = evaluate(suite, "v2"), view(suite)
    form = {"run": run.run_id, "by": "Bo", "withdrawals": "0"}
    assert client.post("/review/approvals", data=form).status_code == 303
    text = (suite / "prompts/v2.md").read_text()
    (suite / "prompts/v2.md").write_text(f"{text} edited")
    assert cli("approve", suite, "--withdraw", "--by", "Cy").code == 0
    (suite / "prompts/v2.md").write_text(text)
    assert "was withdrawn after this page" in client.post("/review/approvals", data=form).text
    assert cli("deploy", suite, "--prompt", "v2", "--by", "Ada").code == 2


def test_a_sample_shows_a_tool_call_that_is_new_beside_the_same_answer(tmp_path, cli):
    app = "def answer(input):\n    return {'text': 'Done.', 'calls': [{'name': '%s'}]}\n"
    target = {"python": "app.py:answer", "response": {"answer": "text", "tool_calls": "calls"}}
    write_yaml(
        tmp_path / "suite.yaml", {"name": "app", "target": target, "release": {"sign_off": True}}
    )
    case = {"id": "A", "input": "a", "checks": {"done": {"text": {"contains": "Done"}}}}
    write_yaml(tmp_path / "fixtures.yaml", [case])
    (tmp_path / "app.py").write_text(app % "look_up")
    record_baseline(tmp_path)
    (tmp_path / "app.py").write_text(app % "delete_account")
    evaluate(tmp_path)
    shown = cli("approve", tmp_path).out
    assert ("A (changed)" in shown, "delete_account()" in shown) == (True, True)
