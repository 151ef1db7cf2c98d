"""`release.sign_off`: a second person reads some answers before each release."""

import pytest

from cleargate import evaluate
from tests.team.conftest import SIGNED
from tests.workshop import answering, say


@pytest.fixture
def signing(office):
    office.add(office.first, "release: {sign_off: true}\nslack: {dashboard: 'https://gate.test'}\n")
    return office


def approve(office, name, version="v2"):
    return office.cli("approve", office.first, "--prompt", version, "--by", name)


def test_it_needs_another_name_than_the_releasers(signing, slack):
    stopped = signing.release(signing.first, "v2", "--by", "Ada Quill")
    assert (stopped.code, "sign-off" in stopped.err) == (2, True)
    assert "<https://gate.test/review/approvals|Approvals>" in slack.text
    assert approve(signing, "ada.quill").code == 0
    assert "cannot also release it" in signing.release(signing.first, "v2", "--by", "Ada Quill").err
    assert approve(signing, "Bo").code == 0
    assert signing.release(signing.first, "v2", "--by", "Ada Quill").code == 0
    assert signing.release(signing.first, "v2", "--by", "Ada Quill").code == 0
    assert signing.shipped == ["v1", "v2"]


def test_an_override_does_not_replace_it_and_a_rollback_does_not_need_it(signing):
    signing.wrong.add("v2 A")
    override = ("--override-by", "Ada", "--reason", "law", "--accept", "law")
    assert signing.release(signing.first, "v2", *override).code == 2
    approve(signing, "Ada")
    assert signing.release(signing.first, "v2", *override).code == 2
    approve(signing, "Bo")
    assert signing.release(signing.first, "v2", *override).code == 0
    assert signing.cli("rollback", signing.first, *SIGNED).code == 0


def test_it_counts_for_one_run(signing):
    evaluate(signing.first, "v2")
    approve(signing, "Bo")
    evaluate(signing.first, "v2")
    assert signing.release(signing.first, "v2").code == 2


def test_a_clone_without_the_rule_needs_it_all_the_same(signing):
    evaluate(signing.first, "v1")
    approve(signing, "Bo", "v1")
    assert signing.release(signing.first, "v1").code == 0
    refused = signing.release(signing.second, "v2")
    assert (refused.code, "sign-off" in refused.err) == (2, True)


def test_the_sample_starts_with_what_is_in_doubt_and_then_what_changed(signing, model):
    signing.keep(signing.first, "ABCDEFGHIJKLMNOP")
    signing.cli("baseline", signing.first)
    model.reply = answering({"v2 P": say(confidence=0.7), "v2 O": say(note="a new word")})
    evaluate(signing.first, "v2")
    lines = signing.cli("approve", signing.first, "--prompt", "v2").out.splitlines()
    titles = [line.strip() for line in lines if line.endswith(")")]
    assert (titles[:2], len(titles)) == (["P (confidence shift)", "O (changed)"], 10)
    assert sum("Before: " in line for line in lines) == 2


def test_it_does_not_outlast_a_rollback_or_the_erasure_of_its_name(signing):
    evaluate(signing.first, "v2")
    approve(signing, "Bo")
    signing.release(signing.first, "v2", "--by", "Ada")
    signing.cli("rollback", signing.first, *SIGNED)
    deploy = ("deploy", signing.first, "--prompt", "v2", "--by", "Jane Doe")
    assert "sign-off" in signing.cli(*deploy).err
    assert approve(signing, "Jane Doe").code == 0
    signing.cli("forget", signing.first, "--text", "Jane", *SIGNED)
    assert "sign-off" in signing.cli(*deploy).err


def test_prune_keeps_the_answers_that_wait_for_it(signing):
    path = signing.first / "suite.yaml"
    path.write_text(path.read_text().replace("openai/test", "openai/newer"))
    evaluate(signing.first)
    signing.cli("prune", signing.first, "--older-than", "0")
    assert approve(signing, "Bo", "v1").code == 0
