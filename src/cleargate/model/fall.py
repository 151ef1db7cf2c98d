"""What a run found: what fell or could not be compared, and the part of an edit that caused it.

Blocks, the replay, advice and reports decide on these values, whichever test gave them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import Annotated, Any, Literal, Self, get_args

from cleargate.errors import short_list
from cleargate.model.baseline import Count
from cleargate.model.record import IF_SET
from cleargate.model.subject import Subject
from cleargate.model.text import shared_start, shorten
from cleargate.model.value import value_class


@value_class
class Reason:
    """The form in which runs and blocks store what the gate found, and in which programs read it.

    Only `Fall.of` reads the evidence back. All other code decides on a `Fall`.
    """

    kind: str
    subject: str
    """A fixture's id, or the name of a score, path, field or dataset."""
    evidence: dict[str, Any] = field(default_factory=dict)
    """JSON values. A count is a pair: passes, then draws."""
    text: Annotated[str, IF_SET] = ""
    """The same in words, for what blocks or was not compared."""


Cause = Literal["CHANGE", "MODEL"]
"""The change under test; or the model, if the baseline's version fails today too."""

Basis = Literal["test", "tries", "allowance", "floor", "bounds", "critical", "contract"]
"""What a fall rests on. `test` is a statistical test, and `tries` takes a few tries at their word.
The first three compare with the baseline. The others are limits, whatever the baseline says."""

_COMPARISONS = ("test", "tries", "allowance")
_VERBS = {"contract": "broke the contract", "critical": "failed a critical check"}


@value_class
class Tries:
    """How often one case held, where the fall is of that case's own passes."""

    baseline: Count | None
    now: Count
    rule: str | None = None
    """Set if the counts are of one rule of the check."""


@value_class
class Fall:
    """Something that blocks."""

    kind: str
    """Its name in JSON, such as `regression`."""
    subject: Subject
    basis: Basis
    text: str
    """A sentence; with `tries`, a clause that leaves out the case's id."""
    before: float | None = None
    now: float | None = None
    share: float = 0.0
    """Its size, as a share of its scale or of its cases. Drift grades by this."""
    cases: tuple[str, ...] = ()
    """The fixtures or rows behind it, worst first."""
    p_value: float | None = None
    tries: Tries | None = None
    cause: Cause | None = None
    control_draws: int = 0
    """How many the cause rests on."""
    from_best: bool = False
    """It is a fall from the best level, which the baseline alone does not show."""
    details: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Further evidence, for readers of the JSON."""

    @property
    def compares(self) -> bool:
        """Whether it comes from a comparison with the baseline, and not from a limit."""
        return self.basis in _COMPARISONS

    @property
    def is_regression(self) -> bool:
        """Whether one fixture passes a check less often than it did, or than a new one must."""
        return self.tries is not None and self.compares

    @property
    def is_worse(self) -> bool:
        """Whether the baseline did better. A limit that it broke too is no news."""
        if self.compares:
            return self.before is not None
        return self.before == 1

    @property
    def sentence(self) -> str:
        if self.tries is None:
            return self.text
        usual_verb = "regressed" if self.tries.baseline else "fails"
        verb = _VERBS.get(self.basis, usual_verb)
        return f"{self.subject.name} {verb}: {self.text}."

    @property
    def reason(self) -> Reason:
        """The form in which it is stored."""
        subject = self.subject
        shared: dict[str, Any] = {
            "of": subject.noun,
            "check": subject.check,
            "fixture": subject.fixture,
            "dataset": subject.dataset,
            "tag": subject.tag,
            "label": subject.label,
            "basis": self.basis,
            "before": self.before,
            "now": self.now,
            "share": self.share,
            "cases": list(self.cases),
            "chance": self.p_value,
            "cause": self.cause,
            "control_draws": self.control_draws or None,
            "from_best": self.from_best or None,
        }
        evidence = {key: value for key, value in shared.items() if value is not None}
        if tries := self.tries:
            baseline = tries.baseline.pair if tries.baseline else None
            evidence |= {"now": tries.now.pair, "baseline": baseline, "rule": tries.rule}
        return Reason(self.kind, subject.name, evidence | dict(self.details), self.text)

    @classmethod
    def of(cls, reason: Reason) -> Self:
        """Returns the fall that a stored reason stands for."""
        evidence = reason.evidence if "basis" in reason.evidence else _upgraded(reason)
        subject = Subject(
            evidence["of"],
            reason.subject,
            *(evidence.get(key) for key in ("check", "fixture", "dataset", "tag", "label")),
        )
        if evidence["basis"] == "bounds":  # its `fixture` is only the worst of its cases
            subject = replace(subject, fixture=None)
        tries = None
        if subject.noun == "fixture":
            baseline = Count(*evidence["baseline"]) if evidence.get("baseline") else None
            tries = Tries(baseline, Count(*evidence["now"]), evidence.get("rule"))
        return cls(
            reason.kind,
            subject,
            evidence["basis"],
            reason.text or f"The gate found a fault in {subject}.",
            before=_number(evidence.get("before", evidence.get("baseline"))),
            now=_number(evidence.get("now")),
            share=evidence.get("share", 0.0),
            cases=tuple(evidence.get("cases", ())),
            p_value=evidence.get("chance"),
            tries=tries,
            cause=evidence.get("cause"),
            control_draws=evidence.get("control_draws", 0),
            from_best=evidence.get("from_best", False),
        )


def _number(value: float | list[int] | None) -> float | None:
    """Returns a stored number, or the pass rate of a stored count."""
    if not isinstance(value, list):
        return value
    passes, draws = value
    return passes / draws if draws else None


_OLD_KINDS: dict[str, tuple[str, Basis]] = {
    "contract_violation": ("fixture", "contract"),
    "critical_failure": ("fixture", "critical"),
    "regression": ("fixture", "test"),
    "score_fell": ("score", "test"),
    "score_past_allowance": ("score", "allowance"),
    "score_under_floor": ("score", "floor"),
    "grade_fell": ("mark", "test"),
    "mix_moved": ("path", "test"),
    "field_shifted": ("field", "test"),
    "field_out_of_bounds": ("field", "bounds"),
    "field_not_a_number": ("field", "bounds"),
    "field_lost": ("field", "bounds"),
    "contract_past_allowance": ("contract", "contract"),
    "dataset_fell": ("score", "test"),
    "dataset_under_floor": ("score", "floor"),
    "label_collapsed": ("label", "test"),
}


def stored_words() -> set[str]:
    """Returns the keys and the fixed values by which a stored reason is read."""
    keys = """of check fixture dataset tag label basis before now share cases chance cause baseline
        control control_draws from_best rule count draws alone worst
        preference preference_lost wins losses ties"""
    nouns_and_bases = (word for pair in _OLD_KINDS.values() for word in pair)
    return {*keys.split(), *_OLD_KINDS, *nouns_and_bases, *get_args(Basis), *get_args(Cause)}


def _upgraded(reason: Reason) -> dict[str, Any]:
    """Returns the evidence of an older reason, with the keys that its kind only implied."""
    old = reason.evidence
    noun, basis = _OLD_KINDS[reason.kind]
    implied: dict[str, Any] = {"of": noun, "basis": basis}
    if noun == "fixture":
        implied["fixture"] = reason.subject
        implied["control_draws"] = old.get("control", (0, 0))[1]
    elif noun in ("score", "mark"):
        implied["check"] = reason.subject
    if reason.kind == "contract_violation":
        implied["now"] = [old["draws"] - old["count"], old["draws"]]
    if old.get("alone"):
        implied["fixture"] = old["worst"][0]
    return implied | old


def cause_of_all(falls: Iterable[Fall]) -> Cause | None:
    """Returns CHANGE if the edit caused any fall, MODEL if the model caused all, and else None."""
    causes = {fall.cause for fall in falls}
    if "CHANGE" in causes:
        return "CHANGE"
    return "MODEL" if causes == {"MODEL"} else None


def are_all_from_best(falls: Sequence[Fall]) -> bool:
    """Whether there are falls, and each shows only against the best level, not the baseline."""
    return bool(falls) and all(fall.from_best for fall in falls)


def is_the_models(falls: Iterable[Fall]) -> bool:
    """Whether the model caused the falls, leaving aside those of groups with no known cause."""
    return cause_of_all(fall for fall in falls if fall.cause or fall.tries) == "MODEL"


@value_class
class Uncompared:
    """Something that gates, and has neither held nor fallen. A run with one cannot ship."""

    kind: str
    """Its name in JSON, such as `rows_removed`."""
    subject: Subject
    text: str
    """A clause."""
    lacks_counts: bool = True
    """Bringing the baseline up to date would make it comparable."""
    details: Mapping[str, Any] = field(default_factory=dict, compare=False)
    needs_reason: bool = False
    """Even the baseline's own version may record it only with `--accept`."""

    @property
    def sentence(self) -> str:
        return f"Not compared: {self.text}."

    @property
    def reason(self) -> Reason:
        """The form in which it is stored."""
        return Reason(self.kind, self.subject.name, dict(self.details), self.text)


