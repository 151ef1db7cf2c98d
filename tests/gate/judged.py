"""Draws that are judged already, for tests of the gate alone."""

from itertools import cycle, islice

from cleargate.gate import kinds
from cleargate.gate.entries import entry_of
from cleargate.gate.rules import Gate
from cleargate.gate.verdict import simulate
from cleargate.model.answer import PASSED, Answer, Draw, Outcome
from cleargate.suite.checks.check import Check
from cleargate.suite.fixture import Fixture


def fixtures(count, paths=("a", "b")):
    return [
        Fixture(str(n), checks=(Check("path", lambda _: PASSED),), paths=paths)
        for n in range(count)
    ]


def draw(path="a", passed=True, **values):
    return Draw("", 0, Answer(), passed, {"path": Outcome(passed)}, path=path, values=values)


def gate_of(members, before, **keys):
    """`before` has a list of draws for each fixture, repeated to make the baseline's 20."""
    watched = [watch.field for watch in keys["spec"].watch] if "spec" in keys else []
    entries = {
        member.id: entry_of(member, list(islice(cycle(draws), 20)), watched)
        for member, draws in zip(members, before, strict=True)
    }
    return Gate(members, entries, **keys)


def played(gate, now):
    """Each fixture's list of draws comes round again for as long as the gate asks."""
    streams = [cycle(draws) for draws in now]
    draws, decision = simulate(gate, lambda id, count: list(islice(streams[int(id)], count)))
    return draws.candidate, decision


def alpha_of(gate, kind):
    """The share of the false-block rate that each statistical test of this kind has."""
    return next(alpha for test, alpha in kinds.tests_of(gate) if type(test) is kind)
