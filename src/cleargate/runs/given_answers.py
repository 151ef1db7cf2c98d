"""`run --answers`: a file of answers that were made elsewhere, such as by a batch job."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.errors import InputError, located, short_list
from cleargate.files.cells import key
from cleargate.files.document import as_written, plain
from cleargate.files.rows import Records, read_records
from cleargate.model.answer import Answer
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.application_answer import with_own_report
from cleargate.targets.conversation import total
from cleargate.targets.models.batch import batch_answer
from cleargate.targets.models.protocol import Chat
from cleargate.targets.prompted import Rendered

_COLUMNS = ("id", "answer")


@dataclass(frozen=True, repr=False)
class GivenAnswers:
    name: str
    """The file's name."""
    answers: dict[str, list[Answer]]
    """For each fixture of the run, one or more. A fixture that the file lacks has an error."""
    unknown: tuple[str, ...]
    """The ids that are no fixture's."""


def read_answers(
    path: Path, suite: Suite, fixtures: Sequence[Fixture], requests: Mapping[str, object]
) -> GivenAnswers:
    """Returns a draw for each row. `requests` has what the target would send, by fixture."""
    records = read_records(path, _COLUMNS)
    id_column, answer_column = _columns(records)
    known = {fixture.id: fixture for fixture in suite.fixtures}
    by_fixture, unknown = defaultdict(list), []
    for record in records.rows:
        row = record.values
        with located(record.where):
            id, value = as_written(row.get(id_column)), row.get(answer_column)
            if not isinstance(id, str) or not id.strip():
                raise InputError("this row has no id.", "Give the id of the fixture it answers.")
            if not answer_column:
                value = batch_answer(plain(row), _chat(requests.get(id.strip())))
            if fixture := known.get(id.strip()):
                if record.number is not None and not str(value).strip():  # a blank cell
                    value = None
                by_fixture[fixture.id].append(_answer(value, fixture, suite))
            else:
                unknown.append(id)
    if not by_fixture:
        cause = f"none of its ids matches a fixture: {short_list(dict.fromkeys(unknown))}."
        raise InputError(cause, f"Use the suite's ids, such as {short_list(known, 3)}.", path)
    missing = [Answer(error=f"{path.name} has no row with this id", asked=False)]
    answers = {fixture.id: by_fixture.get(fixture.id, missing) for fixture in fixtures}
    if crowded := [id for id, of_case in answers.items() if len(of_case) > limits.DRAWS]:
        cause = f"{short_list(crowded)} has over {limits.DRAWS:,} answers, which is the limit."
        raise InputError(cause, "Give fewer.", path)
    return GivenAnswers(path.name, answers, tuple(dict.fromkeys(unknown)))


def _chat(request: object) -> Chat:
    return Chat(request.messages if isinstance(request, Rendered) else [])


def _columns(records: Records) -> tuple[str, str]:
    """Returns the columns of the id and the answer. A provider's batch has none for the answer."""
    columns = {key(name): name for name in records.columns}
    id_column = columns.get("id") or columns.get("custom_id")
    if id_column and "answer" in columns:
        return id_column, columns["answer"]
    is_batch = "custom_id" in columns and columns.keys() & {"response", "result"}
    if is_batch and records.rows[0].number is None:
        return columns["custom_id"], ""
    cause = (
        f"each row needs an id and an answer, but the columns are: {short_list(records.columns)}."
    )
    raise InputError(cause, "Name two of them id and answer.", records.path)


def _answer(value: Any, fixture: Fixture, suite: Suite) -> Answer:
    if value is None or not fixture.follow_ups:
        return _one_turn(value, suite)
    if not isinstance(value, list) or len(value) != len(fixture.inputs):
        cause = f"{fixture.id} is a conversation of {len(fixture.inputs)} turns."
        raise InputError(cause, "In JSON Lines, give a list with one answer for each turn.")
    turns = [_one_turn(turn, suite) for turn in value]
    blank = next((turn for turn in turns if turn.error), None)
    return blank or replace(total(turns), turns=tuple(turns))


def _one_turn(value: Any, suite: Suite) -> Answer:
    """An application's answer may be its whole response, with its sources and tool calls."""
    if isinstance(value, Answer):
        return value
    if value is None:  # how a batch job's failed request is usually written
        return Answer(error="its answer in the file is blank", asked=False)
    text = value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)
    target = suite.spec.target
    if (target.python or target.http) and text.lstrip().startswith("{"):
        return with_own_report(Answer(text), target)
    return Answer(text)
