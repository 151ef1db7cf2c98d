"""`cleargate blame`, on a model whose faults are known."""

import json
import re
import shlex
import sys
from pathlib import Path
from random import Random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import cleargate
from benchmarks import blame as benchmark
from cleargate.analysis.blame.text_edit import TextEdit
from cleargate.model.baseline import Count
from tests.application.test_old_code import Project
from tests.parity.shop import KINDS, Kind, Shop
from tests.workshop import write_yaml

RULES = range(1, 9)


def rules(word, lines=RULES):
    return "".join(f"Rule {line} is {word}.\n" for line in lines)


def new_rules_in(text):
    return {int(line) for line in re.findall(r"Rule (\d+) is new", text)}


@pytest.fixture
def blamed(cli):
    def blame(folder, *flags, code=0):
        printed = cli("blame", folder, "--json", "blame.json", *flags)
        assert printed.code == code, printed.text
        result = json.loads(Path("blame.json").read_text())
        result["lines"] = {found["line"]: found["cases"] for found in result["culprits"]}
        return result | {"said": " ".join(printed.out.split())}

    return blame


@pytest.fixture
def edited(tmp_path, model, without_sockets):
    """`breaks` is given the numbers of the new rules that are sent, and the case."""

    def write(breaks, old=None, new=None, suffix="md", **target):
        def reply(request):
            seen = new_rules_in(json.dumps(request.body))
            return "no" if breaks(seen, request.text[-1]) else "yes"

        folder = tmp_path / "shop"
        (folder / "prompts").mkdir(parents=True)
        (folder / f"prompts/v1.{suffix}").write_text(old or rules("old") + "{{ input }}")
        (folder / f"prompts/v2.{suffix}").write_text(new or rules("new") + "{{ input }}")
        spec = {
            "name": "shop",
            "target": {"model": "openai/m", "base_url": model.url, "prompt": "v1"},
        }
        write_yaml(folder / "suite.yaml", spec)
        cases = [{"id": id, "input": id, "expect": {"$": "yes"}} for id in "ABC"]
        write_yaml(folder / "fixtures.yaml", cases)
        model.reply = "yes"
        cleargate.record_baseline(folder)
        write_yaml(folder / "suite.yaml", spec | {"target": spec["target"] | target})
        model.reply = reply
        model.requests.clear()
        return folder

    return write


@pytest.fixture
def edited_shop(tmp_path, model, cli):
    """`answer` is given the numbers of the new rules that are sent, and the case, from 0 to 29."""

    def write(kind, answer, **keys):
        shop = Shop(tmp_path / "shop", kind, model.url, cli)

        def reply(request):
            if request.body["model"] == "judge":
                return shop.reply(request)
            return answer(new_rules_in(request.text), int(request.text.split()[-1]))

        model.reply = reply
        shop.write(**keys)
        shop.keep(range(30))
        shop.check()
        for version, word in (("v1", "old"), ("v2", "new")):
            (shop.folder / f"prompts/{version}.md").write_text(rules(word) + "{{ text }}")
        assert shop.command("baseline").code == 0
        return shop.folder

    return write


@pytest.mark.parametrize(
    ("breaks", "lines"),
    [
        (lambda new, case: 3 in new and case != "C", {3: ["A", "B"]}),
        (lambda new, case: {2, 7} <= new and case == "A", {2: ["A"], 7: ["A"]}),
        (lambda new, case: bool({2, 7} & new) and case == "A", {2: ["A"], 7: ["A"]}),
        (lambda new, case: {"A": 1, "B": 8}.get(case) in new, {1: ["A"], 8: ["B"]}),
    ],
    ids=["one", "two together", "either of two", "one for each case"],
)
def test_it_names_the_lines_and_their_cases(edited, blamed, model, breaks, lines):
    result = blamed(edited(breaks), "--prompt", "v2")
    assert (result["lines"], result["calls"]) == (lines, len(model.requests))


