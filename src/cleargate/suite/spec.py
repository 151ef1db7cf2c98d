"""The keys of `suite.yaml`."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, Field, PlainValidator, field_validator, model_validator

from cleargate import limits
from cleargate.errors import suggest
from cleargate.files.cells import key
from cleargate.files.dotted import WHOLE
from cleargate.files.packed import bare_name
from cleargate.suite.check_spec import CheckSpec
from cleargate.suite.checks.matchers import Pattern
from cleargate.suite.model_spec import Address, Data, ModelSpec
from cleargate.suite.section import Number, Settings, Share, Text, Texts, Whole, one_or_many
from cleargate.suite.target import ContractSpec, Name, TargetSpec


class Column(Settings):
    """A column, or a dotted name inside one."""

    column: Text
    pattern: Pattern | None = None
    """Takes the value out of the cell: the first group of its last match."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"column": value}


class InputColumn(Column):
    form: Literal["messages", "image", "list"] | None = Field(None, alias="as")
    """A chat, which is sent without a last reply; an image's path or bytes; or a list."""


class ExpectedColumn(Column):
    form: Literal["one_of", "set"] | None = Field(None, alias="as")
    """Several answers, of which any passes; or several labels, which must all be given."""
    separator: Annotated[str, Field(min_length=1)] | None = None
    """What parts them in a cell that is no list."""
    names: list[Text] | dict[str, Text] | None = None
    """What the cell's codes stand for. A list starts at 0."""
    loose: bool = False
    """Letter case, spacing and the signs around an answer do not count."""

    @model_validator(mode="after")
    def _separates_something(self) -> Self:
        if self.separator and not self.form:
            raise ValueError("has a separator, but only one value\nAdd as: one_of, or as: set.")
        return self


def _by_key(value: Any) -> Any:
    """One column stands for the whole input or answer. In a list, each is the key of its name."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: name for name in value}
    is_one_column = not isinstance(value, dict) or {"column", "as"} <= value.keys()
    return {WHOLE: value} if is_one_column else value


class DatasetSpec(Settings):
    """A sample of the world. Its rows are judged together, and none blocks by itself."""

    file: Text
    """A table, JSON, JSON Lines or Parquet, as its publisher wrote it; or a folder of them."""
    name: Name | None = None
    """By default, the file's. It is also a tag of every row."""
    input: Annotated[
        dict[Text, InputColumn],
        BeforeValidator(
            _by_key, json_schema_input_type=dict[str, InputColumn | str] | list[str] | str
        ),
        Field(min_length=1),
    ]
    """Input key -> column; a list of columns; or one column's name for the whole input."""
    expect: Annotated[
        dict[Text, ExpectedColumn],
        BeforeValidator(
            _by_key, json_schema_input_type=dict[str, ExpectedColumn | str] | list[str] | str
        ),
    ] = Field(default_factory=dict)
    """Output field -> column; $ is the whole answer."""
    reference: Text | None = None
    """The column with a gold answer, for judges, `similar` and Python checks. It is never sent."""
    label: Text | None = None
    """The field under expect whose values are classes."""
    rows: Annotated[Whole, Field(ge=1)] | None = None
    """The size of a fixed sample, spread evenly over the labels."""
    tags: Texts = ()

    @property
    def title(self) -> str:
        return self.name or bare_name(self.file)[:80]

    @property
    def label_field(self) -> str | None:
        """The one that `label` names; or else the first that is a set."""
        sets = (name for name, column in self.expect.items() if column.form == "set")
        return self.label or next(sets, None)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.label is not None and self.label not in self.expect:
            fix = f"Write label: {next(iter(self.expect))}" if self.expect else "Add expect."
            raise ValueError(
                f"has the label {self.label!r}, which is not a field under expect\n{fix}"
            )
        if self.label is not None and self.expect[self.label].form == "one_of":
            raise ValueError("has a label with several right values\nRemove label.")
        if WHOLE in self.input and len(self.input) > 1:
            raise ValueError("has $ beside other input keys\nGive that column a key too.")
        return self


TRACE_MEASURES = ("latency", "input_tokens", "output_tokens", "cost")


