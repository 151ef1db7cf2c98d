"""`run --base-ref`: a branch cannot judge itself."""

import json
from pathlib import Path

import pytest

from cleargate import evaluate, record_baseline
from tests.parity.shop import CASES, HALF, KINDS, Shop, as_parameters
from tests.repository import commit, git
from tests.servers.loopback import LoopbackServer, Raw


@pytest.fixture(params=as_parameters(KINDS))
def branch(request, tmp_path, model, without_sockets, cli):
    """A suite on a branch of `main`, which has the baseline of v1. Its store is empty, as in CI."""
    shop = Shop(tmp_path / "repository/shop", request.param, model.url, cli)
    model.reply = shop.reply
    shop.write()
    shop.keep(CASES)
    shop.check()
    shop.version("v1")
    record_baseline(shop.folder)
    shop.empty_store()
    git(shop.folder.parent, "init", "-q", "-b", "main")
    commit(shop.folder)
    git(shop.folder, "switch", "-qc", "edit")
    return shop


def judged(shop, version="v2"):
    if (shop.folder / ".cleargate").exists():
        shop.empty_store()
    return evaluate(shop.folder, version, base_ref="main")


def test_a_harmless_edit_with_its_baseline_is_plainly_clear(branch):
    record_baseline(branch.folder, branch.version("v2"))
    run = judged(branch)
    assert (run.headline, run.baseline.prompt_version, len(run.reasons)) == ("CLEAR", "v1", 1)


def test_an_accepted_fall_is_clear_and_comes_first_with_its_reason(branch):
    record_baseline(branch.folder, branch.version("v2", HALF), accept="billing moved")
    printed = branch.command("run", "v2", "--base-ref", "main", "--markdown", "summary.md")
    headline, _, first, *_ = Path("summary.md").read_text().splitlines()
    assert (printed.code, "accepted fall" in headline, "billing moved" in first) == (0, True, True)
    assert judged(branch, branch.version("v3", CASES)).verdict == "BLOCKED"


@pytest.mark.parametrize("way", ["deleted", "moved", "acceptance cut out"])
def test_a_fall_that_the_branch_hid_is_blocked(branch, way):
    file = branch.folder / "baseline.json"
    if way == "deleted":
        file.unlink()
    elif way == "moved":
        branch.write(baseline="other.json")
    record_baseline(branch.folder, branch.version("v2", HALF), accept="hidden")
    if way == "acceptance cut out":
        file.write_text(json.dumps(branch.baseline | {"accepted": []}))
    assert branch.run("v2").verdict == "CLEAR"
    assert judged(branch).verdict == "BLOCKED"


def test_removed_cases_come_first(branch):
    branch.keep(range(12, 24))
    record_baseline(branch.folder, new=True)
    run = judged(branch, branch.version("v2", HALF))
    assert run.headline == "CLEAR (tests changed)"
    assert run.reasons[0].startswith("This branch removed")


def test_a_rewritten_check_comes_first(branch):
    branch.check("True")
    run = judged(branch, branch.version("v2", HALF))
    assert (run.verdict, run.reasons[0]) == ("CLEAR", "This branch rewrote checks: good.")


@pytest.mark.parametrize(("base_fails_too", "verdict"), [(True, "CLEAR"), (False, "BLOCKED")])
def test_new_known_failures_count_only_if_the_bases_version_has_them(
    branch, base_fails_too, verdict
):
    added = range(24, 42)
    branch.version("v1", added if base_fails_too else ())
    record_baseline(branch.folder, branch.version("v2", added))
    branch.keep(range(42))
    record_baseline(branch.folder, new=True)
    assert judged(branch).verdict == verdict


def test_counts_that_the_branch_added_for_the_bases_version_need_no_calls_to_it(branch):
    branch.version("v1", range(24, 42))
    branch.keep(range(42))
    record_baseline(branch.folder, new=True)
    branch.lose_version("v1")
    assert judged(branch, branch.version("v2", range(24, 42))).headline == "CLEAR"


def test_without_a_base_an_unreleased_acceptance_comes_first_too(office):
    office.wrong.add("v2 A")
    office.cli("baseline", office.first, "--prompt", "v2", "--accept", "billing moved")
    assert (
        evaluate(office.first, "v2")
        .reasons[0]
        .startswith('Git User accepted 1 fall, with the reason "billing moved": A: path is slow')
    )


def test_a_new_suite_says_that_it_judges_itself(office):
    git(office.first, "switch", "-q", "--orphan", "empty")
    git(office.first, "commit", "-q", "--allow-empty", "-m", "Nothing")
    git(office.first, "switch", "-q", "main")
    run = evaluate(office.first, base_ref="empty")
    assert run.reasons[0] == "empty has no baseline of this suite, so the branch's own decides."


@pytest.mark.parametrize("ref", ["nowhere", "--output=x", "", "main:suite.yaml"])
def test_an_unknown_revision_is_refused_before_any_call(office, model, ref):
    model.requests.clear()
    printed = office.cli("run", office.first, f"--base-ref={ref}")
    assert (printed.code, "has no revision" in printed.err, model.requests) == (2, True, [])


def test_a_run_by_another_baseline_allows_no_release(office):
    office.wrong.add("v2 A")
    office.cli("baseline", office.first, "--prompt", "v2", "--accept", "billing moved")
    assert evaluate(office.first, "v2", base_ref="main").verdict == "CLEAR"
    assert office.cli("deploy", office.first, "--prompt", "v2").code == 2


@pytest.mark.parametrize(("wrong", "verdict"), [((), "CLEAR"), (HALF, "BLOCKED")])
def test_a_comment_in_a_check_lets_no_endpoint_judge_itself(branch, wrong, verdict):
    failing = {23}

    class Endpoint(LoopbackServer):
        def handle(self, incoming):
            case = int(json.loads(incoming.content)["text"])
            return Raw({"word": "no" if case in failing else "yes"})

    def record_afresh():
        (branch.folder / "baseline.json").unlink()
        record_baseline(branch.folder, draws=8)

    with Endpoint() as endpoint:
        branch.write(target={"http": {"url": endpoint.origin, "read_only": True}})
        record_afresh()
        commit(branch.folder)
        git(branch.folder, "branch", "-f", "main")
        failing.update(wrong)
        branch.check(comment="a note")
        record_afresh()
        assert judged(branch, None).verdict == verdict


def test_a_new_version_that_the_run_left_out_is_named(office):
    office.version(office.first, "v5", "A")
    run = evaluate(office.first, base_ref="main")
    assert ("adds v5, which it did not test" in run.reasons[0], run.next_step) == (True, None)
