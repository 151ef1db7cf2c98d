"""What a run saw inside an application, and how that differs from its baseline."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from cleargate import limits
from cleargate.application.code import is_code
from cleargate.application.hashes import MISSING, content_of, short_hash
from cleargate.application.libraries import library_versions
from cleargate.errors import CleargateError, some
from cleargate.gate.draws import Drawn
from cleargate.gate.result import Status
from cleargate.gate.verdict import Decision
from cleargate.model.answer import Answer
from cleargate.model.application import Application, EditedFile, MeanTry
from cleargate.model.text import dollars
from cleargate.model.trace import cost_of
from cleargate.runs.copies import is_file, shareable_texts
from cleargate.runs.plan import Plan
from cleargate.suite.target import is_tool_function
from cleargate.targets.version_files import matching_files

_NOTABLE = 0.2
"""A smaller change in a try's size or cost may be chance, and is not mentioned."""
_MOST_EDITED = 10
_LARGEST_EDITED = limits.MB // 5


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
    """Each case counts once, though one in doubt got more tries."""
    answered = ([draw.answer for draw in draws if not draw.error] for draws in drawn.values())
    cases = [answers for answers in answered if answers and answers[0].asked]
    calls = [call for answers in cases for answer in answers for call in answer.trace]
    if not calls:
        return None
    counts, characters, cost = (
        fmean(fmean(map(measure, answers)) for answers in cases)
        for measure in (_calls, _characters, _cost)
    )
    return MeanTry(
        round(counts, 1),
        round(characters),
        None if cost_of(calls) is None else float(f"{cost:.3g}"),
        tuple(sorted({call.model for call in calls if call.model and not call.error})),
    )


def _calls(answer: Answer) -> float:
    return len(answer.trace)


def _characters(answer: Answer) -> float:
    return sum(call.characters for call in answer.trace)


def _cost(answer: Answer) -> float:
    return cost_of(answer.trace) or 0.0


def changes_inside(plan: Plan, now: Application | None, decision: Decision) -> Iterator[str]:
    """Yields a sentence for each thing that differs from the baseline, but that no file shows."""
    before = plan.baseline.application if plan.baseline else None
    if not (before and now):
        return
    if before.mean_try and now.mean_try:
        is_whole = not (plan.gate.partial or Status.ERROR in decision.counts)
        yield from _changes_of_calls(before.mean_try, now.mean_try, is_whole=is_whole)
    if libraries := changed_libraries(before, now):
        yield (
            f"Libraries changed since the baseline: {some(libraries, 8)}. They are not restored, "
            "so the baseline's version runs on today's too."
        )


def about_another_model(plan: Plan, now: Application | None) -> Iterator[str]:
    """For a fall that is put down to the model: the provider may not be who changed it."""
    before = plan.baseline.application if plan.baseline else None
    if not (before and now and before.mean_try and now.mean_try):
        return
    if new := sorted(set(now.mean_try.models) - set(before.mean_try.models)):
        yield (
            f"Another model answered than in the baseline: {some(new)}. If a setting chose it, "
            "such as one that a library reads from .env, undo that."
        )


def changed_libraries(before: Application, now: Application) -> list[str]:
    """Returns such as "openai 3.1 → 3.2"."""
    return [
        f"{name} {old} → {now.libraries[name]}"
        for name, old in before.libraries.items()
        if now.libraries.get(name, old) != old
    ]


def _changes_of_calls(before: MeanTry, now: MeanTry, *, is_whole: bool) -> Iterator[str]:
    """Some of the cases may well use fewer models than all do, and send more or less."""
    has_new_model = not set(now.models) <= set(before.models)
    if has_new_model:
        yield f"The application's model changed: {some(before.models)} → {some(now.models)}."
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
    """Returns the texts that changed since the baseline, code first. The prompt has its own."""
    old, suite = plan.old_files, plan.suite
    if old is None or not old.then.files:
        return ()
    shown = [suite.prompt_path, suite.path, *(prompt.path for prompt in plan.target.setup.prompts)]
    elsewhere = {plan.current.project.files.name_of(path) for path in shown if path}
    added = plan.current.base.files.keys() - old.hashes.keys()
    names = [name for name in (*old.changed, *sorted(added)) if is_file(name)]
    names = sorted(set(names) - elsewhere, key=lambda name: (not name.endswith(".py"), name))
    before, now = {}, {}
    for name in names[:_MOST_EDITED]:
        path = suite.folder / name
        content = b"" if old.hashes.get(name, MISSING) == MISSING else old.content(name)
        size = path.stat().st_size if path.is_file() else 0
        if content is not None and max(size, len(content)) <= _LARGEST_EDITED:
            before[name] = content.replace(b"\r\n", b"\n")
            now[name] = content_of(path).replace(b"\r\n", b"\n") if size else b""
    old_texts, texts = (shareable_texts(suite, contents) for contents in (before, now))
    return tuple(
        EditedFile(name, old_texts[name], text) for name, text in texts.items() if name in old_texts
    )
