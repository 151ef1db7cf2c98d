"""The gate from Python. Each function also works in a notebook, or inside a running event loop."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cleargate.model.baseline import Baseline
from cleargate.model.parts import TextPart
from cleargate.release.advice import run_with_advice
from cleargate.release.recording import record
from cleargate.runs.options import Options
from cleargate.runs.run import Run, find_run, runs
from cleargate.runs.stored_draws import draws_table
from cleargate.suite.load import load_suite

if TYPE_CHECKING:
    import pandas as pd

    from cleargate.release.rollback import RolledBack
    from cleargate.release.steps import Release


def evaluate(
    suite: str | Path,
    prompt: str | None = None,
    draws: int | str | None = None,
    *,
    model: str | None = None,
    base_url: str | None = None,
    tags: Iterable[str] = (),
    ids: Iterable[str] = (),
    cache: bool = False,
    resume: bool = False,
    answers: str | Path | None = None,
    base_ref: str | None = None,
) -> Run:
    """Run a suite against its baseline, and store the run. Nothing is printed or posted.

    An outage gives the verdict INCOMPLETE. A bad suite or a refusal raises CleargateError.
    """
    options = Options(
        prompt=prompt,
        model=model,
        base_url=base_url,
        draws=draws,
        tags=_as_tuple(tags),
        ids=_as_tuple(ids),
        cache=cache,
        resume=resume,
        answers=None if answers is None else str(answers),
        base_ref=base_ref,
    )
    return run_with_advice(suite, options)


def record_baseline(
    suite: str | Path,
    prompt: str | None = None,
    draws: int | str | None = None,
    *,
    model: str | None = None,
    base_url: str | None = None,
    accept: str | None = None,
    new: bool = False,
    fresh: bool = False,
) -> Baseline:
    """Write the baseline. If the version did worse, `accept` must give the reason.

    It begins with the answers of the version's last CLEAR run, unless `fresh` is set.
    """
    options = Options(prompt=prompt, model=model, base_url=base_url, draws=draws)
    return record(suite, options, accept=accept, new=new, fresh=fresh).baseline


def release_version(
    suite: str | Path,
    prompt: str | None = None,
    *,
    override_by: str | None = None,
    reason: str | None = None,
    accept: str | None = None,
    slack: bool = True,
    by: str | None = None,
) -> "Release":
    """Run, deploy, record the next baseline and set `target.prompt`, as `cleargate release` does.

    Wherever it stops, even at a BLOCKED run, it raises CleargateError. Call it again to finish.
    """
    from cleargate.posts.decisions import release_and_post
    from cleargate.release.deploy import Signature

    signature = Signature.of(by, reason, override_by)
    state, _ = release_and_post(suite, Options(prompt=prompt), signature, accept, slack)
    if state.error:
        raise state.error
    return state


def roll_back(
    suite: str | Path, prompt: str | None = None, *, by: str, reason: str, slack: bool = True
) -> "RolledBack":
    """Go back to a version that was live, by default the one before, with no model call."""
    from cleargate.posts.decisions import post_deployment
    from cleargate.release import rollback
    from cleargate.release.event import send_deployment

    result = rollback.roll_back(suite, prompt, by, reason)
    if slack and result.deployment.rollback:
        post_deployment(result.suite, result.deployment, result.cautions)
    send_deployment(result.suite, result.deployment)
    return result


def render_prompt(suite: str | Path, input: Any, prompt: str | None = None) -> list[dict[str, Any]]:
    """The messages that the gate sends for an input, for production to send too.

    It opens no file that an input names. A list of parts is in the form of Chat Completions.
    """
    messages = load_suite(suite, prompt=prompt).prompt().render(input)
    for message in messages:
        if isinstance(message.get("content"), list):
            message["content"] = list(map(_as_chat_part, message["content"]))
    return messages


def _as_chat_part(part: Any) -> Any:
    return {"type": "text", "text": part.text} if isinstance(part, TextPart) else part


def draws_frame(suite: str | Path, run: Run | str = "last") -> "pd.DataFrame":
    """A row for each draw of a stored run. `run` is a Run, its id, or "last"."""
    from cleargate.reports.frames import of_draws

    store = load_suite(suite).store
    if not isinstance(run, Run):
        run = find_run(store, run)
    return of_draws(run, draws_table(store, run.run_id))


def labels_frame(suite: str | Path, run: Run | str = "last") -> "pd.DataFrame":
    """A row for each label of a run's datasets, with its precision, recall and F1."""
    from cleargate.reports.frames import of_labels

    if not isinstance(run, Run):
        run = find_run(load_suite(suite).store, run)
    return of_labels(run)


def history_frame(suite: str | Path) -> "pd.DataFrame":
    """A row for each of the suite's stored runs, oldest first."""
    from cleargate.reports.frames import of_history

    return of_history(runs(load_suite(suite).store))


def _as_tuple(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
