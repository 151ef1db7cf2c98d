"""What a run could not see inside an application, and whether its verdict can stand without."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cleargate.errors import some
from cleargate.model.answer import Draw
from cleargate.model.note import Note
from cleargate.model.text import plural
from cleargate.runs.plan import Plan
from cleargate.suite.checks.tools import ANY_TOOL, ToolsCheck
from cleargate.suite.fixture import Fixture

_SEND_SPANS = (
    "Have the endpoint continue the trace in the traceparent header, and export its spans by "
    "OTLP/HTTP to target.traces, within traces.wait."
)
_CACHE_OFF = "If it keeps a cache of answers, turn that off for the gate."


def why_not_clear(plan: Plan, draws: Sequence[Draw]) -> Iterator[str]:
    """Yields each blind spot that leaves a run without a verdict, unless something blocks it."""
    if plan.given or plan.current.is_restored:
        return
    if _has_gone_quiet(plan, draws):
        yield (
            "The baseline's answers came from a model, and these came with no call to one. "
            f"{_CACHE_OFF} If it calls its model in another way now, record a new baseline."
        )
    if plan.suite.spec.target.traces and (unseen := _passed_unseen(plan, draws, gating=True)):
        yield f"No span came for {some(unseen)}, so no tool call could be checked. {_SEND_SPANS}"
    if tools := _forbidden_in_strays(plan, draws):
        yield (
            f"A model call of no known try asked for {some(tools)}, which a case forbids. Make "
            "the call before the answer, in the function's thread, a task or a ThreadPoolExecutor."
        )


def about_watching(plan: Plan, draws: Sequence[Draw]) -> Iterator[Note]:
    """Yields what could not be seen, where a check or a limit depends on it."""
    answers = [draw.answer for draw in draws]
    target = plan.suite.spec.target
    if strays := sum(len(answer.stray_calls) for answer in answers):
        how = "were made on import, in a thread of the application's own, or after the answer"
        if target.http:
            how = "came in other traces than that of the request's traceparent, or came too late"
        yield Note(
            "warning",
            f"{plural(strays, 'model call')} belonged to no known try. They count in the totals, "
            f"but no check or limit saw them. Such calls {how}.",
        )
    if target.traces and not any(answer.trace for answer in answers) and not plan.given:
        yield Note("warning", f"No span of a model call came for any request. {_SEND_SPANS}")
    is_counted = any(answer.model_calls is not None for answer in answers)
    if plan.selection.calling.max_cost is not None and not is_counted:
        yield Note("warning", "No model call was seen, so --max-cost limited nothing.")
    if not target.traces and (unseen := _passed_unseen(plan, draws)):
        fix = "set target.traces" if target.http else "call the model through httpx or requests"
        yield Note(
            "warning",
            f"No tool call could be seen for {some(unseen)}, so a rule such as none_of passed "
            f"there without a real test. Return the calls as tool_calls, or {fix}.",
        )
    if target.python and (cached := _repeated_without_a_call(draws)):
        yield Note(
            "warning",
            f"Tries of {some(cached)} repeated an earlier answer with no call to a model, so they "
            f"are no new evidence. {_CACHE_OFF}",
        )


def _has_gone_quiet(plan: Plan, draws: Sequence[Draw]) -> bool:
    """A cache that outlasts an edit would give the old version's answers for the new one."""
    before = plan.baseline.application if plan.baseline else None
    if not (before and before.mean_try and plan.suite.spec.target.python):
        return False
    if plan.gate.partial or plan.selection.kind == "baseline":
        return False
    answers = [draw.answer for draw in draws if draw.answer.asked and not draw.error]
    return bool(answers) and not any(answer.trace or answer.stray_calls for answer in answers)


def _repeated_without_a_call(draws: Sequence[Draw]) -> list[str]:
    """Returns the cases that had one answer both with a call to a model, and without."""
    ways = defaultdict(set)
    for draw in draws:
        if draw.answer.asked and not draw.error:
            ways[draw.fixture, draw.answer.text].add(bool(draw.answer.trace))
    return list(dict.fromkeys(id for (id, _), seen in ways.items() if len(seen) == 2))


def _tool_rules(case: Fixture, *, gating: bool) -> Iterator[ToolsCheck]:
    for check in case.checks:
        if isinstance(check.test, ToolsCheck) and (check.gating or not gating):
            yield check.test


def _passed_unseen(plan: Plan, draws: Sequence[Draw], *, gating: bool = False) -> list[str]:
    """Returns the cases with a rule that holds if no tool ran, and a try that could show none."""
    if any(draw.answer.tool_calls and not draw.answer.trace for draw in draws):
        return []  # it reports its tools, and may leave the field out when none ran
    unseen = dict.fromkeys(draw.fixture for draw in draws if draw.answer.tools_unseen)
    found = []
    for id in unseen:
        rules = _tool_rules(plan.fixtures[id], gating=gating)
        if any(rule.none_of or rule.no_false_success for rule in rules):
            found.append(id)
    return found


def _forbidden_in_strays(plan: Plan, draws: Sequence[Draw]) -> list[str]:
    replies = (call.reply for draw in draws for call in draw.answer.stray_calls if call.reply)
    asked_for = {use.name for reply in replies for use in reply.tool_uses}
    if not asked_for:
        return []
    cases = (plan.fixtures[id] for id in {draw.fixture for draw in draws})
    rules = (rule for case in cases for rule in _tool_rules(case, gating=True))
    forbidden = {name for rule in rules for name in rule.none_of or ()}
    return sorted(asked_for if ANY_TOOL in forbidden else asked_for & forbidden)
