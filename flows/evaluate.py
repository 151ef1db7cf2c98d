"""Load fixtures → build prompt → call model → validate contract → compare → report → Slack."""

from prefect import flow, get_run_logger
from prefect.client.schemas.objects import State
from prefect.states import Completed

from cleargate.flows.alerts import report_trouble
from cleargate.flows.labels import label_run, suite_and_version
from cleargate.runs.caller import Caller
from cleargate.runs.driver import Steps, drive
from cleargate.runs.options import Options
from cleargate.runs.run import Run
from cleargate.tasks import evaluation as tasks
from cleargate.tasks.shards import shards_for
from cleargate.tasks.step import load_secret_blocks, quote, quoting


class Evaluated:
    """The flow's result. Prefect would walk a dataclass, fixture by fixture, to find futures."""

    def __init__(self, run: Run, slack: str | None, shards: str | None = None) -> None:
        self.run = run
        self.slack = slack
        """What became of the post, if one was asked for."""
        self.shards = shards
        """What became of the shards, if any were asked for."""

    @property
    def lines(self) -> list[str]:
        return [line for line in (self.shards, self.slack) if line]


@flow(
    name="evaluate",
    persist_result=False,
    on_failure=[report_trouble],
    on_crashed=[report_trouble],
    on_cancellation=[report_trouble],
)
def evaluate(
    suite: str,
    prompt: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    draws: int | str | None = None,
    concurrency: int | None = None,
    tags: tuple[str, ...] = (),
    ids: tuple[str, ...] = (),
    resume: bool = False,
    cache: bool = False,
    rejudge: str | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    shards: int | None = None,
    slack: bool = True,
    base_ref: str | None = None,
    blame: bool = False,
) -> State[Evaluated]:
    """Run a suite against its baseline. It ends as Clear, Blocked or Incomplete.

    Args:
        suite: The path of the suite's file or folder, on the worker.
        prompt: The version to run. By default, the suite's target.prompt.
        model: Another model than the suite's, such as openai/NAME.
        base_url: Another address for the model. Prefect stores it, so put no key in it.
        draws: How often to ask each fixture: a number, or auto.
        concurrency: The most calls at once.
        tags: Run only the fixtures with these tags. Such a run cannot ship.
        ids: Run only these fixtures. Such a run cannot ship.
        resume: Finish an interrupted run, and pay only for the missing answers.
        cache: Replay stored model answers. Such a run cannot ship.
        rejudge: The id of a stored run, whose answers are checked again with no new ones.
        max_calls: Stop with no verdict after this many calls.
        max_cost: Stop with no verdict after this many US dollars.
        shards: Spread the calls over at most this many workers.
        slack: Post the result to Slack.
        base_ref: The git revision whose baseline decides, as for a pull request.
        blame: If it is blocked, find the part of the edit that did it.
    """
    options = Options(
        prompt=prompt,
        model=model,
        base_url=base_url,
        draws=draws,
        concurrency=concurrency,
        tags=tuple(tags),
        ids=tuple(ids),
        resume=resume,
        cache=cache,
        rejudge=rejudge,
        max_calls=max_calls,
        max_cost=max_cost,
        shards=shards,
        base_ref=base_ref,
        blame=blame,
    )
    load_secret_blocks()
    label_run("evaluation", *suite_and_version(suite, prompt))
    return ended(run_steps(suite, options, slack))


def run_steps(suite: str, options: Options, slack: bool) -> Evaluated:
    selection = quote(tasks.load_fixtures(suite, options))
    plan = tasks.build_prompt(selection)
    shards = shards_for(plan, options.shards)
    caller = Caller(plan, elsewhere=shards.open if shards else None)
    rounds = Steps(
        quoting(tasks.call_model),
        quoting(tasks.validate_contract),
        quoting(tasks.compare),
        quoting(tasks.build_report),
    )
    evaluation = drive(caller, rounds)
    run = evaluation.run
    if options.blame:
        run = tasks.find_culprits(quote(evaluation))
    news = None
    if slack:
        posted = tasks.post_to_slack(quote(run), selection)
        news = posted.news
        if not posted.is_wanted:
            get_run_logger().info("%s", posted.line)
    return Evaluated(run, news, shards.line if shards else None)


def ended(result: Evaluated) -> State[Evaluated]:
    """Returns the flow's final state.

    A blocked prompt is a gate that worked, so the flow completes, and is not retried.
    """
    run = result.run
    for line in result.lines:
        get_run_logger().info("%s", line)
    message = f"{run.headline}: {run.subject}. {run.reasons[0]}"
    return Completed(name=run.verdict.title(), message=message, data=result)
