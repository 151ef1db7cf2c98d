"""The one download of a model from Hugging Face."""

import logging
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from cleargate.errors import InputError, Outage, short_list, suggest


def fetch(repo: str, file: str | None, draft: Path, stop: threading.Event) -> None:
    """Write the repository's model to `draft`, using the draft's folder as scratch space."""
    from cleargate.targets.local.convert import DESCRIPTIONS, check_supported, convert

    where = f"local/{repo}"
    scratch = draft.parent / "download"
    with calling_hub(where):
        # With no network this fails at once, where the listing would retry in silence for 23 s.
        hub.HfApi().model_info(repo, timeout=30)
        entries = hub.HfApi().list_repo_tree(repo, recursive=True)
        sizes = {entry.path: entry.size for entry in entries if isinstance(entry, hub.RepoFile)}
    names = choose_files(list(sizes), file, where)
    is_gguf = names[0].endswith(".gguf")
    if not is_gguf:
        # The small files come first, so that an unusable model costs no long download.
        for name in sizes.keys() & DESCRIPTIONS:
            _download(repo, name, scratch, lambda _: None)
        check_supported(scratch, where)
    with _progress(repo, sum(sizes[name] for name in names)) as show:

        def advance(count: float) -> None:
            if stop.is_set():
                raise Outage("the download was stopped.", "Run the command again.", where)
            show(count)

        paths = [_download(repo, name, scratch, advance) for name in names]
        if is_gguf:
            paths[0].replace(draft)
        else:
            convert(scratch, draft, where)


def choose_files(names: list[str], wanted: str | None, where: str) -> list[str]:
    """Returns the weights to download: the publisher's own GGUF if any, else safetensors."""
    # Neither an image projector nor one part of a split file is a model by itself.
    whole = [
        name
        for name in names
        if name.endswith(".gguf") and not re.search(r"mmproj|-\d+-of-\d+\.gguf$", name)
    ]
    if wanted:
        if wanted not in whole:
            cause = f"the repository has no single-file model {wanted!r}."
            raise InputError(cause, suggest(wanted, whole), where)
        return [wanted]
    eight_bit = [name for name in whole if "q8_0" in name.lower()]
    for choice in (eight_bit, whole):
        if len(choice) == 1:
            return choice
    if whole:
        cause = f"the repository has several GGUF files: {short_list(sorted(whole), 20)}."
        raise InputError(cause, f"Name one, as in {where}/{min(whole)}", where)
    if tensors := [name for name in names if re.fullmatch(r"model[^/]*\.safetensors", name)]:
        return tensors
    cause = "the repository has neither a single-file GGUF model nor safetensors weights."
    raise InputError(cause, "Name a repository that has, or a GGUF file on this machine.", where)


def _download(repo: str, name: str, folder: Path, advance: Callable[[float], None]) -> Path:
    from tqdm import tqdm  # type: ignore[import-untyped,unused-ignore]

    class Relay(tqdm):  # type: ignore[misc,type-arg,unused-ignore]
        """The library reports progress only to a tqdm bar; this one draws nothing."""

        monitor_interval = 0

        def __init__(self, *_: Any, **__: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            advance(n or 0)

    with calling_hub(f"local/{repo}"):
        return Path(hub.hf_hub_download(repo, name, local_dir=folder, tqdm_class=Relay))


@contextmanager
def calling_hub(where: str) -> Iterator[None]:
    """Turns off Hugging Face's telemetry and log lines, and explains its failures."""
    # The environment variable would come too late for a program that imported the library first.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    level = hub.logging.get_verbosity()
    hub.logging.set_verbosity(logging.CRITICAL)
    try:
        yield
    except Outage:
        raise
    except HFValidationError:
        fix = "Copy the name from the model's page, as in local/owner/model."
        raise InputError("this is not a Hugging Face name.", fix, where) from None
    except Exception as error:
        # The library raises its own, its HTTP client's and its transfer engine's errors.
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise
        raise _explained(error, where) from None
    finally:
        hub.logging.set_verbosity(level)


def _explained(error: Exception, where: str) -> InputError | Outage:
    status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
    if status in (401, 403, 404):
        return InputError(
            f"Hugging Face has no such model, or will not let you read it (HTTP {status}).",
            "Check the name. For a private or gated model, accept its terms and set HF_TOKEN.",
            where,
        )
    # The error's own text may hold a signed address or a proxy's password.
    reason = f"HTTP {status}" if status else type(error).__name__
    return Outage(
        f"the model is not on this machine yet, and its download failed ({reason}).",
        "Check the connection and that HF_HUB_OFFLINE is unset, or name a copy on this machine.",
        where,
    )


@contextmanager
def _progress(repo: str, size: int) -> Iterator[Callable[[float], None]]:
    if not sys.stderr.isatty():
        print(f"Downloading {repo} ({size / 1e6:,.0f} MB), once.", file=sys.stderr, flush=True)
        yield lambda _: None
        return
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        model = repo.partition("/")[2]
        task = bar.add_task(f"Downloading {model}", total=size)

        def advance(count: float) -> None:
            bar.advance(task, count)
            if bar.finished:
                bar.update(task, description=f"Preparing {model}")

        yield advance
