"""The page that GitHub Actions shows for a job."""

import os
import sys
from pathlib import Path

from cleargate.limits import MB

LIMIT = MB  # for one step; GitHub drops the whole of a larger summary
_CUT = b"\n\nCut to fit GitHub's limit; the JSON result has it all.\n"


def add_to_step_summary(markdown: str) -> None:
    """Only under GitHub Actions. A failure is a warning: the verdict stands."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    data = b"\n" + markdown.encode()
    try:
        with Path(name).open("ab") as file:
            room = LIMIT - os.fstat(file.fileno()).st_size
            if len(data) > room:
                # At a line's end, so that no character and no escape is split.
                kept = data[: max(0, room - len(_CUT))].rpartition(b"\n")[0]
                data = kept + _CUT if kept else b""
            file.write(data)
        problem = None if data else "it is full"
    except OSError as error:
        problem = error.strerror
    if problem:
        print(f"warning: nothing was added to GITHUB_STEP_SUMMARY: {problem}.", file=sys.stderr)