@pytest.mark.parametrize("draws", [1, "auto"])
def test_where_any_of_three_breaks_it_all_three_are_named(edited, blamed, model, draws):
    folder = edited(lambda new, case: bool({2, 5, 7} & new) and case == "A")
    with (folder / "suite.yaml").open("a") as suite:
        suite.write(f"gate: {{draws: {draws}}}")
    assert blamed(folder, "--prompt", "v2")["lines"].keys() == {2, 5, 7}
    if draws == 1:
        assert len(model.requests) <= len({request.text for request in model.requests}) + 1


def test_a_blocked_run_advises_it_and_its_repair_is_clear(edited, blamed, cli, model):
    folder = edited(lambda new, case: 3 in new and case == "A")
    advice = cleargate.evaluate(folder, "v2").blame_step.command
    assert advice in cli("run", folder, "--prompt", "v2").out
    stored = set(folder.rglob(".cleargate/*/[rbd]*/*"))
    model.requests.clear()
    result = blamed(
        *shlex.split(advice)[2:], "--write", folder / "prompts/v3.md", "--html", "b.html"
    )
    [culprit] = result["culprits"]
    assert (culprit["file"], culprit["before"], culprit["after"]) == (
        "shop/prompts/v2.md",
        "Rule 3 is old.",
        "Rule 3 is new.",
    )
    assert "Passed 0 of 8 with it, and 8 of 8 without" in result["said"]
    assert {request.text[-1] for request in model.requests} == {"A"}
    assert set(folder.rglob(".cleargate/*/[rbd]*/*")) == stored
    assert cli(*shlex.split(result["next_step"]["command"])[1:]).code == 0
    assert (folder / "prompts/v3.md").read_text().count("is new") == 7


def test_its_own_run_stores_no_block_and_cannot_ship(edited, blamed, cli):
    folder = edited(lambda new, case: 3 in new)
    stored = {path for path in folder.rglob("*") if path.is_file()}
    blamed(folder, "--prompt", "v2")
    assert {path for path in folder.rglob("*") if path.is_file()} == stored
    assert cli("blame", folder, "--prompt", "v2", "--write", folder / "prompts/v1.md").code == 2


LONG = (
    "{} Be brief, and never say more than the customer asked you to. {} Then stop. {{{{ input }}}}"
)
CHAT = "- role: system\n  content: Help.\n{}- role: user\n  content: '{{{{ input }}}}'\n"
MESSAGE = "- role: system\n  content: |\n    Rule {} is new.\n    So be it.\n"


@pytest.mark.parametrize(
    ("old", "new", "suffix", "changes"),
    [
        (
            LONG.format("Rule 1 is old.", "Rule 3 is old."),
            LONG.format("Rule 1 is new.", "Rule 3 is new."),
            "md",
            [(1, "Rule 3 is new.")],
        ),
        (
            "Hello.\nA.\nB.\n{{ input }}",
            "{% if input %}\nHello.\nRule 3 is new.\nA.\n{% endif %}\nB.\nAnd so.\n{{ input }}",
            "md",
            [(3, "Rule 3 is new.")],
        ),
        (
            CHAT.format(""),
            CHAT.format(MESSAGE.format(1) + MESSAGE.format(3)),
            "yaml",
            [(7, MESSAGE.format(3).rstrip())],
        ),
        (
            rules("old", range(1, 80)) + "{{ input }}",
            rules("new", range(1, 80)) + "{{ input }}",
            "md",
            [(3, "Rule 3 is new.")],
        ),
    ],
    ids=["a sentence", "beside a block", "a message", "very many"],
)
def test_the_parts_of_a_prompt(edited, blamed, old, new, suffix, changes):
    folder = edited(lambda new, case: 3 in new and case == "A", old, new, suffix)
    culprits = blamed(folder, "--prompt", "v2")["culprits"]
    assert [(found["line"], found["after"]) for found in culprits] == changes


