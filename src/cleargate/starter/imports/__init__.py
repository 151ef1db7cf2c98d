"""`cleargate import`: turns another tool's test file into a suite."""

import json
from pathlib import Path
from typing import Any

from cleargate.errors import CleargateError, InputError, place
from cleargate.files.document import read_document
from cleargate.files.rows import read_records
from cleargate.runs.options import Options
from cleargate.runs.plan import plan_run
from cleargate.starter import suite_name, write_suite_files
from cleargate.starter.imports.cases import are_cases, read_cases
from cleargate.starter.imports.imported_suite import ImportedSuite, ImportSettings
from cleargate.starter.imports.promptfoo import read_promptfoo
from cleargate.starter.imports.samples import are_goldens, are_samples, read_goldens, read_samples
from cleargate.suite.fixture_files import TABLES
from cleargate.traces.values import mapping

_NO_TARGET = '''"""Replace this with a call of your application, or name a model in suite.yaml."""


def answer(input):
    raise NotImplementedError("the suite has no target yet: see app.py")
'''


def import_tests(
    file: Path, folder: Path, settings: ImportSettings
) -> tuple[ImportedSuite, list[Path]]:
    """Returns the imported suite, and the files that were written. Nothing is overwritten."""
    suite = _read(file, settings)
    if not suite.fixtures:
        reasons = "".join(f"\n  {line}" for line in suite.left_out[:20])
        cause = f"no test has a check that could be carried over.{reasons}"
        raise InputError(cause, "Write the fixtures by hand: `cleargate init` shows how.", file)
    written = write_suite_files(folder, _texts(suite, folder))
    try:
        plan_run(folder, Options())
    except CleargateError as error:
        suite.leave_out(place(folder), "the suite does not run yet", error)
    return suite, written


def _read(file: Path, settings: ImportSettings) -> ImportedSuite:
    suffix = file.suffix.lower()
    if suffix in (".yaml", ".yml", ".json"):
        document = read_document(file)
        if are_cases(document.value):
            return read_cases(document, settings)
        if suffix != ".json" or "tests" in mapping(document.value):
            return read_promptfoo(file, settings)
    try:
        records = read_records(file, ("input", "target", "ideal", "expected_output", "__expected"))
    except InputError:
        if suffix in TABLES:
            raise
        return read_promptfoo(file, settings)  # a config in JSON has several lists
    if are_samples(records):
        return read_samples(records, settings)
    if are_goldens(records):
        return read_goldens(records, settings)
    return read_promptfoo(file, settings)


def _texts(suite: ImportedSuite, folder: Path) -> dict[str, str | bytes]:
    target = {**suite.target, "prompt": "v1"}
    if not suite.target:
        target = {"python": "app.py:answer"}
        suite.files["app.py"] = _NO_TARGET
        suite.note("It has no target yet. Edit app.py, or import again with --model.")
    spec = {"format": 1, "name": suite_name(folder), "target": target, "relative_dates": False}
    return {
        "suite.yaml": _yaml(spec).replace("${", "$${"),
        "fixtures.yaml": _yaml(suite.fixtures),
        **{f"prompts/{name}": text for name, text in suite.prompts.items()},
        **suite.files,
    }


def _yaml(value: Any) -> str:
    """Returns YAML with every text quoted, so that `no` and `1e3` stay text for every reader."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_mapping(self, tag: str, mapping: Any, flow_style: Any = None) -> Any:
            node = super().represent_mapping(tag, mapping, flow_style)
            for key, _ in node.value:
                key.style = None
            return node

    Dumper.add_representer(
        str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
    )
    plain = json.loads(json.dumps(value))
    return yaml.dump(plain, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=100)
