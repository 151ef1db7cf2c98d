import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from cleargate.dashboard.briefs import Briefs
from cleargate.dashboard.story import trends
from cleargate.runs.driver import run_suite
from cleargate.runs.options import Options
from cleargate.store import Store
from cleargate.suite.load import load_suite
from tests.monitor.review.desk import ME, SHIFTED
from tests.reports.formats import text_of
from tests.workshop import answering, fixture, say, write_yaml


def text(response):
    return text_of(response.text)


@pytest.fixture
def suite(shop, model, cli):
    """A baseline; then v1, v2 (which breaks B), v2 on A alone, and a comparison."""
    folder = shop([fixture(id) for id in "ABCD"])
    model.reply = answering({"v2 B": say("slow")})
    cli("baseline", folder)
    for options in ({}, {"prompt": "v2"}, {"prompt": "v2", "ids": ("A",)}, {"kind": "compare"}):
        run_suite(folder, Options(**options))
    return load_suite(folder)


def test_an_empty_store_has_every_page_and_bad_addresses_are_told_so(view, shop):
    client = view(shop([fixture("A")]))
    paths = ["/", "/compare", "/flaky", "/drift", "/review", "/review/approvals", "/review/promote"]
    paths += ["/?from=-1&kind=x", "/review?at=²"]
    assert {client.get(path).status_code for path in paths} == {200}
    for path in ("/nothing", "/runs/x", "/runs/..%2F..", "/drift?week=x", "/runs/" + "x" * 300):
        assert client.get(path).status_code == 404
    assert "no execution 'x'" in text(client.get("/review?ref=x"))
    assert client.post("/review", content=b"x" * 4_000_001).status_code == 413


def test_trends_join_only_full_runs(suite):
    found = {plot.title: plot for plot in trends(Briefs(suite.store).read().briefs[1:])}
    assert [*found] == ["Passed", "path", "Calibration error", "Median latency"]
    passed = found["Passed"]
    assert [(mark.y, mark.shape, "hollow" in mark.look) for mark in passed.marks] == [
        (1, "square", False),
        (1, "circle", False),
        (0.75, "cross", False),
        (1, "circle", True),
    ]
    assert (passed.lines[0].points, passed.latest) == ([(1, 1), (2, 0.75)], "3 of 4")


def test_history_keeps_other_kinds_apart_and_survives_a_damaged_run(view, suite):
    client = view(suite.folder)
    assert "Showing 5 of 5" in text(client.get("/"))
    assert "Showing 1 of 1" in text(client.get("/?kind=compare"))
    suite.store.put_bytes("runs", "3000.json", b"{")
    page = text(client.get("/?kind=all"))
    assert "3000.json: the record is damaged" in page
    assert "Showing 5 of 5" in page
    broken = client.get("/status")
    assert (broken.status_code, [*broken.json()]) == (503, ["error"])


def test_a_run_is_read_in_full_only_once(suite, monkeypatch):
    first = Briefs(suite.store).read()
    next((suite.store.local / "briefs-1").iterdir()).write_text("torn")
    read, get = [], Store.get_bytes
    monkeypatch.setattr(Store, "get_bytes", lambda *given: read.append(given) or get(*given))
    assert (Briefs(suite.store).read(), len(read)) == (first, 1)


def test_any_two_runs_stand_side_by_side(view, suite):
    _, v1, v2, partial, _ = suite.store.names("runs")
    client = view(suite.folder)
    page = text(client.get("/compare", params={"b": v2}))
    assert page == text(client.get("/compare", params={"a": v1, "b": v2}))
    assert "1 of 4, the worst first" in page
    assert "B outcome fast 0.90 → slow 0.90 1/1 → 0/1" in page
    assert "Passed 4 of 4 3 of 4" in page
    assert "they share 1" in text(client.get("/compare", params={"a": v1, "b": partial}))


def test_runs_differ_in_confidence_or_wording_alone(view, suite, model):
    v1 = suite.store.names("runs")[1]
    moved = {"A": say(why="Because"), "B": say(confidence=0.88), "C": say(confidence=0.7)}
    model.reply = answering(moved)
    run_suite(suite.folder, Options())
    page = text(view(suite.folder).get("/compare", params={"a": v1}))
    assert re.findall(r"(\w) (\w+) fast 0.90 → fast (\S+)", page) == [
        ("C", "confidence", "0.70"),
        ("B", "confidence", "0.88"),
        ("A", "answer", "0.90"),
    ]


