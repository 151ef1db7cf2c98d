from pathlib import Path

from tests.contract.surface import surface

PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_nothing_that_was_released_is_gone_or_changed():
    assert sorted(PINNED - set(surface())) == []


def test_every_addition_is_pinned_and_optional():
    added = sorted(set(surface()) - PINNED)
    assert added == [], "Give each a default, then write surface.txt again: see surface.py."
