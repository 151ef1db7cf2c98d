"""Whether the fixtures' inputs reach the target at all."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from cleargate.errors import InputError, short_list
from cleargate.model.fingerprint import fingerprint
from cleargate.suite.attachments import attachments_in
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.suite.prompt import are_messages
from cleargate.suite.template import WHOLE, placeholder_advice, variables_of
from cleargate.targets.protocol import Target, TargetSetup


def require_inputs_sent(suite: Suite, target: Target[Any], requests: dict[str, Any]) -> None:
    """Refuses a run in which every fixture sends the same request, as that tests nothing."""
    setup = target.setup
    if setup.variables is None or not requests or not suite.cases_if_any:
        return
    asked = [fixture for fixture in suite.fixtures if not fixture.rejected]
    others = (target.prepare(fixture) for fixture in asked if fixture.id not in requests)
    sent = map(str, chain(requests.values(), others))
    first = next(sent)
    try:
        if any(request != first for request in sent):
            return
    except InputError:  # a fixture that was not selected lacks a value that the others send
        return
    unused = _unused(setup, asked)
    advice = next(_placeholders(setup, unused), None)
    differ = len({fingerprint(fixture.inputs) for fixture in asked}) > 1
    if not (differ or (advice and not setup.variables)):
        return
    cause = "every fixture sends the same request, so nothing would be tested."
    if unused:
        cause += f" These inputs are never sent: {short_list(unused)}."
    fix = advice or _how_to_send(suite, setup, unused or [WHOLE], asked[0].input)
    where = setup.prompts[0].path if setup.prompts else suite.path
    raise InputError(cause, fix, where)


def _how_to_send(suite: Suite, setup: TargetSetup, names: list[str], input: Any) -> str:
    messages = [name for name in names if are_messages(variables_of(input).get(name))]
    name = (messages or names)[0]
    variable = f"{{{{ {name} }}}}"
    if suite.spec.target.http:
        return f"Put {variable} in target.http.body."
    if messages and any(prompt.is_list for prompt in setup.prompts):
        return f"To send the messages, end the prompt with this item: - messages: {name}"
    if messages:
        return f'To send the messages after it as a system prompt, set target.user: "{variable}"'
    return (
        f'Put {variable} in the prompt. If that is a system prompt, set target.user: "{variable}"'
    )


def input_warnings(setup: TargetSetup, fixtures: Sequence[Fixture]) -> Iterator[str]:
    for prompt in setup.prompts:
        yield from prompt.warnings()
    if unused := _unused(setup, [fixture for fixture in fixtures if not fixture.rejected]):
        said = f"No template uses these inputs, so they are never sent: {short_list(unused)}."
        yield " ".join([said, *_placeholders(setup, unused[:3])])


def _unused(setup: TargetSetup, fixtures: Sequence[Fixture]) -> list[str]:
    if setup.variables is None:
        return []
    unused: dict[str, None] = {}
    for fixture in fixtures:
        input = fixture.input
        keyed = input if isinstance(input, dict) else {WHOLE: input}
        if WHOLE in setup.variables and not (keyed is input and WHOLE in keyed):
            continue
        for name in keyed:
            if name in setup.variables or name in unused:
                continue
            # A lone prompt sends files without naming them.
            if not (len(setup.prompts) == 1 and attachments_in(keyed[name])):
                unused[name] = None
    return list(unused)


def _placeholders(setup: TargetSetup, names: Sequence[str]) -> Iterator[str]:
    texts = [text for prompt in setup.prompts for text in (prompt.whole, prompt.form.user or "")]
    return filter(None, (placeholder_advice("\n".join(texts), name) for name in names))
