"""Reads a dataset's file, as its publisher wrote it, into rows to draw."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cleargate import limits
from cleargate.errors import InputError, located, some, suggest
from cleargate.files.cells import key
from cleargate.files.counting import too_many_fixtures
from cleargate.files.document import Document, as_written, plain, read_document, scalar
from cleargate.files.table import read_table
from cleargate.model.fingerprint import fingerprint
from cleargate.suite.checks.matchers import MISSING, WHOLE, Matcher, field_of
from cleargate.suite.expectations import expected
from cleargate.suite.fixture import Dataset, Fixture, label_text
from cleargate.suite.fixture_builder import FixtureBuilder
from cleargate.suite.fixture_files import DOCUMENTS, TABLES, Found
from cleargate.suite.flat import typed_cell
from cleargate.suite.spec import DatasetSpec


@dataclass(frozen=True)
class Records:
    """A file's rows, each a mapping of columns to values."""

    rows: list[dict[str, Any]]
    document: Document
    at: tuple[str, ...] | None = ()
    """Where the list of rows stands in the document; None if it holds no such list."""
    number: Callable[[str], float | None] | None = None
    """Reads a number, in a table, whose cells are all text."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))

    def column(self, wanted: str) -> str:
        """The file's own spelling of a column, or of a dotted path into its values."""
        if any(field_of(row, wanted) is not MISSING for row in self.rows):
            return wanted
        for name in self.columns:
            if key(name) == key(wanted):
                return name
        cause = f"{self.document.path.name} has no column {wanted!r}."
        raise InputError(cause, suggest(wanted, self.columns))

    def found(self, index: int, value: dict[str, Any]) -> Found:
        return Found(value, self.document, () if self.at is None else (*self.at, index))


def read_records(path: Path, wanted: Sequence[str] = ()) -> Records:
    """`wanted` names columns that tell a table's header from titles above it."""
    if path.suffix.lower() in TABLES:
        table = read_table(path, [key(name) for name in wanted])
        rows = [dict(zip(table.header, row.cells, strict=True)) for row in table.rows]
        lines = [row.line for row in table.rows]
        records = Records(rows, Document(path, None, lines=lines), number=table.number)
    elif path.suffix.lower() in DOCUMENTS:
        records = _in_document(read_document(path))
    else:
        fix = f"Use one of: {', '.join(TABLES + DOCUMENTS)}."
        raise InputError(f"{path.name} is not in a format that holds a dataset.", fix)
    if not records.rows:
        raise InputError("the file holds no rows.", "Name a file with a row for each input.", path)
    if len(records.rows) > limits.FIXTURES:
        raise too_many_fixtures(str(path))
    return records


def _in_document(document: Document) -> Records:
    """A list of rows, alone or under one key; or a list for each column."""
    rows, at = document.value or [], tuple[str, ...]()
    if isinstance(rows, dict):
        lists = {name: one for name, one in rows.items() if isinstance(one, list) and one}
        of_rows = [name for name, one in lists.items() if isinstance(one[0], dict)]
        if len(of_rows) == 1:
            rows, at = rows[of_rows[0]], (of_rows[0],)
        elif not of_rows and len(lists) == len(rows) and len(set(map(len, lists.values()))) == 1:
            cells = zip(*lists.values(), strict=True)
            return Records([dict(zip(lists, one, strict=True)) for one in cells], document, None)
        elif of_rows:
            cause = f"the file holds several lists of rows: {some(of_rows)}."
            raise InputError(cause, "Save the one that you want by itself.", document.path)
    fix = "Write a list of objects, one for each row. In pandas: to_json(orient='records')."
    if not isinstance(rows, list):
        raise InputError("this is not a list of rows.", fix, document.path)
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError("this is not a row.", fix, document.where((*at, index)))
    return Records(rows, document, at)


class _Row(NamedTuple):
    place: int
    """Its index in the file."""
    input: Any
    expect: dict[str, Any]
    label: str | None
    rank: str
    """A hash of its input. A sample takes the lowest, so the file's order changes nothing."""


def read_datasets(
    suite: Document, builder: FixtureBuilder, fixtures: Sequence[Fixture]
) -> list[Fixture]:
    """The rows of all of a suite's datasets. None takes the id of one of these fixtures."""
    rows: list[Fixture] = []
    for number, spec in enumerate(builder.suite.datasets):
        where = partial(suite.where, ("datasets", number))
        with located(where):
            taken = {one.id for one in (*fixtures, *rows)}
            rows += _Reader(spec, builder).rows(taken)
        if len(rows) + len(fixtures) > limits.FIXTURES:
            raise too_many_fixtures(where())
    return rows