class DriftSpec(Settings):
    """Which columns of production's executions mean what, and when to raise an alarm."""

    format: Literal["otlp", "litellm", "langfuse"] | None = None
    """Read the log as traces, a row for each. It then needs no column names."""
    id: Text = "id"
    """The column that names an execution. Within a week, an id counts once."""
    time: Text = "time"
    version: Text | None = None
    """The column with the prompt's version."""
    path: Text | None = None
    """The column with the path taken; by default, routing's."""
    confidence: Text | None = None
    """The column with the confidence; by default, routing's."""
    output: Text | None = None
    """The column with the logged answer, which the suite's contract and checks then score."""
    measures: Texts = ()
    """Columns with numbers to watch, such as latency and tokens."""
    where: dict[str, Texts] = Field(default_factory=dict)
    """Column -> a value, or a list of values. Only rows that match are executions."""
    scored: Annotated[Whole, Field(ge=100, le=100_000)] = 5000
    """The most executions of a week whose answers and measures are looked at."""
    judged: Annotated[Whole, Field(ge=0, le=100_000)] = 100
    """The most answers of a week that each judge is paid to read."""
    segments: Texts = ()
    """Columns that sort the inputs into kinds."""
    inputs: dict[str, Text] = Field(default_factory=dict)
    """Fixture input -> column. These are copied for reviews and new fixtures."""
    personal: Texts = ()
    """Columns that never reach Slack or a fixture."""
    timezone: Text = "UTC"
    """The zone in which weeks start, and of times that have no offset."""
    executions: Text | None = None
    """Where to read without --executions: a file, folder or zip, or `hubspot`."""
    date_order: Literal["day_first", "month_first"] | None = None
    """How to read 03/04/2026, where the executions never settle it."""
    confidence_max: Annotated[Number, Field(gt=0)] = 1
    """The top of the confidence column's scale, such as 100."""
    warning: Share = 0.10
    """A real move past this is a WARNING: 0.10 is 10 points."""
    critical: Share = 0.20
    """A real move past this is CRITICAL."""
    sample: Annotated[Number, Field(ge=0.05, le=0.10)] = 0.05
    """The share of a week's executions that is sampled for review."""
    sample_cap: Annotated[Whole, Field(ge=1)] | None = None
    """The most executions in a week's sample."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, dict) and value.get("format"):
            return {"output": "output", "measures": list(TRACE_MEASURES), **value}
        return value

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            fix = suggest(name, available_timezones())
            if not fix.startswith("Did"):
                fix = "Write one such as Europe/Berlin or UTC."
            raise ValueError(f"{name!r} is not a time zone\n{fix}") from None
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for role in ("id", "time"):
            if not self.format and role not in self.model_fields_set:
                fix = f"Add the key {role}; or, for a log of traces, format."
                raise ValueError(f"has no {role}\n{fix}")
        if self.warning > self.critical:
            raise ValueError("warning must not be above critical")
        personal = {key(column) for column in self.personal}
        for column in (self.version, self.path, self.confidence, *self.segments, *self.measures):
            if column and key(column) in personal:
                raise ValueError(f"{column!r} is personal, so reports cannot be broken down by it")
        if len({key(column) for column in self.segments}) < len(self.segments):
            raise ValueError("segments names a column twice")
        return self


MOST_SHADOW_ROWS = 10_000


class ShadowSpec(Settings):
    """What `cleargate shadow` holds a candidate to, on logged inputs."""

    rows: Annotated[Whole, Field(ge=1, le=MOST_SHADOW_ROWS)] = 300
    """How many executions are sampled."""
    allowance: Share = 0.05
    """The share of answers that may change, beyond the live version's own wobble."""
    fields: Texts = ()
    """The output fields to compare; by default, the path, or else all but prose and confidences."""
    unwanted: Texts = ()
    """Checks with tags, such as one for refusals, that real traffic should match seldom."""


class Break(Settings):
    """A change to the target that must be blocked."""

    prompt: Text | None = None
    """Another version."""
    model: Text | None = None
    base_url: Address | None = None
    params: Data = Field(default_factory=dict)
    """Merged into the model's parameters."""
    settings: Data = Field(default_factory=dict)
    """Merged into the function's settings."""

    @property
    def changes(self) -> dict[str, Any]:
        """Keywords for `load_suite`."""
        return {key: value for key, value in self if value}

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.changes:
            raise ValueError("changes nothing\nAdd prompt, model, params or settings.")
        return self


class DrillSpec(Settings):
    breaks: dict[Text, Break] = Field(default_factory=dict)
    """By name. The drill fails if one of them gets through."""
    rephrase: Texts = ()
    """The input fields that `drill --rephrase` changes; by default, any text of several words."""
    paraphraser: ModelSpec | None = None
    """The model that rewords inputs for `drill --rephrase`."""


DrawCount = int | Literal["auto"]


def read_draws(value: object) -> DrawCount:
    if value == "auto":
        return "auto"
    if str(value).isdecimal() and 1 <= int(str(value)) <= limits.DRAWS:
        return int(str(value))
    raise ValueError(f"must be auto, or a whole number from 1 to {limits.DRAWS}")


class Routing(Settings):
    """Production's validation gate: confidence under the threshold takes the fallback path."""

    path: Text
    confidence: Text
    threshold: Share
    fallback: Text


class ScoreRule(Settings):
    allowance: Share | None = None
    """The score may fall this far under the baseline's. It replaces the statistical tests."""
    floor: Share | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.allowance is None and self.floor is None:
            raise ValueError("has no rule\nAdd allowance or floor.")
        return self