def test_a_run_that_is_damaged_after_it_was_listed_is_skipped_with_a_note(view, suite):
    Briefs(suite.store).read()
    newest = max((suite.store.local / "runs").iterdir())
    newest.write_text(newest.read_text()[:100])
    client = view(suite.folder)
    page = text(client.get("/compare"))
    assert f"{newest.name}: the record is damaged" in page
    assert "Cases that differ" in page


def test_a_first_baseline_with_a_known_failure_is_shown_as_a_baseline(view, shop, model, cli):
    folder = shop([fixture("A"), fixture("B", "slow")])
    cli("baseline", folder)
    client = view(folder)
    assert "cleargate run" in text(client.get("/compare"))
    [id] = load_suite(folder).store.names("runs")
    cli("run", folder)
    page = text(client.get(f"/runs/{id}"))
    assert ("BASELINE" in page, "1 passed, 1 known failure of 2" in page) == (True, True)
    assert "Record one" not in page
    for path in (f"/runs/{id}", "/", "/compare"):
        assert not re.search(
            "blocked|regress", text(client.get(path)).replace("run blocked", ""), re.I
        )


def test_a_fixture_is_flaky_only_if_nothing_changed(view, suite, model):
    client = view(suite.folder)
    assert "NONE FLAKY" in text(client.get("/flaky"))
    model.reply = answering({"C": [say(), say("no")], "D": [say(), say(), say(), say("no")]})
    run_suite(suite.folder, Options(draws=4))
    run_suite(suite.folder, Options(draws=4, rejudge="last"))
    # Only that run has several tries. Judging it again adds none.
    assert re.findall(r"(\w) 1 of 1 (\d of \d)", text(client.get("/flaky"))) == [
        ("C", "2 of 4"),
        ("D", "1 of 4"),
    ]


def test_the_status_route_tells_of_a_hold_until_it_is_reviewed(view, desk):
    desk.week(SHIFTED).drift("--no-replay")
    client = view(desk.folder)
    assert client.get("/status").json() == desk.status()[1]
    assert client.get("/status").json()["hold"] is True
    assert "CRITICAL" in text(client.get("/drift?week=2026-W20"))
    for entry in desk.entries():
        if entry.flagged:
            client.post("/review", data={"ref": entry.item.ref, "agree": "", "by": "Your Name"})
    assert client.get("/status").json()["hold"] is False


def test_a_refused_review_keeps_its_note_and_no_page_shows_a_personal_column(view, queued):
    client, ref = view(queued.folder), queued.entries()[3].item.ref
    refused = client.post("/review", data={"ref": ref, "right_path": "x", "by": "Me", "note": "Hm"})
    assert (refused.status_code, queued.reviews()) == (400, {})
    assert "'x' is not a path of this suite" in text(refused)
    assert ">Hm</textarea>" in refused.text
    assert f'value="{ref}"' in refused.text
    assert not re.search(r"person\d+@", refused.text)


def test_only_text_that_was_shown_is_promoted(view, queued):
    client = view(queued.folder)
    form = {"ref": queued.entries()[0].item.ref, "right_path": "no", "by": "Your Name"}
    client.post("/review", data=form)
    [seal] = re.findall(r'name="draft" value="([^"]+)"', client.get("/review/promote").text)
    assert "no disagreement is ticked" in text(client.post("/review/promote"))
    client.post("/review", data=form | {"note": "Added since"})
    assert "changed after this page" in text(client.post("/review/promote", data={"draft": seal}))
    assert len(queued.suite.fixtures) == 2


def test_ticking_nothing_approves_nothing(view, suite, model):
    model.reply = say(confidence=0.7)
    run = run_suite(suite.folder, Options())
    refused = view(suite.folder).post("/review/approvals", data={"run": run.run_id, "by": "Me"})
    assert "no fixture is ticked" in text(refused)
    assert ("Approvals 4" in text(refused), suite.store.names("approvals")) == (True, [])


