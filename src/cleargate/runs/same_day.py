"""Answers that were paid for on another day are judged by that day's relative dates."""

from dataclasses import replace
from datetime import date

from cleargate.runs.journal import unfinished
from cleargate.runs.options import Options
from cleargate.runs.run import find_run
from cleargate.suite.load import Suite


def on_its_day(suite: Suite, options: Options) -> Suite:
    """The suite as of the run that is resumed or judged again; otherwise unchanged."""
    day = None
    if options.rejudge:
        day = find_run(suite.store, options.rejudge).today
    elif options.resume:
        selection = [sorted(options.tags), sorted(options.ids)]
        for about in unfinished(suite.store.local / "journals"):
            alike = (about.get("kind"), about.get("selection")) == (options.kind, selection)
            if alike and suite.spec.target.prompt == about.get("version"):
                day = date.fromisoformat(about["today"]) if "today" in about else None
                break
    return replace(suite, today=day) if day and day != suite.today else suite
