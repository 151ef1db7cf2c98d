"""Plays random sequences of a team's actions on a real suite, in search of a way around the gate.

    python -m benchmarks.team [--sequences 3000] [--first 0] [--seed 0] [--fault NAME]

Each sequence takes one form of suite: fixtures, a dataset or marks, on a prompt or an application.
Two clones share its store, and their releases and rollbacks can interleave.
The truth is known without asking cleargate. With `--fault`, a known hole is opened on purpose, and
the search must find it.
"""

from benchmarks.team.actions import Team, play, workplace
from benchmarks.team.faults import FAULTS

__all__ = ["FAULTS", "Team", "play", "workplace"]