def test_a_run_that_can_no_longer_ship_is_not_approved_and_the_page_says_why(view, suite, model):
    model.reply, client = say(confidence=0.7), view(suite.folder)
    assert "Approvals 0" in text(client.get("/review"))
    run = run_suite(suite.folder, Options())
    assert "Approvals 4" in text(client.get("/review"))
    assert "v1 cannot ship until a person approves 4 fixtures" in text(client.get("/"))
    form = {"run": run.run_id, "by": "Me", "id": "A"}
    newer = run_suite(suite.folder, Options())
    assert f"would use run {newer.run_id}" in text(client.post("/review/approvals", data=form))

    write_yaml(suite.folder / "fixtures.yaml", [fixture(id) for id in "ABCDE"])
    refused = client.post("/review/approvals", data=form | {"run": newer.run_id})
    assert (refused.status_code, suite.store.names("approvals")) == (400, [])
    page = text(client.get("/review/approvals"))
    assert re.search("can no longer ship.*fixtures changed since that run", page)
    assert "Approvals 0" in page
    assert "until a person approves" not in text(client.get("/"))


def test_a_hold_is_released_on_the_page_and_the_overview_says_that_it_ended(view, desk):
    desk.week(SHIFTED).drift("--no-replay")
    client = view(desk.folder)
    desk.suite.store.put_bytes("runs", "3000.json", b"{")
    assert "HOLD" in text(client.get("/"))
    [name] = re.findall(r'name="hold" value="([^"]+)"', client.get("/review/holds").text)
    form = {"week": "2026-W20", "hold": name, "by": "Ann", "reason": "Rolled back"}
    for wrong in ({"hold": "another"}, {"reason": " "}, {"by": ""}):
        assert client.post("/review/holds", data=form | wrong).status_code == 400
    assert client.post("/review/holds", data=form).status_code == 303
    assert "Ann released the hold of 2026-W20: Rolled back" in text(client.get("/review/holds"))


def test_of_reviewers_who_save_at_the_same_moment_only_one_is_recorded(view, queued):
    client, ref = view(queued.folder), queued.entries()[0].item.ref
    forms = [{"ref": ref, "choice": "agree", "seen": "", "by": f"Person {n}"} for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        codes = pool.map(lambda form: client.post("/review", data=form).status_code, forms)
    assert sorted(codes) == [303, 400, 400, 400, 400, 400]


def test_a_form_that_names_no_earlier_review_replaces_it_and_is_told(view, queued):
    client, ref = view(queued.folder), queued.entries()[0].item.ref
    queued.review("agree", ref, *ME)
    form = {"ref": ref, "right_path": "no", "by": "Bob"}
    assert "by Your Name (agree)" in text(client.post("/review", data=form, follow_redirects=True))
    assert "by Bob (disagree → no)" in queued.review("agree", ref, *ME).out
    assert "replaced" not in queued.review("agree", ref, *ME).out


def test_the_queue_is_filtered_and_the_filter_outlasts_a_save(view, desk):
    desk.week(SHIFTED).drift("--no-replay")
    client = view(desk.folder)
    near = [entry.item for entry in desk.entries() if entry.why == "near threshold"]
    assert f"{len(near)} waiting" in text(client.get("/review?why=near+threshold"))
    assert "1 waiting · Show all" in text(client.get("/review", params={"find": near[1].id}))
    assert "Nothing that waits matches" in text(client.get("/review?path=no"))
    form = {"ref": near[0].ref, "choice": "agree", "by": "Ada", "why": "near threshold"}
    page = text(client.post("/review", data=form, follow_redirects=True))
    assert (f"{len(near) - 1} waiting" in page, near[1].id in page) == (True, True)


def test_duplicates_do_not_wait_to_be_promoted_and_a_promoted_review_warns(view, queued):
    first, *twins = (entry.item.ref for entry in queued.entries()[:3])
    queued.review("disagree", first, *twins, "--path", "no", *ME)
    assert queued.review("promote").code == 0
    assert queued.status()[1]["queue"]["to_promote"] == 0
    assert "does not change its fixture" in text(view(queued.folder).get(f"/review?ref={first}"))
    assert "does not change its fixture" in queued.review("agree", first, *ME).out


def test_what_cannot_be_promoted_can_be_taken_off_the_list(view, queued):
    first, second = (entry.item.ref for entry in queued.entries()[:2])
    queued.review("disagree", first, "--path", "no", *ME)
    queued.review("promote")
    queued.review("disagree", second, "--path", "fast", *ME)
    client = view(queued.folder)
    assert "Promote 1" in text(client.get("/review/promote"))
    page = client.post("/review/promote/dismiss", data={"skipped": second}, follow_redirects=True)
    assert ("Promote 0" in text(page), len(queued.suite.fixtures)) == (True, 3)
