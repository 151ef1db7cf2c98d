"""Reads deepeval's goldens. Its metrics are in Python, so a judge compares with the gold answer."""

from typing import Any

from cleargate.files.document import as_written
from cleargate.files.rows import Records
from cleargate.starter.imports.found import (
    Imported,
    NotCarried,
    Settings,
    agreeing_with,
    judged,
    listed,
    matching,
)
from cleargate.starter.imports.samples import match_of, pattern_for

_NOT_READ = ("expected_tools", "expected_labels", "expectations")
_IN_CONTEXT = "The answer addresses the input, and contradicts nothing in this context:\n"


def are_goldens(records: Records) -> bool:
    columns = set(map(_key, records.columns))
    is_promptfoo = any(name.startswith("__expected") for name in records.columns)
    return "input" in columns and bool(columns & {"expectedoutput", "context"}) and not is_promptfoo


def _key(column: str) -> str:
    """deepeval writes both `expected_output` and `expectedOutput`."""
    return column.lower().replace("_", "").replace(" ", "")


def read_goldens(records: Records, settings: Settings) -> Imported:
    found = Imported("deepeval", settings.target)
    if settings.match:
        found.note(f"An answer passes if it {match_of(settings.match)[1]} the expected output.")
    else:
        found.note("Goldens name no metric, so a judge compares each answer with the expected one.")
    for index, written in enumerate(records.rows):
        golden = {_key(column): value for column, value in written.values.items()}
        where = written.where()
        try:
            fixture = _fixture(golden, found, settings)
        except NotCarried as why:
            found.leave(where, "the whole golden", why)
            continue
        for name in _NOT_READ:
            if golden.get(_key(name)):
                found.leave(where, name, "it is not read")
        found.add(golden.get("name") or f"golden-{index + 1}", fixture)
    found.send_inputs()
    return found


def _fixture(golden: dict[str, Any], found: Imported, settings: Settings) -> dict[str, Any]:
    input = as_written(golden.get("input"))
    expected = as_written(golden.get("expectedoutput"))
    if not isinstance(input, str) or not input.strip():
        raise NotCarried("its input is not text")
    if "[DEEPEVAL:" in input:
        raise NotCarried("its input names a file that only deepeval has")
    if isinstance(expected, str) and expected.strip():
        if not settings.match:
            return {"input": input, **agreeing_with(expected, found.judge(settings))}
        pattern = pattern_for(match_of(settings.match)[0], [expected])
        return {"input": input, "checks": {"answer": matching(pattern)}}
    context = "\n".join(map(str, listed(golden.get("context"))))
    if not context.strip():
        raise NotCarried("it has neither an expected output nor a context")
    check = judged(_IN_CONTEXT + context, found.judge(settings))
    return {"input": input, "checks": {"context": check}}
