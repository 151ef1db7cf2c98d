"""The files of a suite that is made from a log."""

import json
import os
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.files.dotted import WHOLE
from cleargate.model.fingerprint import fingerprint
from cleargate.model.text import shorten
from cleargate.model.value import value_class
from cleargate.monitor.review.appending import as_yaml, yaml_text
from cleargate.starter import suite_name, template
from cleargate.starter.from_log.columns import LogColumns
from cleargate.starter.from_log.executions import REFUSALS, Execution, LogSample
from cleargate.starter.from_log.proposal import Proposal, contract_allowance, schema_of
from cleargate.suite.checks.tools import ANY_TOOL

UNVERIFIED = (
    "The logged answers are not known to be right. The baseline decides what must pass: a fixture "
    "that it fails is a known failure, and does not block. Correct or delete any that is wrong."
)
_LONGEST_QUOTE = 300

_STAND_IN = """\
  # A stand-in that repeats the logged answers. Call your application in app.py.
  python: app.py:answer
  settings: {version: v1}  # `cleargate shadow` compares two values of this
"""
_OWN_REPORT = "  response: {answer: answer, tool_calls: tool_calls}  # where app.py returns them\n"
_AS_SYSTEM_PROMPT = """\
  template: none  # the file is sent as it is, as the system's message
  user: "{{ text }}"
"""
_TOOLS = "  tools: [tools.json]  # only described, so the model's first call is its answer\n"


@value_class
class SuiteDraft:
    """All that the files are made from."""

    folder: Path
    log: Path
    columns: LogColumns
    sample: LogSample
    proposal: Proposal
    model_lines: str | None
    """The keys of a target that is a prompt on a model."""


def suite_texts(draft: SuiteDraft) -> dict[str, str | bytes]:
    """Returns each file's text, by its path in the folder."""
    texts: dict[str, str | bytes] = {
        "suite.yaml": _suite(draft),
        "fixtures.yaml": _fixtures(draft),
        "prompts/v1.md": _prompt(draft),
    }
    if not draft.model_lines:
        texts["app.py"] = _app(draft.proposal)
        texts["logged-answers.json"] = _logged_answers(draft.proposal)
    elif draft.proposal.has_tools:
        texts["tools.json"] = _tool_schemas(draft.sample)
    return texts


def _suite(draft: SuiteDraft) -> str:
    proposal = draft.proposal
    parts = [
        "# yaml-language-server: $schema=suite.schema.json\n",
        _comment(f"The contract and the checks are proposed from a log. {UNVERIFIED}"),
        _yaml({"format": 1, "name": suite_name(draft.folder)}),
        _target(draft),
        "relative_dates: false  # a logged text such as +6 weeks stays as it is\n",
    ]
    if proposal.contract:
        parts.append(_yaml({"output_contract": proposal.contract}))
    elif proposal.classes or proposal.quoted:
        parts.append("output_contract: {type: string}\n")
    if proposal.outliers:
        parts.append(_comment(f"{proposal.outliers:.1%} of the logged answers break the contract."))
        parts.append(_yaml({"gate": {"contract_allowance": contract_allowance(proposal.outliers)}}))
    if proposal.has_prose:
        answered = {"text": {"lacks": list(REFUSALS), "no_traceback": True}}
        parts.append(_comment("This finds only refusals and tracebacks. Add checks, or a judge."))
        parts.append(_yaml({"checks": {"answered": answered}}))
    parts.append("fixtures: fixtures.yaml\n")
    parts.append(_yaml({"drift": _drift(draft)}))
    parts.append("  # version: COLUMN  # the prompt's version, if the log names it as you do\n")
    return "".join(parts)


def _target(draft: SuiteDraft) -> str:
    proposal = draft.proposal
    lines = ["target:\n"]
    if draft.sample.model:
        lines.append(f"  # The log's model is {json.dumps(draft.sample.model)}.\n")
    if draft.model_lines:
        lines += [draft.model_lines, _AS_SYSTEM_PROMPT]
        if proposal.has_tools:
            lines.append(_TOOLS)
    else:
        lines.append(_STAND_IN)
        if proposal.has_tools:
            lines.append(_OWN_REPORT)
    if proposal.is_lenient:
        lines.append("  parse: lenient  # the log has JSON in code fences, or after thinking\n")
    return "".join(lines)


def _drift(draft: SuiteDraft) -> dict[str, Any]:
    columns = draft.columns
    drift: dict[str, Any] = {"executions": _path_from(draft.folder, draft.log)}
    if columns.format:
        drift["format"] = columns.format
    else:
        drift |= {"id": columns.id, "time": columns.time}
    drift |= {"inputs": {"text": columns.input}, "output": columns.output}
    optional = {
        "path": _path_column(draft),
        "measures": list(columns.measures),
        "personal": list(columns.personal),
    }
    return drift | {name: value for name, value in optional.items() if value}