@pytest.mark.parametrize(
    ("target", "after"),
    [
        ({"params": {"top_p": 0.5, "user": "Rule 99 is new"}}, "user: Rule 99 is new"),
        ({"model": "openai/Rule 99 is new"}, "model: openai/Rule 99 is new"),
    ],
    ids=["a parameter", "the model"],
)
def test_a_setting_is_a_part(edited, blamed, cli, target, after):
    folder = edited(lambda new, case: 99 in new and case == "A", **target)
    [culprit] = blamed(folder, "--prompt", "v2", "--write", folder / "suite.yaml")["culprits"]
    assert (culprit["file"], culprit["after"]) == ("shop/suite.yaml", after)
    assert cli("run", folder, "--prompt", "v2").code == 0


def test_a_model_that_a_flag_gave_is_left_out_of_the_advice(edited, blamed):
    folder = edited(lambda new, case: 99 in new and case == "A")
    result = blamed(folder, "--prompt", "v2", "--model", "openai/Rule 99 is new")
    assert [found["file"] for found in result["culprits"]] == ["--model"]
    assert result["next_step"]["command"] == "cleargate run shop --prompt v2"


def test_it_overwrites_no_other_file_and_keeps_the_form_of_its_own(edited, blamed, cli):
    new = CHAT.format(MESSAGE.format(3) + MESSAGE.format(1)).replace("\n", "\r\n")
    folder = edited(lambda new, case: 3 in new and case == "A", CHAT.format(""), new, "yaml")
    suite = (folder / "suite.yaml").read_text()
    refused = cli("blame", folder, "--prompt", "v2", "--write", folder / "suite.yaml")
    assert (refused.code, "broke A" in refused.out) == (2, True)
    assert (folder / "suite.yaml").read_text() == suite
    blamed(folder, "--prompt", "v2", "--write", folder / "prompts/v3.md")
    mended = CHAT.format(MESSAGE.format(1)).replace("\n", "\r\n")
    assert (folder / "prompts/v3.yaml").read_bytes() == mended.encode()


def test_a_floor_is_mended_only_once_it_holds(edited_shop, blamed):
    def answer(new, case):
        rule = case // 2 + 1
        return {"word": "no" if rule <= 3 and rule in new else "yes"}

    folder = edited_shop(Kind("", True, "right", {"scores": {"good": {"floor": 0.95}}}), answer)
    lines = blamed(folder, "--prompt", "v2")["lines"]
    assert {line: len(cases) for line, cases in lines.items()} == {1: 2, 2: 2, 3: 2}


def test_it_accuses_nothing_if_the_model_is_the_cause_or_the_fall_is_over(edited, blamed, model):
    folder = edited(lambda new, case: case == "A")
    assert "The model is the cause" in blamed(folder, "--prompt", "v2", code=3)["said"]
    model.reply = lambda request: "no" if "new" in request.text else "yes"
    assert cleargate.evaluate(folder, "v2").cause == "CHANGE"
    model.reply = "yes"
    assert "did not come again" in blamed(folder, "--prompt", "v2", code=3)["said"]


def test_limits_and_a_dry_run(edited, blamed, cli, model):
    folder = edited(lambda new, case: 3 in new)
    assert "8 parts" in cli("blame", folder, "--prompt", "v2", "--dry-run").out
    assert not model.requests
    cleargate.evaluate(folder, "v2")
    model.requests.clear()
    result = blamed(folder, "--prompt", "v2", "--max-calls", 4, code=3)
    assert (len(model.requests), "limit of 4 calls" in result["said"]) == (4, True)


def test_run_with_blame_names_the_line_in_slack_and_markdown(edited, cli, slack):
    folder = edited(lambda new, case: 3 in new and case == "A")
    printed = cli("run", folder, "--prompt", "v2", "--blame", "--markdown", "run.md")
    assert (printed.code, "cleargate blame" in printed.out) == (1, False)
    for text in (printed.out, Path("run.md").read_text(), json.dumps(slack.posts[-1])):
        assert "prompts/v2.md:3 broke A" in text


