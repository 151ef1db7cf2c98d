"""Named checks as a suite or a fixture writes them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, create_model, model_validator

from cleargate.checks.check import Check
from cleargate.checks.kinds import KINDS
from cleargate.suite.section import Section, Texts


class _CheckOptions(Section):
    gate: bool = True
    """False: the check has a score, but never fails a draw."""
    critical: bool = False
    """It must hold in every draw, whatever the baseline says."""
    tags: Texts = ()
    """In a suite file: only fixtures with one of these tags get the check."""

    @property
    def kinds(self) -> dict[str, Any]:
        return {key: value for key in KINDS if (value := getattr(self, key)) is not None}

    @property
    def question(self) -> Any:
        """What it asks, for fingerprints. Whether it gates changes no count."""
        return self.model_dump(mode="json", include=set(KINDS), exclude_unset=True)

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if not self.kinds:
            raise ValueError(f"checks nothing\nAdd one of: {', '.join(KINDS)}.")
        if self.critical and not self.gate:
            raise ValueError("is critical, but does not gate\nRemove one of the two keys.")
        return self

    def build(self, name: str, folder: Path, turn: int = -1) -> list[Check]:
        return [
            Check(name, KINDS[key].build(value, folder), self.gate, self.critical, turn)
            for key, value in self.kinds.items()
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