class _Reader:
    def __init__(self, spec: DatasetSpec, builder: FixtureBuilder) -> None:
        self.spec, self.builder = spec, builder
        wanted = [*spec.input.values(), *spec.expect.values()]
        self.records = read_records(builder.folder / spec.file, wanted)
        self.inputs = {name: self.records.column(one) for name, one in spec.input.items()}
        self.expects = {name: self.records.column(one) for name, one in spec.expect.items()}
        self._labels: dict[str, str] = {}

    def rows(self, taken: set[str]) -> list[Fixture]:
        every = [self._row(index) for index in range(len(self.records.rows))]
        filled = [row for row in every if row]
        if not filled:
            cause = f"no row of {self.spec.file} has both an input and an expected value."
            raise InputError(cause, "Name the columns that hold them.")
        # One input that is repeated would count as many rows, and so as more evidence than it is.
        by_content = {(row.rank, fingerprint(plain(row.expect))): row for row in reversed(filled)}
        distinct = [by_content[content] for content in sorted(by_content)]
        notes = _notes(len(every) - len(filled), len(filled) - len(distinct), distinct)
        dataset = Dataset(
            self.spec.title, self.spec.label, frozenset(self._labels.values()), tuple(notes)
        )
        chosen = sorted(_sample(distinct, self.spec.rows), key=lambda row: row.place)
        ids = self._published_ids(distinct, taken)
        built = (self._fixture(row, dataset, ids.get(row.place)) for row in chosen)
        return list({row.fingerprint: row for row in built}.values())

    def _row(self, index: int) -> _Row | None:
        """None if its input is blank, or its label, or all that it should expect."""
        record, builder = self.records.rows[index], self.builder
        with located(self.records.found(index, {}).where):
            input = {name: self._input(record, name) for name in self.inputs}
            expect = {}
            for name, column in self.expects.items():
                value = field_of(record, column)
                if _blank(value) or (value is None and name == self.spec.label):
                    continue
                if self.records.number:
                    value = typed_cell(value.strip(), builder.output, name, self.records.number)
                expect[name] = value
            if all(one is None or _blank(one) for one in input.values()):
                return None
            if self.expects and (not expect or self.spec.label not in (None, *expect)):
                return None
            whole = input.get(WHOLE, input)
            return _Row(index, whole, expect, self._label(expect), fingerprint(plain(whole)))

    def _input(self, record: dict[str, Any], name: str) -> Any:
        """A table's cell stays text, unless the input contract gives it another type."""
        value, contract = field_of(record, self.inputs[name]), self.builder.input
        if self.records.number and contract and contract.types(name):
            return typed_cell(value, contract, name, self.records.number)
        return "" if value is MISSING else value

    def _label(self, expect: dict[str, Any]) -> str | None:
        """In the output contract's spelling."""
        field = self.spec.label
        if field is None:
            return None
        if (text := label_text(expect[field])) is None:
            cause = f"the label in {self.expects[field]} is a list or an object."
            raise InputError(cause, "Give each row one label, or remove `label` from the dataset.")
        if text not in self._labels:
            rule = {field: Matcher(equals=expect[field])}
            spelt = expected(rule, self.builder.output, self.builder.suite.routing).rules[field]
            self._labels[text] = label_text(spelt["equals"]) or text
        return self._labels[text]

    def _published_ids(self, rows: Sequence[_Row], taken: set[str]) -> dict[int, str]:
        """By place, from a column named `id`, if it gives every row a name of its own."""
        column = next((name for name in self.records.columns if key(name) == "id"), "")
        cells = {row.place: as_written(self.records.rows[row.place].get(column)) for row in rows}
        ids = {place: one.strip() for place, one in cells.items() if isinstance(one, str)}
        usable = {one for one in ids.values() if 0 < len(one) <= 100 and one.isprintable()}
        return ids if len(usable - taken) == len(rows) else {}

    def _matcher(self, name: str, value: Any) -> dict[str, Any]:
        """A class is the same as `2`, `2.0` or `"2"`, unless the contract says which is meant."""
        contract = self.builder.output
        if name != self.spec.label or (contract and contract.field(name)):
            return {"equals": value}
        text = str(label_text(value))
        code = scalar(text)
        return {"one_of": [text, code]} if isinstance(code, int | float) else {"equals": text}

    def _fixture(self, row: _Row, dataset: Dataset, id: str | None) -> Fixture:
        value = {
            "id": "row",
            "input": row.input,
            "expect": {name: self._matcher(name, one) for name, one in row.expect.items()},
            "tags": [dataset.name, *self.spec.tags],
        }
        found = self.records.found(row.place, value)
        with located(found.where):
            fixture = self.builder.undated(found)
        # Apart from any fixture's, since a row's entry in the baseline has few draws.
        content = fingerprint(["row", fixture.fingerprint])
        return replace(
            fixture,
            id=id or f"{dataset.name}-{content[:10]}",
            fingerprint=content,
            dataset=dataset,
            label=row.label,
        )


def _blank(value: Any) -> bool:
    return value is MISSING or (isinstance(value, str) and not value.strip())


def _sample(rows: Sequence[_Row], size: int | None) -> Sequence[_Row]:
    """Each label's first row, then each label's second, and so on. `rows` come in rank order."""
    seen: dict[str | None, int] = defaultdict(int)

    def turn(row: _Row) -> int:
        seen[row.label] += 1
        return seen[row.label]

    return sorted(rows, key=turn)[:size]


def _notes(blank: int, repeats: int, rows: Sequence[_Row]) -> Iterator[str]:
    disputed = sum(count > 1 for count in Counter(row.rank for row in rows).values())
    for text, count in (
        ("rows left out, as they have no input or no expected value", blank),
        ("rows left out, as they repeat another row", repeats),
        ("inputs whose rows expect different answers, so that one must miss", disputed),
    ):
        if count:
            yield f"{text}: {count:,}"