_MOST_NAMED = 5
_SHORT = 100  # characters
_WORDS_AROUND = 1


@value_class
class Culprit:
    """A part of an edit that was shown to break some cases."""

    file: str
    line: int
    """In the candidate's file. For a removal, the line that follows it; for a flag, 0."""
    before: str
    after: str
    cases: tuple[str, ...]
    """Those that pass again without it."""
    passes_with: Count
    """Of the fallen cases' tries."""
    passes_without: Count
    only_with: tuple[str, ...] = ()
    """The places of the other parts that it needs in order to do harm."""
    cases_in_words: Annotated[str, IF_SET] = ""
    """Set if some are rows. Those are counted: their ids say little, and posts quote no input."""
    only_moved: Annotated[bool, IF_SET] = False
    """All that it did is move a path's share. A pass is then a try against that move."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def sentence(self) -> str:
        beside = f", together with {short_list(self.only_with)}," if self.only_with else ""
        before, after = _in_brief(self.before, self.after)
        if before == after:
            change = "its spacing changed"
        elif not before:
            change = f'it adds "{after}"'
        elif not after:
            change = f'it removes "{before}"'
        else:
            change = f'"{before}" became "{after}"'
        cases = self.cases_in_words or short_list(self.cases, 6)
        verb = "changed the path of" if self.only_moved else "broke"
        return f"{self.place}{beside} {verb} {cases}: {change}."


def _in_brief(before: str, after: str) -> list[str]:
    """Returns both on one line. Long ones lose the words that they share at either end."""
    sides = [before.split(), after.split()]
    start = end = 0
    if max(len(before), len(after)) > _SHORT:
        start = max(0, shared_start(*sides) - _WORDS_AROUND)
        backwards = [words[start:][::-1] for words in sides]
        end = max(0, shared_start(*backwards) - _WORDS_AROUND)
    texts = []
    for words in sides:
        kept = words[start : len(words) - end]
        if start:
            kept.insert(0, "…")
        if end:
            kept.append("…")
        texts.append(shorten(" ".join(kept), 160))
    return texts


def culprit_sentences(culprits: Sequence[Culprit]) -> Iterator[str]:
    yield from (culprit.sentence for culprit in culprits[:_MOST_NAMED])
    if len(culprits) > _MOST_NAMED:
        yield f"The report has {len(culprits) - _MOST_NAMED} more."