class FieldRule(Settings):
    """Bounds on a numeric output field, in every draw of a tag's fixtures."""

    field: Text
    tag: Text | None = None
    floor: Number | None = None
    """On the lowest value."""
    ceiling: Number | None = None
    """On the highest value."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.floor is None and self.ceiling is None:
            raise ValueError("has no rule\nAdd floor or ceiling.")
        return self


class Watch(Settings):
    """A numeric output field whose distribution must not shift."""

    field: Text
    tolerance: Annotated[Number, Field(ge=0)] = 0
    """A shift of the mean, or of the spread, that is too small to matter."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"field": value} if isinstance(value, str) else value


class GateSpec(Settings):
    draws: Annotated[DrawCount, PlainValidator(read_draws, json_schema_input_type=DrawCount)] = (
        "auto"
    )
    false_block_rate: Annotated[Number, Field(gt=0, le=0.5)] = 0.01
    """How often all statistical tests together may block an unchanged version."""
    contract_allowance: Share = 0
    """The share of all draws that may break the output contract."""
    scores: dict[str, ScoreRule] = Field(default_factory=dict)
    """By the name of a check."""
    bounds: tuple[FieldRule, ...] = ()
    watch: tuple[Watch, ...] = ()
    required_tags: Texts = ()
    target_accuracy: Share = 0.9
    """What the advice on the routing threshold aims for."""


class SlackSpec(Settings):
    """What this suite's posts add. The way into Slack is set in the environment."""

    mention: Annotated[Texts, Field(max_length=20)] = ()
    """Whom urgent posts notify: ids of members (U…) or groups (S…), here, or channel."""
    dashboard: Address | None = None
    """Where people reach `cleargate view`. Posts then link to reports and the review queue."""

    @field_validator("mention")
    @classmethod
    def _slack_ids(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        ids = tuple(re.sub(r"^<?(@|!subteam\^|!)|>$", "", name.strip()) for name in names)
        for name, id in zip(names, ids, strict=True):
            if not re.fullmatch(r"[UWS][A-Z0-9]{2,20}|here|channel", id):
                raise ValueError(
                    f"has {name!r}, which Slack would not notify\nWrite a member's id such as "
                    "U024BE7LH (in their profile: Copy member ID), a group's id, here or channel."
                )
        return ids


class ReleaseSpec(Settings):
    """How versions go to production."""

    sign_off: bool = False
    """Every release needs the approval of a second person."""
    switch_hours: Annotated[float, Field(ge=0, le=720)] = 24
    """How long before or after a deployment production may serve another version."""

    @property
    def switch_time(self) -> timedelta:
        return timedelta(hours=self.switch_hours)


class SuiteSpec(Settings):
    """A cleargate suite. Paths are relative to this file."""

    format: Literal[1] = 1
    name: Name
    target: TargetSpec
    input_contract: ContractSpec = None
    output_contract: ContractSpec = None
    attachments: Texts = ()
    """The input keys that hold the path of an image or a PDF. `input` is the whole input."""
    routing: Routing | None = None
    fixtures: Annotated[
        tuple[Any, ...],
        BeforeValidator(one_or_many, json_schema_input_type=list[str | dict[str, Any]] | str),
    ] = ("fixtures.yaml",)
    """A file, or a list of files and of fixtures: YAML, JSON, JSON Lines, CSV, TSV or XLSX."""
    datasets: Annotated[
        tuple[DatasetSpec, ...],
        BeforeValidator(one_or_many, json_schema_input_type=list[DatasetSpec] | DatasetSpec),
    ] = ()
    """With these, fixtures are optional."""
    relative_dates: bool = True
    """False: +6 weeks and <today> in fixtures and checks are plain text."""
    baseline: Text = "baseline.json"
    checks: dict[str, CheckSpec] = Field(default_factory=dict)
    """Named checks for every fixture."""
    gate: GateSpec = Field(default_factory=GateSpec)
    secrets: Texts = ()
    """Variables and files that hold credentials. Changing one is no change to the target."""
    release: ReleaseSpec = Field(default_factory=ReleaseSpec)
    replay: Literal["weekly", "daily"] = "weekly"
    """How often the deployments run the baseline's version on today's model."""
    slack: SlackSpec = Field(default_factory=SlackSpec)
    drift: DriftSpec | None = None
    shadow: ShadowSpec = Field(default_factory=ShadowSpec)
    drill: DrillSpec = Field(default_factory=DrillSpec)

    @field_validator("datasets")
    @classmethod
    def _named_apart(cls, datasets: tuple[DatasetSpec, ...]) -> tuple[DatasetSpec, ...]:
        names = [dataset.title for dataset in datasets]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"has two that are named {name!r}\nGive one of them a `name`.")
        return datasets
