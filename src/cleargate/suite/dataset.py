"""Reads a dataset's file, as its publisher wrote it, into rows to draw."""

import atexit
import hashlib
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from cleargate import limits
from cleargate.errors import InputError, located, short_list
from cleargate.files.cells import key, parse_number
from cleargate.files.document import Document, as_written, plain, scalar, too_many_fixtures
from cleargate.files.dotted import MISSING, WHOLE
from cleargate.files.rows import FileRow, read_records, structure_in
from cleargate.model.fingerprint import fingerprint
from cleargate.suite.attachments import KEY
from cleargate.suite.checks.check import REFERENCE
from cleargate.suite.checks.differences import show
from cleargate.suite.checks.matchers import Matcher, last_match
from cleargate.suite.checks.rules import CannotTell
from cleargate.suite.dataset_cells import before_reply, chat_in, embedded_file, items_in
from cleargate.suite.expectations import expected
from cleargate.suite.fixture import Dataset, Fixture, label_of_set, label_text
from cleargate.suite.fixture_builder import FixtureBuilder, RowFacts
from cleargate.suite.fixture_files import RawFixture, typed_cell
from cleargate.suite.spec import Column, DatasetSpec, ExpectedColumn

_EMBEDDED = "embedded-"


class _DatasetRow(NamedTuple):
    place: int
    """Its index in the file."""
    input: Any
    expect: dict[str, Any]
    values: dict[str, Any]
    """The reference, and the other columns that a rubric names."""
    labels: tuple[str, ...]
    """In the file's spelling. There is one, unless the dataset's label is a set or it has none."""
    rank: str
    """A hash of its input. A sample takes the lowest, so the file's order changes nothing."""


def read_datasets(
    suite: Document, builder: FixtureBuilder, fixtures: Sequence[Fixture]
) -> list[Fixture]:
    """Returns the rows of all of a suite's datasets. None takes the id of one of these fixtures."""
    rows: list[Fixture] = []
    for number, spec in enumerate(builder.suite.datasets):
        where = partial(suite.where, ("datasets", number))
        with located(where):
            taken = {case.id for case in (*fixtures, *rows)}
            rows += _DatasetReader(spec, builder).rows(taken)
        if len(rows) + len(fixtures) > limits.FIXTURES:
            raise too_many_fixtures(where())
    return rows


