"""Reads a dataset's file, as its publisher wrote it, into rows to draw."""

import atexit
import hashlib
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from cleargate import limits
from cleargate.errors import InputError, located, some
from cleargate.files.cells import key, parse_number
from cleargate.files.counting import too_many_fixtures
from cleargate.files.document import Document, as_written, plain, scalar
from cleargate.files.dotted import MISSING, WHOLE
from cleargate.files.literals import structure_in
from cleargate.files.rows import Record, read_records
from cleargate.model.fingerprint import fingerprint
from cleargate.suite.attachments import KEY
from cleargate.suite.checks.check import REFERENCE
from cleargate.suite.checks.matchers import Matcher, last_match, show
from cleargate.suite.dataset_cells import (
    before_reply,
    chat_in,
    embedded_file,
    items_in,
)
from cleargate.suite.dataset_spec import Column, DatasetSpec, ExpectedColumn
from cleargate.suite.expectations import expected
from cleargate.suite.fixture import Dataset, Fixture, label_of_set, label_text
from cleargate.suite.fixture_builder import FixtureBuilder
from cleargate.suite.fixture_files import Found
from cleargate.suite.flat import typed_cell

_EMBEDDED = "embedded-"


class _Row(NamedTuple):
    place: int
    """Its index in the file."""
    input: Any
    expect: dict[str, Any]
    values: dict[str, Any]
    """The reference, and the other columns that a rubric names."""
    labels: tuple[str, ...] | None
    """In the file's spelling. There is one, unless the label is a set."""
    rank: str
    """A hash of its input. A sample takes the lowest, so the file's order changes nothing."""

    @property
    def content(self) -> tuple[str, ...]:
        return self.rank, fingerprint(plain(self.expect)), fingerprint(plain(self.values))


def read_datasets(
    suite: Document, builder: FixtureBuilder, fixtures: Sequence[Fixture]
) -> list[Fixture]:
    """Returns the rows of all of a suite's datasets. None takes the id of one of these fixtures."""
    rows: list[Fixture] = []
    for number, spec in enumerate(builder.suite.datasets):
        where = partial(suite.where, ("datasets", number))
        with located(where):
            taken = {case.id for case in (*fixtures, *rows)}
            rows += _Reader(spec, builder).rows(taken)
        if len(rows) + len(fixtures) > limits.FIXTURES:
            raise too_many_fixtures(where())
    return rows


