"""Named checks as a suite or a fixture writes them."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, create_model, model_validator

from cleargate.application.code import code_file
from cleargate.application.hashes import file_hash
from cleargate.suite.checks.check import DEFAULT_TOLERANCE, REFERENCE, Check, Grading
from cleargate.suite.checks.kinds import (
    KINDS,
    build_test,
    check_plugin,
    plugin_releases,
    read_rules,
)
from cleargate.suite.section import Number, Settings, Texts


class _CheckOptions(Settings):
    # The extra keys are those of plugins. An editor still marks every other key as unknown.
    model_config = ConfigDict(extra="allow", json_schema_extra={"additionalProperties": False})

    gate: bool = True
    """False: the check has a score, but never fails a draw. For a judge, that is the default."""
    critical: bool = False
    """It must hold in every draw, whatever the baseline says."""
    tags: Texts = ()
    """In a suite file: only fixtures with one of these tags get the check."""
    turns: Literal["every", "last"] | None = None
    """Of a conversation. The suite's checks look at every turn, and a fixture's at the last."""
    tolerance: Annotated[Number, Field(ge=0)] | None = None
    """Of a graded check: how far its mean mark may fall. Each kind has a default."""
    pass_mark: Number | None = None
    """Of a graded check: a draw with a lower mark fails."""

    @classmethod
    def read_other_key(cls, key: Any, value: Any) -> Any:
        plugin = check_plugin(str(key))
        return read_rules(plugin, value) if plugin else super().read_other_key(key, value)

    @property
    def kinds(self) -> dict[str, Any]:
        """What is written under each kind of check that it uses."""
        built_in = {key: getattr(self, key) for key in KINDS if getattr(self, key) is not None}
        return built_in | (self.model_extra or {})

    @property
    def compares(self) -> bool:
        """Whether it is a judge of the old answer against the new."""
        return bool(getattr(self.kinds.get("judge"), "against", None))

    @property
    def gating(self) -> bool:
        has_limit = self.critical or self.tolerance is not None or self.pass_mark is not None
        chosen = "gate" in self.model_fields_set or has_limit or self.compares
        return self.gate and (chosen or "judge" not in self.kinds)

    @property
    def _scales(self) -> dict[str, tuple[float, float] | None]:
        """The scale of each kind that may give a mark. A function's is unknown."""
        kinds = self.kinds
        scales = {kind: spec.scale for kind, spec in kinds.items() if getattr(spec, "scale", None)}
        if "python" in kinds:
            scales["python"] = None
        return scales

    def _grading(self, kind: str) -> Grading | None:
        if kind not in self._scales:
            return None
        scale, tolerance = self._scales[kind], self.tolerance
        if tolerance is None and kind == "similar":
            tolerance = self.kinds[kind].usual_tolerance
        elif tolerance is None and scale:
            tolerance = round(DEFAULT_TOLERANCE * (scale[1] - scale[0]), 12)
        return Grading(tolerance, self.pass_mark, scale, self.gating)

    def question(self, folder: Path, *, whole: bool = False) -> Any:
        """Returns what it asks, for fingerprints. `whole` adds `gate` and the like."""
        keys = None if whole else {*KINDS, *self.kinds, "turns", "pass_mark"}
        asked = self.model_dump(mode="json", include=keys, exclude_unset=True)
        if python := self.kinds.get("python"):
            # Not what it imports: an edit of the application would discard the check's baseline.
            asked["code"] = file_hash(code_file(python.function, folder))
        for kind in self.kinds.keys() & {"judge", "similar"}:
            asked[kind] = self.kinds[kind].question(folder)
        if releases := plugin_releases(self.kinds):
            asked["plugins"] = releases
        return asked

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.kinds:
            raise ValueError(f"checks nothing\nAdd one of: {', '.join(KINDS)}.")
        for key in KINDS:
            if key in self.model_fields_set and getattr(self, key) is None:
                raise ValueError(f"has {key} with nothing under it\nIndent its rules further.")
        if self.compares and (len(self.kinds) > 1 or self.critical):
            fix = "Give it a name of its own, and remove critical: no single try can fail it."
            raise ValueError(f"has a judge against the baseline beside other rules\n{fix}")
        if self.critical and not self.gate:
            raise ValueError("is critical, but does not gate\nRemove one of the two keys.")
        if len(self.kinds) > 1 and self.gate and not self.gating:
            fix = "Give the judge a name of its own, or say gate: true or gate: false."
            raise ValueError(f"mixes a judge, which only reports, with rules that gate\n{fix}")
        return self

    @model_validator(mode="before")
    @classmethod
    def _not_indented_too_far(cls, value: Any) -> Any:
        for kind, key in product(("judge", "similar", "python"), ("tolerance", "pass_mark")):
            inner = value.get(kind) if isinstance(value, dict) else None
            if isinstance(inner, dict) and key in inner:
                raise ValueError(f"has {key} under {kind}\nPut it beside {kind}, one level up.")
        return value

    @model_validator(mode="after")
    def _grades_sensibly(self) -> Self:
        scales = self._scales
        if len(scales) > 1:
            raise ValueError(f"mixes the marks of {' and '.join(scales)}\nGive each its own name.")
        for key in ("tolerance", "pass_mark"):
            if getattr(self, key) is not None and not scales:
                fix = "Use it with similar, a judge that has a scale, or a function's number."
                raise ValueError(f"has {key}, but gives no marks\n{fix}")
        if self.tolerance is not None and not self.gate:
            raise ValueError("has a tolerance, but does not gate\nRemove one of the two keys.")
        for low, high in filter(None, scales.values()):
            if self.pass_mark is not None and not low < self.pass_mark <= high:
                fix = f"Choose one above {low:g}, and at most {high:g}."
                raise ValueError(f"has a pass_mark that all marks or none would reach\n{fix}")
            if self.tolerance is not None and self.tolerance >= high - low:
                fix = f"Choose one under {high - low:g}, in the scale's own units."
                raise ValueError(f"has a tolerance that no fall could exceed\n{fix}")
            if self.critical and self.pass_mark is None and len(self.kinds) == 1:
                raise ValueError("is critical, but no mark would fail it\nAdd pass_mark.")
        similar = self.kinds.get("similar")
        if similar and similar.to_baseline and self.pass_mark is not None:
            fix = "Give similar a reference, or remove pass_mark."
            raise ValueError(f"has a pass_mark, but compares with the baseline's answers\n{fix}")
        return self

    def build(self, name: str, folder: Path, turn: int = -1, turns: str = "last") -> list[Check]:
        """Returns a check for each kind. `turns` is the default for the key of that name."""
        every = turn < 0 and (self.turns or turns) == "every"
        checks = []
        for kind, written in self.kinds.items():
            test = build_test(kind, written, folder)
            needs = getattr(test, "needs", None) or getattr(written, "needs", frozenset())
            check = Check(
                name,
                test,
                self.gating,
                self.critical,
                turn,
                every,
                kind,
                needs=needs,
                grading=self._grading(kind),
            )
            if self.compares:
                check = replace(check, gating=False, compares="gates" if self.gate else "reports")
            if self.compares or REFERENCE in needs:  # these are about a conversation's end
                check = replace(check, every_turn=False)
            checks.append(check)
        return checks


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