class _DatasetReader:
    def __init__(self, spec: DatasetSpec, builder: FixtureBuilder) -> None:
        self._spec = spec
        self._builder = builder
        self._label = spec.label_field
        self._is_multi_label = self._label is not None and spec.expect[self._label].form == "set"
        named = [column.column for column in (*spec.input.values(), *spec.expect.values())]
        if spec.reference:
            named.append(spec.reference)
        self._records = read_records(builder.folder / spec.file, named)
        for column in named:
            self._records.require(column)
        needed = builder.needed_values - {REFERENCE, *spec.input}
        self._value_columns = {name: name for name in sorted(needed)}
        if spec.reference:
            self._value_columns[REFERENCE] = spec.reference
        self._files: dict[str, bytes] = {}
        """The images that the file itself holds, by the names that inputs give them."""
        self._spellings: dict[str, list[str]] = {}
        """For each label as written, all the spellings of its class, with the usual one first."""
        self._hashes: dict[str, tuple[str, str]] = {}
        """By their text, the hashes of what rows expect and hold. Most rows repeat a few."""

    def rows(self, taken: set[str]) -> list[Fixture]:
        spec = self._spec
        every = [self._row(place, record) for place, record in enumerate(self._records.rows)]
        filled = [row for row in every if row]
        if not filled:
            cause = f"no row of {spec.file} has both an input and an expected value."
            raise InputError(cause, "Name the columns that hold them.")
        self._find_spellings(filled)
        # One input that is repeated would count as many rows, and so as more evidence than it is.
        by_content = {self._content(row): row for row in map(self._respelled, reversed(filled))}
        distinct = [by_content[content] for content in sorted(by_content)]
        notes = _notes(len(every) - len(filled), len(filled) - len(distinct), distinct)
        dataset = Dataset(
            spec.title,
            self._label,
            frozenset(spellings[0] for spellings in self._spellings.values()),
            (*notes, *self._about_spellings()),
            is_multi_label=self._is_multi_label,
        )
        chosen = distinct if spec.rows is None else _sample(distinct, spec.rows)
        chosen = sorted(chosen, key=lambda row: row.place)
        ids = self._published_ids(distinct, taken)
        built = (self._fixture(row, dataset, ids.get(row.place)) for row in chosen)
        return list({fixture.fingerprint: fixture for fixture in built}.values())

    def _content(self, row: _DatasetRow) -> tuple[str, str, str]:
        """Returns the hashes of its input, of what it expects, and of its other values."""
        written = repr((row.expect, row.values))
        if written not in self._hashes:
            self._hashes[written] = fingerprint(plain(row.expect)), fingerprint(plain(row.values))
        of_expect, of_values = self._hashes[written]
        return row.rank, of_expect, of_values

    def _as_list(self, label: Any) -> list[Any]:
        """Returns the labels in the value that a row expects in the label's field."""
        return list(label) if self._is_multi_label else [label]

    def _row(self, place: int, record: FileRow) -> _DatasetRow | None:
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
            lacks_label = self._label is not None and self._label not in expect
            if lacks_label or (spec.expect and not expect):
                return None
            if spec.reference:
                values[REFERENCE] = _reference_in(values.get(REFERENCE))
                if not values[REFERENCE]:
                    return None
            whole = input.get(WHOLE, input)
            _require_json([whole, expect, values])
            labels = self._labels(expect)
            return _DatasetRow(place, whole, expect, values, labels, fingerprint(plain(whole)))

    def _input(self, record: FileRow, name: str) -> Any:
        """Returns one input. A table's cell stays text, unless the contract has another type."""
        column, contract = self._spec.input[name], self._builder.input
        value = _cell(record, column)
        if value is MISSING or (value is None and column.form):
            return ""
        if not _is_blank(value):
            if column.form == "messages":
                return _messages_in(value, column)
            if column.form == "list":
                return _list_in(value, column)
            content = value.get("bytes") if isinstance(value, dict) else value
            if column.form == "image" or isinstance(content, bytes):
                return self._image(value)
        if record.number and contract and contract.types(name):
            return typed_cell(value, contract, name, record.number)
        return value

    def _image(self, cell: Any) -> Any:
        cell = structure_in(cell)
        if isinstance(cell, list):
            return list(map(self._image, cell))
        if data := embedded_file(cell):
            name = _EMBEDDED + hashlib.sha256(data).hexdigest()[:16]
            self._files[name] = data
            return {KEY: name}
        if isinstance(cell, dict):
            return {KEY: cell.get("path") or cell.get(KEY)}
        return {KEY: cell}

    def _expected(self, record: FileRow, field: str) -> Any:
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

    def _typed(self, value: Any, record: FileRow, field: str, in_contract: str = "") -> Any:
        column = self._spec.expect[field]
        if column.names:
            return _name_of(value, column)
        number = partial(parse_number, mark=".") if column.pattern else record.number
        if number and isinstance(value, str):
            return typed_cell(value.strip(), self._builder.output, in_contract or field, number)
        return value

    def _labels(self, expect: dict[str, Any]) -> tuple[str, ...]:
        if self._label is None:
            return ()
        texts = [label_text(value) for value in self._as_list(expect[self._label])]
        if None in texts:
            cause = f"the label in {self._spec.expect[self._label].column} is a list or an object."
            raise InputError(cause, "For several labels, write {column: NAME, as: set}.")
        return tuple(map(str, texts))

    def _find_spellings(self, rows: Sequence[_DatasetRow]) -> None:
        """Names each class as the output contract spells it; or else as the file does, where
        `loose` makes the commonest spelling stand for those like it."""
        field, contract = self._label, self._builder.output
        if field is None:
            return
        name = f"{field}.0" if self._is_multi_label else field
        counts = _label_counts(rows)
        if not (contract and name != WHOLE and contract.choices(name)):
            is_loose = self._spec.expect[field].loose
            classes: dict[str, list[str]] = defaultdict(list)
            for label in sorted(counts, key=lambda label: (-counts[label], label)):
                classes[key(label)].append(label)
                self._spellings[label] = classes[key(label)] if is_loose else [label]
            return
        first_rows = {label: row for row in reversed(rows) for label in row.labels}
        for label in counts:
            row = first_rows[label]
            with located(self._records.rows[row.place].where):
                values = self._as_list(row.expect[field])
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
            is_loose = self._spec.expect[self._label].loose
            how = "as one" if is_loose else "apart, unless their column has `loose: true`"
            yield f"labels that differ only in spelling, and count {how}: {short_list(alike, 3)}"

    def _respelled(self, row: _DatasetRow) -> _DatasetRow:
        if self._label is None:
            return row
        labels = tuple(sorted({self._spellings[label][0] for label in row.labels}))
        if self._is_multi_label:
            typed = {label_text(value): value for value in row.expect[self._label]}
            members = [typed.get(label, label) for label in labels]
            return row._replace(labels=labels, expect=row.expect | {self._label: members})
        if len(self._spellings[row.labels[0]]) > 1:
            return row._replace(labels=labels, expect=row.expect | {self._label: labels[0]})
        return row if labels == row.labels else row._replace(labels=labels)

    def _published_ids(self, rows: Sequence[_DatasetRow], taken: set[str]) -> dict[int, str]:
        """Returns ids by place, from a column named `id`, if it gives every row its own."""
        column = next((name for name in self._records.columns if key(name) == "id"), "")
        records = self._records.rows
        cells = {row.place: as_written(records[row.place].values.get(column)) for row in rows}
        ids = {place: cell.strip() for place, cell in cells.items() if isinstance(cell, str)}
        usable = {id for id in ids.values() if 0 < len(id) <= 100 and id.isprintable()}
        return ids if len(usable - taken) == len(rows) else {}

    def _matcher(self, field: str, value: Any) -> dict[str, Any]:
        rule = self._rule(field, value)
        if self._spec.expect[field].loose:
            rule["loose"] = True
        return rule

    def _rule(self, field: str, value: Any) -> dict[str, Any]:
        column, contract = self._spec.expect[field], self._builder.output
        if column.form == "set":
            return {"members": value}
        if column.form == "one_of":
            return {"one_of": value}
        if contract and isinstance(value, list) and value:
            types = contract.types("" if field == WHOLE else field)
            if types and types.isdisjoint({"array", "object"}):  # so the list holds choices
                return {"one_of": value}
        if field != self._label:
            return {"equals": value}
        text = str(label_text(value))
        spellings = self._spellings.get(text, [])
        if len(spellings) > 1:
            return {"one_of": spellings}
        if contract and contract.field(field):
            return {"equals": value}
        # A class is the same as `2`, `2.0` or `"2"`, unless the contract says which is meant.
        code = scalar(text)
        if isinstance(code, int | float):
            return {"one_of": [text, code]}
        return {"equals": text}

    def _fixture(self, row: _DatasetRow, dataset: Dataset, id: str | None) -> Fixture:
        record = self._records.rows[row.place]
        written = {
            "id": "row",
            "input": row.input,
            "expect": {field: self._matcher(field, value) for field, value in row.expect.items()},
            "tags": [dataset.name, *self._spec.tags],
        }
        raw = RawFixture(written, record.document, record.at, self._with_files_written(row.input))
        label = None
        if self._label is not None:
            label = label_of_set(row.labels) if dataset.is_multi_label else row.labels[0]
        with located(raw.where):
            return self._builder.row(raw, RowFacts(dataset, id, label, plain(row.values)))

    def _with_files_written(self, input: Any) -> Path | None:
        """Returns the folder that has the input's embedded images, if it has any."""
        if not self._files:
            return None
        names = [name for name in _file_names(input) if name in self._files]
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
        for member in _members(value):
            yield from _file_names(member)