class _Reader:
    def __init__(self, spec: DatasetSpec, builder: FixtureBuilder) -> None:
        self._spec = spec
        self._builder = builder
        self._label = spec.label_field
        named = [column.column for column in (*spec.input.values(), *spec.expect.values())]
        named += [spec.reference] if spec.reference else []
        self._records = read_records(builder.folder / spec.file, named)
        for column in named:
            self._records.require(column)
        checks = (check for _, checks in builder.shared for check in checks)
        needed = {name for check in checks for name in check.needs} - spec.input.keys()
        self._value_columns = {name: name for name in sorted(needed - {REFERENCE})}
        self._value_columns |= {REFERENCE: spec.reference} if spec.reference else {}
        self._files: dict[str, bytes] = {}
        """The images that the file itself holds, by the names that inputs give them."""
        self._spellings: dict[str, list[str]] = {}
        """For each label as written, all the spellings of its class, with the usual one first."""

    def rows(self, taken: set[str]) -> list[Fixture]:
        spec = self._spec
        every = [self._row(place, record) for place, record in enumerate(self._records.rows)]
        filled = [row for row in every if row]
        if not filled:
            cause = f"no row of {spec.file} has both an input and an expected value."
            raise InputError(cause, "Name the columns that hold them.")
        self._find_spellings(filled)
        # One input that is repeated would count as many rows, and so as more evidence than it is.
        by_content = {row.content: row for row in map(self._respelled, reversed(filled))}
        distinct = [by_content[content] for content in sorted(by_content)]
        notes = _notes(len(every) - len(filled), len(filled) - len(distinct), distinct)
        dataset = Dataset(
            spec.title,
            self._label,
            frozenset(spellings[0] for spellings in self._spellings.values()),
            (*notes, *self._about_spellings()),
            is_multi_label=self._is_set(self._label),
        )
        chosen = sorted(_sample(distinct, spec.rows), key=lambda row: row.place)
        ids = self._published_ids(distinct, taken)
        built = (self._fixture(row, dataset, ids.get(row.place)) for row in chosen)
        return list({row.fingerprint: row for row in built}.values())

    def _is_set(self, field: str | None) -> bool:
        return field is not None and self._spec.expect[field].form == "set"

    def _row(self, place: int, record: Record) -> _Row | None:
        """Returns None if its input is blank, or its label, its reference or all it expects."""
        spec = self._spec
        with located(record.where):
            input = {name: self._input(record, name) for name in spec.input}
            expect = {name: self._expected(record, name) for name in spec.expect}
            expect = {name: value for name, value in expect.items() if value is not MISSING}
            values = {name: record.get(column) for name, column in self._value_columns.items()}
            values = {name: value for name, value in values.items() if value is not MISSING}
            if all(value is None or _is_blank(value) for value in input.values()):
                return None
            if spec.expect and (not expect or self._label not in (None, *expect)):
                return None
            if spec.reference:
                values[REFERENCE] = _reference_in(values.get(REFERENCE))
                if not values[REFERENCE]:
                    return None
            whole = input.get(WHOLE, input)
            _require_json([whole, expect, values])
            return _Row(
                place, whole, expect, values, self._labels(expect), fingerprint(plain(whole))
            )

    def _input(self, record: Record, name: str) -> Any:
        """A table's cell stays text, unless the input contract gives it another type."""
        column, contract = self._spec.input[name], self._builder.input
        value = _cell(record, column)
        if value is MISSING or (value is None and column.form):
            return ""
        if column.form == "messages" and not _is_blank(value):
            if (chat := chat_in(value)) is None:
                cause = f"{column.column} holds no chat: {show(value)}."
                raise InputError(cause, "Give a list of {role: user, content: …}.")
            return before_reply(chat) or ""
        if column.form == "list" and not _is_blank(value):
            return _list_in(value, column)
        is_bytes = isinstance(value.get("bytes") if isinstance(value, dict) else value, bytes)
        if (column.form == "image" or is_bytes) and not _is_blank(value):
            return self._image(value)
        if record.number and contract and contract.types(name):
            return typed_cell(value, contract, name, record.number)
        return value

    def _image(self, cell: Any) -> Any:
        if isinstance(cell := structure_in(cell), list):
            return list(map(self._image, cell))
        if data := embedded_file(cell):
            name = _EMBEDDED + hashlib.sha256(data).hexdigest()[:16]
            self._files[name] = data
            return {KEY: name}
        return {KEY: cell.get("path") or cell.get(KEY) if isinstance(cell, dict) else cell}

    def _expected(self, record: Record, field: str) -> Any:
        """Returns a value, or a list under `as`; MISSING if the cell is blank."""
        column, contract = self._spec.expect[field], self._builder.output
        value = _cell(record, column)
        if _is_blank(value) or (value is None and (field == self._label or column.form)):
            return MISSING
        if column.form is None:
            return self._typed(value, record, field)
        separator = column.separator
        if column.form == "set" and not separator and isinstance(value, str):
            separator = "|" if "|" in value else ";"
        of_items = f"{field}.0" if column.form == "set" and contract else field
        items = [self._typed(item, record, field, of_items) for item in items_in(value, separator)]
        return items if items or column.form == "set" else MISSING

    def _typed(self, value: Any, record: Record, field: str, in_contract: str = "") -> Any:
        column = self._spec.expect[field]
        if column.names:
            return _name_of(value, column)
        number = partial(parse_number, mark=".") if column.pattern else record.number
        if number and isinstance(value, str):
            return typed_cell(value.strip(), self._builder.output, in_contract or field, number)
        return value

    def _labels(self, expect: dict[str, Any]) -> tuple[str, ...] | None:
        if self._label is None:
            return None
        value = expect[self._label]
        texts = [label_text(item) for item in (value if self._is_set(self._label) else [value])]
        if None in texts:
            cause = f"the label in {self._spec.expect[self._label].column} is a list or an object."
            raise InputError(cause, "For several labels, write {column: NAME, as: set}.")
        return tuple(map(str, texts))

    def _find_spellings(self, rows: Sequence[_Row]) -> None:
        """The output contract's spelling names a class; with `loose`, the file's commonest."""
        field, contract = self._label, self._builder.output
        if field is None:
            return
        name = f"{field}.0" if self._is_set(field) else field
        counts = Counter(label for row in rows for label in row.labels or ())
        if not (contract and name != WHOLE and contract.choices(name)):
            classes: dict[str, list[str]] = defaultdict(list)
            for label in sorted(counts, key=lambda label: (-counts[label], label)):
                classes[key(label)].append(label)
                is_loose = self._spec.expect[field].loose
                self._spellings[label] = classes[key(label)] if is_loose else [label]
            return
        first_rows = {label: row for row in reversed(rows) for label in row.labels or ()}
        for label in counts:
            with located(self._records.rows[first_rows[label].place].where):
                given = first_rows[label].expect[field]
                values = given if self._is_set(field) else [given]
                value = next(value for value in values if label_text(value) == label)
                rule = {name: Matcher(equals=value)}
                spelt = expected(rule, contract, self._builder.suite.routing).rules[name]
            self._spellings[label] = [label_text(spelt["equals"]) or label]

    def _about_spellings(self) -> Iterator[str]:
        by_key: dict[str, set[str]] = defaultdict(set)
        for spellings in self._spellings.values():
            by_key[key(spellings[0])].update(spellings)
        alike = [" / ".join(sorted(labels)) for labels in by_key.values() if len(labels) > 1]
        if alike and self._label:
            count = "apart, unless their column has `loose: true`"
            count = "as one" if self._spec.expect[self._label].loose else count
            yield f"labels that differ only in spelling, and count {count}: {some(alike, 3)}"

    def _respelled(self, row: _Row) -> _Row:
        if self._label is None or row.labels is None:
            return row
        labels = tuple(sorted({self._spellings[label][0] for label in row.labels}))
        if self._is_set(self._label):
            typed = {label_text(value): value for value in row.expect[self._label]}
            members = [typed.get(label, label) for label in labels]
            return row._replace(labels=labels, expect=row.expect | {self._label: members})
        if len(self._spellings[row.labels[0]]) > 1:
            return row._replace(labels=labels, expect=row.expect | {self._label: labels[0]})
        return row._replace(labels=labels)

    def _published_ids(self, rows: Sequence[_Row], taken: set[str]) -> dict[int, str]:
        """Returns ids by place, from a column named `id`, if it gives every row its own."""
        column = next((name for name in self._records.columns if key(name) == "id"), "")
        records = self._records.rows
        cells = {row.place: as_written(records[row.place].values.get(column)) for row in rows}
        ids = {place: cell.strip() for place, cell in cells.items() if isinstance(cell, str)}
        usable = {id for id in ids.values() if 0 < len(id) <= 100 and id.isprintable()}
        return ids if len(usable - taken) == len(rows) else {}

    def _matcher(self, field: str, value: Any) -> dict[str, Any]:
        column, contract = self._spec.expect[field], self._builder.output
        options = {"loose": True} if column.loose else {}
        types = contract.types("" if field == WHOLE else field) if contract else set()
        must_be_scalar = types and types.isdisjoint({"array", "object"})
        if column.form == "set":
            return {"members": value, **options}
        if column.form == "one_of" or (isinstance(value, list) and value and must_be_scalar):
            return {"one_of": value, **options}
        if field != self._label:
            return {"equals": value, **options}
        text = str(label_text(value))
        if len(spellings := self._spellings.get(text, [])) > 1:
            return {"one_of": spellings, **options}
        if contract and contract.field(field):
            return {"equals": value, **options}
        # A class is the same as `2`, `2.0` or `"2"`, unless the contract says which is meant.
        if isinstance(code := scalar(text), int | float):
            return {"one_of": [text, code], **options}
        return {"equals": text, **options}

    def _fixture(self, row: _Row, dataset: Dataset, id: str | None) -> Fixture:
        record = self._records.rows[row.place]
        written = {
            "id": "row",
            "input": row.input,
            "expect": {field: self._matcher(field, value) for field, value in row.expect.items()},
            "tags": [dataset.name, *self._spec.tags],
        }
        found = Found(written, record.document, record.at, self._with_files_written(row.input))
        with located(found.where):
            fixture = self._builder.row(found, plain(row.values))
        label = None
        if row.labels is not None:
            label = label_of_set(row.labels) if dataset.is_multi_label else row.labels[0]
        # Apart from any fixture's, since a row's entry in the baseline has few draws.
        content = fingerprint(["row", fixture.fingerprint])
        id = id or f"{dataset.name}-{content[:10]}"
        return replace(fixture, id=id, fingerprint=content, dataset=dataset, label=label)

    def _with_files_written(self, input: Any) -> Path | None:
        """Returns the folder that has the input's embedded images, if it has any."""
        names = [name for name in _file_names(input) if name in self._files] if self._files else []
        for name in names:
            (_temporary_folder() / name).write_bytes(self._files[name])
        return _temporary_folder() if names else None


@cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="cleargate-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _file_names(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and KEY in value:
        yield str(value[KEY])
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _file_names(item)


def _cell(record: Record, column: Column) -> Any:
    value = record.get(column.column)
    if column.pattern is None or value is None or _is_blank(value):
        return value
    if (found := last_match(column.pattern, str(as_written(value)))) is None:
        cause = f"/{column.pattern}/ finds nothing in {column.column}: {show(value)}."
        raise InputError(cause, "Correct the pattern.")
    return found


def _list_in(cell: Any, column: Column) -> list[Any]:
    if not isinstance(items := structure_in(cell), list):
        raise InputError(f"{column.column} holds no list: {show(cell)}.", 'Write ["a", "b"].')
    return items


def _name_of(code: Any, column: ExpectedColumn) -> str:
    names = column.names or {}
    by_code = names if isinstance(names, dict) else dict(enumerate(names))
    text = label_text(scalar(code.strip()) if isinstance(code, str) else code)
    for known, name in by_code.items():
        if str(known) == text:
            return name
    cause = f"{column.column} is {show(code)}, which `names` does not have."
    raise InputError(cause, "Add it. A list of names starts at 0; or write {1: first, 2: second}.")


def _reference_in(cell: Any) -> Any:
    """Returns a text, or a list of texts that are all right; nothing if the cell is blank."""
    if isinstance(cell, list):
        return [item for item in map(_reference_in, cell) if item]
    if cell is None or isinstance(cell, dict):
        return cell
    return str(label_text(cell) if isinstance(cell, bool) else as_written(cell)).strip()


