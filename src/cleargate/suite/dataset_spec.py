"""The keys of a suite's `datasets`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from cleargate.files.dotted import WHOLE
from cleargate.files.packed import bare_name
from cleargate.suite.checks.matchers import Pattern
from cleargate.suite.section import Section, Text, Texts, Whole
from cleargate.suite.target import Name


class Column(Section):
    """A column, or a dotted name inside one."""

    column: Text
    pattern: Pattern | None = None
    """Takes the value out of the cell: the first group of its last match."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"column": value}


class InputColumn(Column):
    form: Literal["messages", "image", "list"] | None = Field(None, alias="as")
    """A chat, which is sent without a last reply; an image's path or bytes; or a list."""


class ExpectedColumn(Column):
    form: Literal["one_of", "set"] | None = Field(None, alias="as")
    """Several answers, of which any passes; or several labels, which must all be given."""
    separator: Annotated[str, Field(min_length=1)] | None = None
    """What parts them in a cell that is no list."""
    names: list[Text] | dict[str, Text] | None = None
    """What the cell's codes stand for. A list starts at 0."""
    loose: bool = False
    """Letter case, spacing and the signs around an answer do not count."""

    @model_validator(mode="after")
    def _separates_something(self) -> Self:
        if self.separator and not self.form:
            raise ValueError("has a separator, but only one value\nAdd as: one_of, or as: set.")
        return self


def _by_key(value: Any) -> Any:
    """One column stands for the whole input or answer."""
    is_column = isinstance(value, dict) and {"column", "as"} <= value.keys()
    return value if isinstance(value, dict) and not is_column else {WHOLE: value}


class DatasetSpec(Section):
    """A sample of the world. Its rows are judged together, and none blocks by itself."""

    file: Text
    """A table, JSON, JSON Lines or Parquet, as its publisher wrote it; or a folder of them."""
    name: Name | None = None
    """By default, the file's. It is also a tag of every row."""
    input: Annotated[
        dict[Text, InputColumn],
        BeforeValidator(_by_key, json_schema_input_type=dict[str, InputColumn | str] | str),
        Field(min_length=1),
    ]
    """Input key -> column; or one column's name for the whole input."""
    expect: Annotated[
        dict[Text, ExpectedColumn],
        BeforeValidator(_by_key, json_schema_input_type=dict[str, ExpectedColumn | str] | str),
    ] = Field(default_factory=dict)
    """Output field -> column; $ is the whole answer."""
    reference: Text | None = None
    """The column with a gold answer, for judges, `similar` and Python checks. It is never sent."""
    label: Text | None = None
    """The field under expect whose values are classes."""
    rows: Annotated[Whole, Field(ge=1)] | None = None
    """The size of a fixed sample, spread evenly over the labels."""
    tags: Texts = ()

    @property
    def title(self) -> str:
        return self.name or bare_name(self.file)[:80]

    @property
    def label_field(self) -> str | None:
        """The one that `label` names; or else the first that is a set."""
        sets = (name for name, column in self.expect.items() if column.form == "set")
        return self.label or next(sets, None)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.label is not None and self.label not in self.expect:
            fix = f"Write label: {next(iter(self.expect))}" if self.expect else "Add expect."
            raise ValueError(
                f"has the label {self.label!r}, which is not a field under expect\n{fix}"
            )
        if self.label is not None and self.expect[self.label].form == "one_of":
            raise ValueError("has a label with several right values\nRemove label.")
        if WHOLE in self.input and len(self.input) > 1:
            raise ValueError("has $ beside other input keys\nGive that column a key too.")
        return self