@pytest.mark.usefixtures("without_sockets")
@pytest.mark.parametrize(
    "kind", [*KINDS, Kind("preference", False, "")], ids=lambda kind: kind.name
)
def test_any_kind_of_fall_is_explained(edited_shop, blamed, kind):
    def answer(new, case):
        is_wrong = (2 in new and case < 12) or (6 in new and 12 <= case < 24)
        return {"word": "no" if is_wrong else "yes"}

    result = blamed(edited_shop(kind, answer), "--prompt", "v2")
    assert {line: len(cases) for line, cases in result["lines"].items()} == {2: 12, 6: 12}
    assert ("v2.md:2 broke 12 rows of " in result["said"]) == kind.as_rows


def kinds_of_fall(folder):
    return {fall.kind for fall in cleargate.evaluate(folder, "v2").falls}


def cases_numbered(numbers):
    return {f"F{number}" for number in numbers}


def does_better_without(culprit):
    return Count(**culprit["passes_without"]).rate > Count(**culprit["passes_with"]).rate


PLAIN = Kind("fixtures", False, "right")
WATCHED = Kind("fixtures", False, "right", {"watch": [{"field": "size", "tolerance": 0.5}]})
ROUTING = {"path": "team", "confidence": "sure", "threshold": 0.5, "fallback": "person"}


@pytest.mark.usefixtures("without_sockets")
def test_a_critical_check_is_explained(edited_shop, blamed):
    def answer(new, case):
        return {"word": "no" if 3 in new and case == 7 else "yes"}

    checks = {"good": {"python": "rules.py:good", "critical": True}}
    folder = edited_shop(PLAIN, answer, checks=checks)
    assert kinds_of_fall(folder) == {"critical_failure"}
    assert blamed(folder, "--prompt", "v2")["lines"] == {3: ["F7"]}


@pytest.mark.usefixtures("without_sockets")
def test_a_collapsed_label_is_explained(tmp_path, edited_shop, blamed):
    def answer(new, case):
        """Rule 6 mends as many rows as rule 3 breaks, so the score stays level."""
        says_rare = (3 not in new and case < 10) or (6 not in new and 10 <= case < 20)
        return {"word": "yes", "team": "rare" if says_rare else "usual"}

    rows = [f"{case},{'rare' if case < 10 else 'usual'}\n" for case in range(100)]
    (tmp_path / "rows.csv").write_text("text,team\n" + "".join(rows))
    columns = {"input": {"text": "text"}, "expect": {"team": "team"}, "label": "team"}
    folder = edited_shop(PLAIN, answer, datasets=[{"file": "../rows.csv", **columns}])
    assert kinds_of_fall(folder) == {"label_collapsed"}
    [culprit] = blamed(folder, "--prompt", "v2")["culprits"]
    assert (culprit["line"], len(culprit["cases"])) == (3, 10)


@pytest.mark.usefixtures("without_sockets")
def test_a_path_share_is_explained(edited_shop, blamed):
    def answer(new, case):
        return {"word": "yes", "sure": 1, "team": "b" if 3 in new and case < 12 else "a"}

    folder = edited_shop(PLAIN, answer, routing=ROUTING)
    assert kinds_of_fall(folder) == {"mix_moved"}
    result = blamed(folder, "--prompt", "v2")
    [culprit] = result["culprits"]
    assert (culprit["line"], set(culprit["cases"])) == (3, cases_numbered(range(12)))
    assert "v2.md:3 changed the path of" in result["said"]
    assert " broke " not in result["said"]


@pytest.mark.usefixtures("without_sockets")
@pytest.mark.parametrize(
    ("old_paths", "new_paths"),
    [("aaab", "a"), ("aaabb", "aaacc")],
    ids=["toward the usual path", "between minor paths"],
)
def test_a_share_that_the_usual_path_did_not_lose_is_explained(
    edited_shop, blamed, old_paths, new_paths
):
    def answer(new, case):
        paths = new_paths if 3 in new else old_paths
        return {"word": "yes", "sure": 1, "team": randoms[case].choice(paths)}

    randoms = [Random(case) for case in range(30)]
    result = blamed(edited_shop(PLAIN, answer, routing=ROUTING), "--prompt", "v2")
    [culprit] = result["culprits"]
    assert (culprit["line"], result["unexplained"]) == (3, [])
    assert does_better_without(culprit)