def _require_json(value: Any) -> None:
    if isinstance(value, bytes):
        raise InputError("a cell holds raw bytes.", "Name only images, and only as inputs.")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _require_json(item)


def _is_blank(value: Any) -> bool:
    return value is MISSING or (isinstance(value, str) and not value.strip())


def _sample(rows: Sequence[_Row], size: int | None) -> Sequence[_Row]:
    """Returns each label's first row, then each label's second, and so on. `rows` come in rank
    order. A row with several labels stands for its rarest."""
    counts = Counter(label for row in rows for label in row.labels or ())
    seen: Counter[str | None] = Counter()

    def turn(row: _Row) -> int:
        rarest = min(row.labels or (), key=counts.__getitem__, default=None)
        seen[rarest] += 1
        return seen[rarest]

    return sorted(rows, key=turn)[:size]


def _notes(blank: int, repeats: int, rows: Sequence[_Row]) -> Iterator[str]:
    with_expectation = (row.rank for row in rows if row.expect)
    disputed = sum(count > 1 for count in Counter(with_expectation).values())
    for text, count in (
        ("rows left out, as they have no input or no expected value", blank),
        ("rows left out, as they repeat another row", repeats),
        ("inputs whose rows expect different answers, so that one must miss", disputed),
    ):
        if count:
            yield f"{text}: {count:,}"
