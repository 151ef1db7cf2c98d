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
from cleargate.starter.imports.found import Imported, Settings, mapping
from cleargate.starter.imports.goldens import are_goldens, read_goldens
from cleargate.starter.imports.promptfoo import read_promptfoo
from cleargate.starter.imports.samples import are_samples, read_samples
from cleargate.suite.fixture_files import TABLES

_NO_TARGET = '''"""Replace this with a call of your application, or name a model in suite.yaml."""


def answer(input):
    raise NotImplementedError("the suite has no target yet: see app.py")
'''


def import_tests(file: Path, folder: Path, settings: Settings) -> tuple[Imported, list[Path]]:
    """What was found, and the files that were written. Nothing is overwritten."""
    found = _read(file, settings)
    if not found.fixtures:
        left = "".join(f"\n  {line}" for line in found.left[:20])
        cause = f"no test has a check that could be carried over.{left}"
        raise InputError(cause, "Write the fixtures by hand: `cleargate init` shows how.", file)
    written = write_suite_files(folder, _texts(found, folder))
    try:
        plan_run(folder, Options())
    except CleargateError as error:
        found.leave(place(folder), "the suite does not run yet", error)
    return found, written


def _read(file: Path, settings: Settings) -> Imported:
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


def _texts(found: Imported, folder: Path) -> dict[str, str | bytes]:
    target = {**found.target, "prompt": "v1"}
    if not found.target:
        target = {"python": "app.py:answer"}
        found.files["app.py"] = _NO_TARGET
        found.note("It has no target yet. Edit app.py, or import again with --model.")
    suite = {"format": 1, "name": suite_name(folder), "target": target, "relative_dates": False}
    return {
        "suite.yaml": _yaml(suite).replace("${", "$${"),
        "fixtures.yaml": _yaml(found.fixtures),
        **{f"prompts/{name}": text for name, text in found.prompts.items()},
        **found.files,
    }


def _yaml(value: Any) -> str:
    """Every text is quoted, so that no reader takes `no` or `1e3` for something else."""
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