@pytest.mark.usefixtures("without_sockets")
def test_a_watched_field_is_explained(edited_shop, blamed):
    def answer(new, case):
        return {"word": "yes", "size": 9 if 3 in new and case < 12 else 5}

    folder = edited_shop(WATCHED, answer)
    assert kinds_of_fall(folder) == {"field_shifted"}
    [culprit] = blamed(folder, "--prompt", "v2")["culprits"]
    assert (culprit["line"], set(culprit["cases"])) == (3, cases_numbered(range(12)))


@pytest.mark.usefixtures("without_sockets")
def test_a_field_that_rose_within_its_old_range_is_explained(edited_shop, blamed):
    def answer(new, case):
        low, high = (6.5, 7) if 3 in new else (0, 10)
        return {"word": "yes", "size": randoms[case].uniform(low, high)}

    randoms = [Random(case) for case in range(30)]
    [culprit] = blamed(edited_shop(WATCHED, answer), "--prompt", "v2")["culprits"]
    assert culprit["line"] == 3
    assert does_better_without(culprit)


def test_an_applications_hunk_is_found_though_some_mixtures_do_not_import(
    tmp_path, model, blamed, cli, monkeypatch
):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # later tests have a package shop too
    project = Project(tmp_path / "project", model)
    module = (
        "{}\n\n\ndef unused():\n    pass\n\n\n{}\n\n\ndef other():\n    pass\n\n\nWORD = '{}'\n"
    )
    project.write("src/shop/rules.py", module.format("A = 1", "C = A", "please"))
    project.baselined().write("src/shop/rules.py", module.format("B = 1", "C = B", "now"))
    project.write("src/shop/prompt.txt", "Be good.")
    project.good |= {"Be good. please!"}
    [culprit] = blamed(project.suite, "--write", project.folder / "src/shop/rules.py")["culprits"]
    assert (culprit["file"], culprit["line"]) == ("project/src/shop/rules.py", 15)
    assert "B = 1" in (project.folder / "src/shop/rules.py").read_text()
    assert cli("run", project.suite).code == 0


LINE = st.lists(st.sampled_from(["Yes.", "No!", "x" * 60 + ".", "- role: a", " ", ""]), max_size=4)
TEXT = st.lists(LINE.map(" ".join), max_size=6).map(lambda lines: "\n".join([*lines, "End\n"]))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(TEXT, TEXT, st.sampled_from(["a.md", "a.yaml", "a.py"]))
def test_no_change_gives_the_old_text_and_every_change_the_new(before, after, name):
    edit = TextEdit(name, before, after)
    assert (edit.with_only(()), edit.with_only(range(len(edit.changes)))) == (before, after)


@pytest.mark.slow
def test_a_slice_of_the_benchmark_accuses_the_right_parts():
    random = Random(0)
    assert [benchmark.trial(benchmark.SCENARIOS[1], random)[0] for _ in range(5)] == ["right"] * 5


def test_each_step_of_a_chain_is_compared_with_its_own_old_text(edited, blamed, model):
    folder = edited(lambda new, case: False)
    steps = [{"name": name, "prompts": f"{name}/prompts"} for name in "ab"]
    spec = yaml.safe_load((folder / "suite.yaml").read_text())
    write_yaml(folder / "suite.yaml", spec | {"target": spec["target"] | {"chain": steps}})
    for version, word in (("v1", "old"), ("v2", "new")):
        for step, text in (("a", f"First.\nRule 3 is {word}.\n{{{{ input }}}}"), ("b", "{{ a }}")):
            (folder / step / "prompts").mkdir(parents=True, exist_ok=True)
            (folder / step / f"prompts/{version}.md").write_text(text)
    (folder / "baseline.json").unlink()
    cleargate.record_baseline(folder)
    model.reply = lambda request: "no" if re.search("is new|^no", request.text) else "yes"
    [culprit] = blamed(folder, "--prompt", "v2")["culprits"]
    assert (culprit["file"], culprit["before"]) == ("shop/a/prompts/v2.md", "Rule 3 is old.")