def _members(value: dict[str, Any] | list[Any]) -> Iterable[Any]:
    return value.values() if isinstance(value, dict) else value


def _cell(record: FileRow, column: Column) -> Any:
    value = record.get(column.column)
    if column.pattern is None or value is None or _is_blank(value):
        return value
    try:
        part = last_match(column.pattern, str(as_written(value)))
    except CannotTell as error:
        raise InputError(f"in {column.column}, {error}.") from None
    if part is None:
        cause = f"/{column.pattern}/ finds nothing in {column.column}: {show(value)}."
        raise InputError(cause, "Correct the pattern.")
    return part


def _messages_in(cell: Any, column: Column) -> list[dict[str, Any]] | str:
    """Returns the chat to send, or a blank text if it holds only replies."""
    if (chat := chat_in(cell)) is None:
        cause = f"{column.column} holds no chat: {show(cell)}."
        raise InputError(cause, "Give a list of {role: user, content: …}.")
    return before_reply(chat) or ""


def _list_in(cell: Any, column: Column) -> list[Any]:
    items = structure_in(cell)
    if not isinstance(items, list):
        raise InputError(f"{column.column} holds no list: {show(cell)}.", 'Write ["a", "b"].')
    return items


def _name_of(code: Any, column: ExpectedColumn) -> str:
    names = column.names or {}
    by_code = names if isinstance(names, dict) else dict(enumerate(names))
    value = scalar(code.strip()) if isinstance(code, str) else code
    text = label_text(value)
    for known, name in by_code.items():
        if str(known) == text:
            return name
    cause = f"{column.column} is {show(code)}, which `names` does not have."
    raise InputError(cause, "Add it. A list of names starts at 0; or write {1: first, 2: second}.")


