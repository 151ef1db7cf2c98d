"""On standard error: warnings before the first call, and a progress bar if it is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from cleargate.model.text import visible
from cleargate.redaction import redact
from cleargate.runs.listening import listener, listening, warner


@contextmanager
def showing_progress(label: str = "Drawing") -> Iterator[None]:
    with listening(warner, _warn), _bar(label):
        yield


def _warn(line: str) -> None:
    print(f"Warning: {visible(redact(line))}", file=sys.stderr, flush=True)


@contextmanager
def _bar(label: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn(label),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task(label, total=None)

    def show(done: int, total: int) -> None:
        if not bar.live.is_started:  # not sooner: a model's download has a bar of its own
            stack.enter_context(bar)
        bar.update(task, completed=done, total=total)

    with ExitStack() as stack, listening(listener, show):
        yield
