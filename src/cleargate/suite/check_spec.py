"""Named checks as a suite or a fixture writes them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from cleargate.suite.checks.check import Check
from cleargate.suite.checks.kinds import KINDS
from cleargate.suite.code import code_file
from cleargate.suite.code_hash import file_hash
from cleargate.suite.section import Section, Texts


class _CheckOptions(Section):
    gate: bool = True
    """False: the check has a score, but never fails a draw. For a judge, that is the default."""
    critical: bool = False
    """It must hold in every draw, whatever the baseline says."""
    tags: Texts = ()
    """In a suite file: only fixtures with one of these tags get the check."""
    turns: Literal["every", "last"] | None = None
    """Of a conversation. The suite's checks look at every turn, and a fixture's at the last."""

    @property
    def kinds(self) -> dict[str, Any]:
        return {key: value for key in KINDS if (value := getattr(self, key)) is not None}

    @property
    def gating(self) -> bool:
        chosen = "gate" in self.model_fields_set or self.critical
        return self.gate and (chosen or "judge" not in self.kinds)

    def question(self, folder: Path, *, whole: bool = False) -> Any:
        """What it asks, for fingerprints. `whole` adds `gate` and the like."""
        keys = None if whole else {*KINDS, "turns"}
        asked = self.model_dump(mode="json", include=keys, exclude_unset=True)
        if own := self.kinds.get("python"):
            # Not what it imports: an edit of the application would discard the check's baseline.
            asked["code"] = file_hash(code_file(own.function, folder))
        if judge := self.kinds.get("judge"):
            asked["judge"] = judge.question(folder)
        return asked

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.kinds:
            raise ValueError(f"checks nothing\nAdd one of: {', '.join(KINDS)}.")
        if blank := [key for key in KINDS if key in self.model_fields_set - self.kinds.keys()]:
            raise ValueError(f"has {blank[0]} with nothing under it\nIndent its rules further.")
        if self.critical and not self.gate:
            raise ValueError("is critical, but does not gate\nRemove one of the two keys.")
        if len(self.kinds) > 1 and self.gate and not self.gating:
            fix = "Give the judge a name of its own, or say gate: true or gate: false."
            raise ValueError(f"mixes a judge, which only reports, with rules that gate\n{fix}")
        return self

    def build(self, name: str, folder: Path, turn: int = -1, turns: str = "last") -> list[Check]:
        """`turns` is the default for the key of that name."""
        every = turn < 0 and (self.turns or turns) == "every"
        return [
            Check(name, KINDS[key].build(one, folder), self.gating, self.critical, turn, every, key)
            for key, one in self.kinds.items()
        ]


if TYPE_CHECKING:
    CheckSpec = _CheckOptions
else:
    CheckSpec = create_model(
        "CheckSpec",
        __base__=_CheckOptions,
        **{
            key: (kind.argument | None, Field(None, description=kind.about))
            for key, kind in KINDS.items()
        },
    )
