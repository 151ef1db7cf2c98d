"""The thing that a test is about."""

from dataclasses import replace

from cleargate.model.value import value_class


@value_class
class Subject:
    """What is measured, and on which cases: one fixture, or else all fixtures or a dataset's rows,
    which a tag or a label may narrow."""

    noun: str
    """Such as fixture, score, label, mark, path or field."""
    name: str
    check: str | None = None
    fixture: str | None = None
    dataset: str | None = None
    tag: str | None = None
    label: str | None = None

    def is_part_of(self, other: "Subject") -> bool:
        """Whether it is the other, or the same thing on one of the other's fixtures."""
        return other in (self, replace(self, fixture=None))

    def __str__(self) -> str:
        """Such as "the score intent of the dataset bank"."""
        if self.noun == "fixture":
            return self.name
        words = f"the {self.noun} {self.label or self.check or self.name}"
        if self.fixture:
            words += f" on {self.fixture}"
        if self.tag:
            words += f" over the tag {self.tag}"
        if self.dataset:
            words += f" of the dataset {self.dataset}"
        return words
