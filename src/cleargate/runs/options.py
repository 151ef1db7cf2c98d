"""What a command, a flow or a program asks of a run."""

from typing import Any, Literal

from cleargate.model.value import value_class

RunKind = Literal["run", "baseline", "wobble", "drill", "compare", "replay", "shadow"]


@value_class
class Calling:
    """Where a run's answers come from, and how much they may cost."""

    resume: bool = False
    cache: bool = False
    rejudge: str | None = None
    """The id of a stored run, whose answers are judged again with no calls."""
    max_calls: int | None = None
    max_cost: float | None = None
    answers: str | None = None
    """A file of answers that were made elsewhere."""
    reuse: str | None = None
    """The id of a stored run, whose answers are the first draws of a baseline."""


@value_class
class Options:
    """Plain values only, so that they can be flow parameters."""

    prompt: str | None = None
    model: str | None = None
    base_url: str | None = None
    concurrency: int | None = None
    draws: int | str | None = None
    tags: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    resume: bool = False
    cache: bool = False
    rejudge: str | None = None
    """The id of a stored run, or "last"."""
    max_calls: int | None = None
    max_cost: float | None = None
    answers: str | None = None
    """A file of answers to grade, in place of calls."""
    shards: int | None = None
    """The most workers that share a large round, in a flow."""
    base_ref: str | None = None
    """The git revision whose baseline decides."""
    blame: bool = False
    """If it is BLOCKED, find the part of the edit that did it."""
    as_deployed: bool = False
    """Hold the live version to the store's copy of its baseline, if the file is not that."""
    kind: RunKind = "run"
    """Only a "run" can ship."""

    @property
    def target_changes(self) -> dict[str, Any]:
        """The keys of the suite's target that these replace, for `load_suite`."""
        return {key: getattr(self, key) for key in ("prompt", "model", "base_url", "concurrency")}

    @property
    def calling(self) -> Calling:
        return Calling(
            self.resume, self.cache, self.rejudge, self.max_calls, self.max_cost, self.answers
        )