def _path_from(folder: Path, log: Path) -> str:
    """Returns a path that starts with a dot, so that it is no service's name and no home folder."""
    located = log.parent.resolve() / log.name  # a link to the latest export stays a link
    relative = Path(os.path.relpath(located, folder.resolve())).as_posix()
    if relative.startswith("../"):
        return relative
    return f"./{relative}"


def _path_column(draft: SuiteDraft) -> str | None:
    """Returns the column of the first class, unless drift could not read or count its values."""
    sample, classes = draft.sample, draft.proposal.classes
    if not classes or any(execution.is_in_response for execution in sample.executions):
        return None
    name, counts = next(iter(classes.items()))
    in_classes = sum(count for count in counts.values() if count > 1)
    strays_in_log = (len(sample.executions) - in_classes) * sample.in_log / sample.count
    if strays_in_log > limits.DRIFT_VALUES / 10:
        return None
    if name == WHOLE:
        return draft.columns.output
    return f"{draft.columns.output}.{name}"


def _fixtures(draft: SuiteDraft) -> str:
    head = "# yaml-language-server: $schema=fixtures.schema.json\n" + _comment(
        f"A masked sample of a log. {UNVERIFIED} Masking misses most names and addresses, so read "
        "this file before you commit it."
    )
    return head + "\n".join(as_yaml(_fixture(draft, case)) for case in draft.proposal.cases)


def _fixture(draft: SuiteDraft, case: Execution) -> dict[str, Any]:
    proposal = draft.proposal
    fixture: dict[str, Any] = {"id": _fixture_id(case), "input": {"text": case.input}}
    expected = proposal.expected(case)
    tools = case.tools
    if draft.model_lines and tools:  # no tool runs, so the first call is the answer
        expected, tools = {}, tools[:1]
    if expected:
        fixture["expect"] = expected
    if tools:
        fixture["checks"] = {"tools": {"tools": {"all_of": tools}}}
    elif proposal.has_tools:
        fixture["checks"] = {"tools": {"tools": {"none_of": [ANY_TOOL]}}}
    quote = shorten(" ".join(case.answer.split()), _LONGEST_QUOTE)
    return fixture | {"rationale": f"Logged, and not known to be right: {quote}"}


def _fixture_id(case: Execution) -> str:
    """Returns an id that is made of the masked input, as the log's own may be personal."""
    return f"log-{fingerprint(case.input)[:8]}"


def _prompt(draft: SuiteDraft) -> str:
    """Returns the logged system prompt, or else one that asks for the logged form of answer."""
    proposal = draft.proposal
    if draft.sample.prompt:
        return draft.sample.prompt.text
    if proposal.contract:
        schema = json.dumps(proposal.contract, ensure_ascii=False)
        return f"Answer the user's message with JSON only, in this schema:\n\n{schema}\n"
    if proposal.classes:
        labels = "".join(f"- {label}\n" for label in sorted(map(str, proposal.classes[WHOLE])))
        return f"Which label fits the user's message? Answer with the label only.\n\n{labels}"
    return "Answer the user's message.\n"


def _app(proposal: Proposal) -> str:
    returned = 'nearest["answer"]'
    if proposal.has_tools:
        returned = '{"answer": nearest["answer"], "tool_calls": nearest["tool_calls"]}'
    return template("log_app.py.txt").replace("@RETURNED@", returned)


def _logged_answers(proposal: Proposal) -> str:
    logged = [
        {"text": case.input, "answer": case.answer, "tool_calls": case.tools}
        for case in proposal.cases
    ]
    return _json(logged)


def _tool_schemas(sample: LogSample) -> str:
    """Returns each tool's name with the arguments that it was called with."""
    arguments = defaultdict(list)
    for execution in sample.executions:
        for call in execution.tool_calls:
            arguments[call.name].append(call.arguments)
    tools = []
    for name in sorted(arguments):
        schema = schema_of([given for given in arguments[name] if isinstance(given, dict)])
        # A call that breaks the schema blocks, and a few calls do not show what is required.
        parameters = {"type": "object", "properties": schema.get("properties", {})}
        tools.append({"name": name, "description": "", "parameters": parameters})
    return _json(tools)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2) + "\n"


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ") + "\n"


def _yaml(section: dict[str, Any]) -> str:
    return yaml_text(_without_variables(section))


def _without_variables(value: Any) -> Any:
    """Returns the value as a suite file must spell it: there, `${` in a text reads a variable."""
    if isinstance(value, dict):
        return {name: _without_variables(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_without_variables(item) for item in value]
    if isinstance(value, str):
        return value.replace("${", "$${")
    return value
