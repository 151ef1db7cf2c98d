import hashlib

import pytest

from cleargate import evaluate, record_baseline
from cleargate.errors import InputError
from cleargate.release.event import resolve
from tests.workshop import fixture, write_suite


def fault(suite, name="shop", version="v2", digest=None):
    arrival = resolve([str(suite)], name, version, digest)
    assert bool(arrival.candidate) != bool(arrival.fault)
    return "\n".join(arrival.fault) or None


def test_a_payload_never_names_a_path(suite, model, tmp_path):
    other = write_suite(tmp_path / "other", model.url, [fixture("A")], name="other")
    for name in (str(other), str(suite), "other", "../other", None, ["shop"]):
        assert fault(suite, name).startswith("unknown suite")
    for version in ("../../other/prompts/v1", str(suite / "prompts/v2"), "v2.md", "v*"):
        assert "cannot be run" in fault(suite, version=version)


@pytest.mark.parametrize("version", [1.1, None, "", {"name": "v2"}])
def test_a_version_must_be_text(suite, version):
    (suite / "prompts/1.1.md").write_text("{{ text }}")
    assert "Send it as text" in fault(suite, version=version)


def test_a_hash_that_differs_is_incomplete_and_both_are_shown(suite):
    ours, theirs = (hashlib.sha256(text).hexdigest() for text in (b"v2 {{ text }}", b"edited"))
    said = fault(suite, digest=theirs)
    assert said.startswith("shop v2\nThe prompt's hash differs from the file's")
    assert ours in said
    assert theirs in said
    assert fault(suite, digest=0)
    assert fault(suite, digest=ours.upper()) is None


def test_line_ends_and_a_byte_order_mark_are_no_difference(suite):
    on_disk = b"\xef\xbb\xbfv2\r\n{{ text }}\r\n"
    (suite / "prompts/v2.md").write_bytes(on_disk)
    for copy in (on_disk, on_disk[3:], b"v2\n{{ text }}\n"):
        assert fault(suite, digest=hashlib.sha256(copy).hexdigest()) is None


def test_what_makes_an_event_a_duplicate(suite, cli):
    def key(version="v1", digest=None):
        return resolve([str(suite)], "shop", version, digest).key

    def ship(version):
        evaluate(suite, version)
        assert cli("deploy", suite, "--prompt", version).code == 0

    first = key()
    ship("v1")
    record_baseline(suite)
    assert key(digest=hashlib.sha256(b"v1 {{ text }}").hexdigest()) == first
    assert first not in (key("v2"), key(digest="0" * 64))
    ship("v2")
    ship("v1")
    assert key() != first, "a rollback is news"


def test_code_cannot_be_run_under_any_name_that_an_event_gives(shop):
    target = {"python": "app.py:answer", "model": None, "base_url": None}
    suite = shop([fixture("A")], target=target)
    (suite / "app.py").write_text("def answer(input): ...")
    assert fault(suite, version="v1") is None
    assert "the worker's code is not that version" in fault(suite, version="v9")
    assert "set version_files" in fault(suite, version="v1", digest="0" * 64)


def test_a_broken_suite_does_not_silence_the_others(suite, tmp_path):
    suites = [str(tmp_path / "gone"), str(suite)]
    assert resolve(suites, "shop", "v2", None).candidate
    assert "cannot be read" in " ".join(resolve(suites, "gone", "v2", None).fault)
    with pytest.raises(InputError, match="no such file"):
        resolve(suites[:1], "shop", "v2", None)
