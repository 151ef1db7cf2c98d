"""What a run saw inside an application: what changed since the baseline, and its blind spots."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from cleargate import limits
from cleargate.application.code import is_code
from cleargate.application.hashes import MISSING, content_of, short_hash
from cleargate.application.libraries import library_versions
from cleargate.errors import CleargateError, short_list
from cleargate.gate.draws import Drawn
from cleargate.gate.result import Status
from cleargate.gate.verdict import Decision
from cleargate.model.answer import Answer, Draw
from cleargate.model.identity import Application, EditedFile, MeanTry
from cleargate.model.note import Note
from cleargate.model.text import dollars, plural
from cleargate.model.trace import cost_of
from cleargate.runs.copies import is_file, shareable_texts
from cleargate.runs.plan import Plan
from cleargate.suite.fixture import Fixture
from cleargate.suite.target import is_tool_function
from cleargate.targets.version_files import matching_files

if TYPE_CHECKING:
    from cleargate.suite.checks.tools import ToolsCheck

_NOTABLE = 0.2
"""A smaller change in a try's size or cost may be chance, and is not mentioned."""
_MOST_EDITED = 10
_LARGEST_EDITED = limits.MB // 5
_SEND_SPANS = (
    "Have the endpoint continue the trace in the traceparent header, and export its spans by "
    "OTLP/HTTP to target.traces, within traces.wait."
)
_CACHE_OFF = "If it keeps a cache of answers, turn that off for the gate."


def application_of(plan: Plan, drawn: Drawn) -> Application | None:
    """Returns None for a prompt, and for an endpoint that shows no spans."""
    if plan.current.is_restored:
        return None
    target = plan.suite.spec.target
    mean_try = _mean_try(drawn)
    if not (target.has_python or target.mcp):
        return Application(mean_try) if mean_try else None
    libraries = {}
    if target.has_python:
        with suppress(CleargateError):  # the run says why its code cannot be imported
            libraries = plan.suite.host.run(library_versions, sorted(plan.current.code))
    name_of = plan.current.project.files.name_of
    others = {name_of(path): short_hash(path) for path in _other_files(plan)}
    return Application(mean_try, libraries, dict(sorted(others.items())))


def _other_files(plan: Plan) -> Iterator[Path]:
    suite, target = plan.suite, plan.suite.spec.target
    yield suite.path
    for prompt in plan.target.setup.prompts:
        yield prompt.path
    if suite.prompt_path:
        yield suite.prompt_path
    for pattern in target.version_files:
        yield from matching_files(suite.folder, pattern)
    for entry in target.tools:
        if isinstance(entry, str) and not is_tool_function(entry):
            yield suite.folder / entry
    for step in target.chain:
        if isinstance(step.contract, str) and not is_code(step.contract):
            yield suite.folder / step.contract


def _mean_try(drawn: Drawn) -> MeanTry | None:
    """Returns the calls, size and cost of a try. Each case counts once, though one in doubt got
    more tries."""
    answered = ([draw.answer for draw in draws if not draw.error] for draws in drawn.values())
    cases = [answers for answers in answered if answers and answers[0].asked]
    calls = [call for answers in cases for answer in answers for call in answer.trace]
    if not calls:
        return None

    def mean(measure: Callable[[Answer], float]) -> float:
        return fmean(fmean(map(measure, answers)) for answers in cases)

    call_count = mean(lambda answer: len(answer.trace))
    characters = mean(lambda answer: sum(call.characters for call in answer.trace))
    cost = None
    if cost_of(calls) is not None:
        mean_cost = mean(lambda answer: cost_of(answer.trace) or 0.0)
        cost = float(f"{mean_cost:.3g}")
    models = {call.model for call in calls if call.model and not call.error}
    return MeanTry(round(call_count, 1), round(characters), cost, tuple(sorted(models)))


def changes_inside(plan: Plan, now: Application | None, decision: Decision) -> Iterator[str]:
    """Yields a sentence for each thing that differs from the baseline, but that no file shows."""
    before = plan.baseline_application
    if not (before and now):
        return
    if before.mean_try and now.mean_try:
        is_whole = not (plan.gate.partial or Status.ERROR in decision.counts)
        yield from _changes_of_calls(before.mean_try, now.mean_try, is_whole=is_whole)
    if libraries := changed_libraries(before, now):
        yield (
            f"Libraries changed since the baseline: {short_list(libraries, 8)}. They are not "
            "restored, so the baseline's version runs on today's too."
        )


def about_another_model(plan: Plan, now: Application | None) -> Iterator[str]:
    """Yields a hint for a fall that is put down to the model: a setting may have changed it."""
    before = plan.baseline_application
    if not (before and now and before.mean_try and now.mean_try):
        return
    if new := sorted(set(now.mean_try.models) - set(before.mean_try.models)):
        yield (
            f"Another model answered than in the baseline: {short_list(new)}. If a setting chose "
            "it, such as one that a library reads from .env, undo that."
        )


def changed_libraries(before: Application, now: Application) -> list[str]:
    """Returns each change of a library's version, such as "openai 3.1 → 3.2"."""
    return [
        f"{name} {old} → {now.libraries[name]}"
        for name, old in before.libraries.items()
        if now.libraries.get(name, old) != old
    ]


