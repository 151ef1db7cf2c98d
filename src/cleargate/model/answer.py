"""A target's answer to one fixture, before and after it is judged."""

from dataclasses import field
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from cleargate.model.record import IF_SET
from cleargate.model.trace import ModelCall, ToolCall
from cleargate.model.value import slotted_value_class


@slotted_value_class
class Answer:
    """All that one try of a target gave. It is journalled whole, so it can be judged again."""

    __pydantic_config__ = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    text: str | None = None
    flaw: str | None = None
    """Why production could not use it, such as a refusal or a cut-off: a contract violation."""
    error: str | None = None
    """Why there is no answer: neither a pass nor a failure."""
    asked: bool = True
    """False when the target was never called: a rejected input, or a run that had stopped."""
    cached: bool = False
    latency: float | None = None
    """Seconds, without waits in queues or between retries."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars; None when the price is unknown."""
    model: str | None = None
    system_fingerprint: str | None = None
    response_id: str | None = None
    """The provider's id of the response. After several calls, that of the last one."""
    warnings: tuple[str, ...] = ()
    """What the reader of the run should know about the call. They decide nothing."""
    tool_calls: tuple[ToolCall, ...] = ()
    interim_texts: tuple[str, ...] = ()
    """What the model said to the user before `text`, such as in a message that calls a tool."""
    ends_in_call: bool = False
    """The model called a tool that is only a schema, so that call is its answer."""
    sources: tuple[Any, ...] = ()
    """The passages that the application retrieved, best first."""
    steps: dict[str, str] = field(default_factory=dict)
    """A chain's earlier outputs, by step."""
    model_calls: int | None = None
    """How many requests reached a model. None for an application of which none could be seen."""
    trace: tuple[ModelCall, ...] = ()
    """An application's own calls to models, in order."""
    stray_calls: tuple[ModelCall, ...] = ()
    """Calls that belong to no known try, and that ended before this one did. They count only in
    a run's totals."""
    tools_unseen: bool = False
    """The application neither reported its tool calls nor was seen to ask a model."""
    turns: tuple["Answer", ...] = ()
    """A conversation's answers in order. The other fields then hold the last text, and totals."""
    judge_replies: Annotated[dict[str, "Answer"], Field(alias="opinions")] = field(
        default_factory=dict
    )
    """The replies of judges and embedding models, by the key of the check. Stored as `opinions`."""


@slotted_value_class
class Outcome:
    passed: bool | None
    """None when the check itself broke: an error, neither a pass nor a failure."""
    reason: str = ""
    broken: dict[str, str] = field(default_factory=dict)
    """Each of the check's rules that the answer broke, by its label, with the reason."""
    mark: float | None = None
    """A graded check's number. Higher is better."""


PASSED = Outcome(True)


@slotted_value_class
class Draw:
    fixture: str
    number: int
    """Counts the fixture's draws from 0."""
    answer: Answer
    passed: bool | None
    """None for an error."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    """By check. A contract violation fails them all; with no answer there are none."""
    error: str | None = None
    violation: str | None = None
    path: str | None = None
    """After routing."""
    stated_path: str | None = None
    confidence: float | None = None
    values: dict[str, float] = field(default_factory=dict)
    """The numeric fields that the gate bounds or watches."""
    label: Annotated[str | None, IF_SET] = None
    """The class that it gave, for a dataset's row that expects one."""

    def holds(self, check: str) -> bool | None:
        outcome = self.outcomes.get(check)
        return outcome.passed if outcome else None