def _reference_in(cell: Any) -> Any:
    """Returns a text, or a list of texts that are all right; nothing if the cell is blank."""
    if isinstance(cell, list):
        return [text for text in map(_reference_in, cell) if text]
    if cell is None or isinstance(cell, dict):
        return cell
    if isinstance(cell, bool):
        return label_text(cell)
    return str(as_written(cell)).strip()


def _require_json(value: Any) -> None:
    if isinstance(value, bytes):
        raise InputError("a cell holds raw bytes.", "Name only images, and only as inputs.")
    if isinstance(value, (dict, list)):
        for member in _members(value):
            if not isinstance(member, str):
                _require_json(member)


def _is_blank(value: Any) -> bool:
    return value is MISSING or (isinstance(value, str) and not value.strip())


def _label_counts(rows: Sequence[_DatasetRow]) -> Counter[str]:
    return Counter(label for row in rows for label in row.labels)


def _sample(rows: Sequence[_DatasetRow], size: int) -> list[_DatasetRow]:
    """Returns each label's first row, then each label's second, and so on. `rows` come in rank
    order. A row with several labels stands for its rarest."""
    counts = _label_counts(rows)
    seen: Counter[str | None] = Counter()

    def turn(row: _DatasetRow) -> int:
        rarest = min(row.labels, key=counts.__getitem__, default=None)
        seen[rarest] += 1
        return seen[rarest]

    return sorted(rows, key=turn)[:size]


def _notes(blank: int, repeats: int, rows: Sequence[_DatasetRow]) -> Iterator[str]:
    with_expectation = (row.rank for row in rows if row.expect)
    disputed = sum(count > 1 for count in Counter(with_expectation).values())
    for text, count in (
        ("rows left out, as they have no input or no expected value", blank),
        ("rows left out, as they repeat another row", repeats),
        ("inputs whose rows expect different answers, so that one must miss", disputed),
    ):
        if count:
            yield f"{text}: {count:,}"