def _changes_of_calls(before: MeanTry, now: MeanTry, *, is_whole: bool) -> Iterator[str]:
    """A partial run may use fewer models, and send more or less, so only a new model counts."""
    has_new_model = not set(now.models) <= set(before.models)
    if has_new_model:
        old_models, new_models = short_list(before.models), short_list(now.models)
        yield f"The application's model changed: {old_models} → {new_models}."
    if not is_whole:
        return
    if _differs(before.calls, now.calls):
        yield f"The model calls of a try changed: {before.calls:g} → {now.calls:g}."
    if before.characters and now.characters and _differs(before.characters, now.characters):
        sizes = f"{before.characters:,} → {now.characters:,} characters"
        yield f"The prompts that a try sends changed in size: {sizes}."
    if not (before.cost and now.cost) or before.cost == now.cost:
        return
    if has_new_model or _differs(before.cost, now.cost):
        costs = f"{dollars(1000 * before.cost)} → {dollars(1000 * now.cost)}"
        yield f"The cost of 1,000 tries changed: {costs}, or {now.cost / before.cost:,.1f} times."


def _differs(before: float, now: float) -> bool:
    return abs(now - before) > _NOTABLE * before


def edited_files(plan: Plan) -> tuple[EditedFile, ...]:
    """Returns the texts that changed since the baseline, code first, without the prompt's."""
    old, suite = plan.old_files, plan.suite
    if old is None or not old.then.files:
        return ()
    shown = [suite.prompt_path, suite.path, *(prompt.path for prompt in plan.target.setup.prompts)]
    shown_elsewhere = {plan.current.project.files.name_of(path) for path in shown if path}
    added = plan.current.base.files.keys() - old.hashes.keys()
    names = [name for name in (*old.changed, *sorted(added)) if is_file(name)]
    names = sorted(set(names) - shown_elsewhere, key=lambda name: (not name.endswith(".py"), name))
    before, now = {}, {}
    for name in names[:_MOST_EDITED]:
        path = suite.folder / name
        content = b"" if old.hashes.get(name, MISSING) == MISSING else old.content(name)
        size = path.stat().st_size if path.is_file() else 0
        if content is not None and max(size, len(content)) <= _LARGEST_EDITED:
            before[name] = content.replace(b"\r\n", b"\n")
            now[name] = content_of(path).replace(b"\r\n", b"\n") if size else b""
    old_texts, texts = shareable_texts(suite, before), shareable_texts(suite, now)
    return tuple(
        EditedFile(name, old_texts[name], text) for name, text in texts.items() if name in old_texts
    )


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
        cases = short_list(unseen)
        yield f"No span came for {cases}, so no tool call could be checked. {_SEND_SPANS}"
    if tools := _forbidden_in_strays(plan, draws):
        yield (
            f"A model call of no known try asked for {short_list(tools)}, which a case forbids. "
            "Make the call before the answer, in the function's thread, a task or a "
            "ThreadPoolExecutor."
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
            f"No tool call could be seen for {short_list(unseen)}, so a rule such as none_of "
            f"passed there without a real test. Return the calls as tool_calls, or {fix}.",
        )
    if target.python and (cached := _repeated_without_a_call(draws)):
        yield Note(
            "warning",
            f"Tries of {short_list(cached)} repeated an earlier answer with no call to a model, "
            f"so they are no new evidence. {_CACHE_OFF}",
        )


def _has_gone_quiet(plan: Plan, draws: Sequence[Draw]) -> bool:
    """Whether the baseline's answers came with calls to a model, and none of these did.

    A cache that outlasts an edit would give the old version's answers for the new one.
    """
    before = plan.baseline_application
    if not (before and before.mean_try and plan.suite.spec.target.python):
        return False
    if plan.gate.partial or plan.selection.kind == "baseline":
        return False
    answers = [draw.answer for draw in draws if draw.answer.asked and not draw.error]
    return bool(answers) and not any(answer.trace or answer.stray_calls for answer in answers)


def _repeated_without_a_call(draws: Sequence[Draw]) -> list[str]:
    """Returns the cases that had one answer both with a call to a model, and without."""
    with_call = defaultdict(set)
    for draw in draws:
        if draw.answer.asked and not draw.error:
            with_call[draw.fixture, draw.answer.text].add(bool(draw.answer.trace))
    return list(dict.fromkeys(id for (id, _), seen in with_call.items() if len(seen) == 2))


def _tool_rules(case: Fixture, *, gating: bool) -> Iterator["ToolsCheck"]:
    from cleargate.suite.checks.tools import ToolsCheck

    for check in case.checks:
        if isinstance(check.test, ToolsCheck) and (check.gating or not gating):
            yield check.test


def _passed_unseen(plan: Plan, draws: Sequence[Draw], *, gating: bool = False) -> list[str]:
    """Returns the cases with a rule that holds if no tool ran, and a try that could show none."""
    if any(draw.answer.tool_calls and not draw.answer.trace for draw in draws):
        return []  # it reports its tools, and may leave the field out when none ran
    unseen = dict.fromkeys(draw.fixture for draw in draws if draw.answer.tools_unseen)
    ids = []
    for id in unseen:
        rules = _tool_rules(plan.fixtures[id], gating=gating)
        if any(rule.none_of or rule.no_false_success for rule in rules):
            ids.append(id)
    return ids


def _forbidden_in_strays(plan: Plan, draws: Sequence[Draw]) -> list[str]:
    replies = (call.reply for draw in draws for call in draw.answer.stray_calls if call.reply)
    asked_for = {use.name for reply in replies for use in reply.tool_uses}
    if not asked_for:
        return []
    from cleargate.suite.checks.tools import ANY_TOOL

    cases = (plan.fixtures[id] for id in {draw.fixture for draw in draws})
    rules = (rule for case in cases for rule in _tool_rules(case, gating=True))
    forbidden = {name for rule in rules for name in rule.none_of or ()}
    return sorted(asked_for if ANY_TOOL in forbidden else asked_for & forbidden)
