"""The deployments of some suites: for `prefect.yaml`, and for `cleargate serve`."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from cleargate.errors import InputError
from cleargate.files.text import write_output
from cleargate.model.fingerprint import fingerprint
from cleargate.model.value import value_class
from cleargate.redaction import redact
from cleargate.release.event import EVENT
from cleargate.suite.load import Suite, load_suite, suite_paths

POOL = "cleargate"
TAG = "cleargate"
"""On every deployment, and so on its runs."""
SUITE_TAG = "suite:"
WEEKLY = "0 7 * * 1"
DAILY = "0 6 * * *"
_HEAD = f"""\
# cleargate's deployments. With PREFECT_API_URL set, in this folder:
#   prefect work-pool create {POOL} --type process
#   prefect deploy --all
#   cleargate alerts
#   prefect worker start --pool {POOL}
"""


@value_class
class Checkout:
    """Where a worker gets the suites for each run."""

    repository: str
    branch: str


def load_suites(paths: Sequence[Path]) -> list[Suite]:
    """Returns the suites. No two may share a name, as an event names its suite."""
    named: dict[str, Suite] = {}
    for suite in map(load_suite, suite_paths(paths)):
        first = named.setdefault(suite.name, suite)
        if first.path != suite.path:
            cause = f"{first.argument} is also named {suite.name!r}."
            raise InputError(cause, "Give each suite a name of its own.", suite.path)
    return list(named.values())


def deployments_of(suites: Sequence[Suite], path: Callable[[Suite], str]) -> list[dict[str, Any]]:
    """Returns the suites' deployments. `path` gives a suite's path as a run is to be given it.

    Each suite with a `drift` section gets a schedule, in its own time zone. `shadow` is deployed
    too, if a suite has a section of that name, and `daily_replay` if one asks for that.
    """

    def schedule(suite: Suite, cron: str) -> dict[str, Any]:
        parameters = {"suite": path(suite)}
        zone = suite.zone.key
        return {"slug": _slug(suite.name), "cron": cron, "timezone": zone, "parameters": parameters}

    schedules = [schedule(suite, WEEKLY) for suite in suites if suite.spec.drift]
    payload = {
        key: f'{{{{ event.payload.get("{key}") }}}}'
        for key in ("suite", "version", "prompt_sha256")
    }
    watched = next((suite for suite in suites if suite.spec.drift), suites[0])
    deployments = [
        _deployment("evaluate", parameters={"suite": path(suites[0])}),
        _deployment(
            "on_prompt_version",
            parameters={"suites": [path(suite) for suite in suites]},
            triggers=[{"type": "event", "expect": [EVENT], "parameters": payload}],
        ),
        _deployment("weekly_drift", parameters={"suite": path(watched)}, schedules=schedules),
    ]
    if daily := [suite for suite in suites if suite.spec.replay == "daily"]:
        days = [schedule(suite, DAILY) for suite in daily]
        parameters = {"suite": path(daily[0])}
        deployments.append(_deployment("daily_replay", parameters=parameters, schedules=days))
    if shadowed := [suite for suite in suites if "shadow" in suite.spec.model_fields_set]:
        deployments.append(_deployment("shadow", parameters={"suite": path(shadowed[0])}))
    # Runs inherit these. With several suites, each run takes its suite's tag when it starts.
    tags = [TAG]
    if len(suites) == 1:
        tags.append(suite_tag(suites[0].name))
    return [deployment | {"tags": tags} for deployment in deployments]


def run_name(action: str, suite: object, detail: object) -> str:
    """Returns a name such as `shop v2 evaluation`. A part from an event may be of any type."""
    parts = [_label(suite), _label(detail), action]
    return " ".join(part for part in parts if part)


def suite_tag(suite: object) -> str:
    return SUITE_TAG + _label(suite)


def _label(value: object) -> str:
    """Returns the value as a short text, without the characters that Prefect refuses in a name."""
    if value is None:
        return ""
    text = redact(str(value))
    return " ".join(re.sub(r"[/%&<>\x00-\x1f\ud800-\udfff]", " ", text).split())[:100]


def unscheduled(suites: Sequence[Suite]) -> list[str]:
    """Returns a line for each suite whose drift would not be checked."""
    lines = []
    for suite in suites:
        name, drift = suite.name, suite.spec.drift
        if not drift:
            lines.append(f"There is no weekly check of {name}, as the suite has no drift section.")
        elif not drift.executions:
            lines.append(
                f"The weekly check of {name} will fail until the suite sets drift.executions."
            )
    return lines


def write_prefect_file(
    folder: Path, suites: Sequence[Suite], checkout: Checkout | None, store: str | None
) -> Path:
    """Writes `prefect.yaml`. Its paths start from the folder: a checkout's root, if it has one."""
    file, root = folder / "prefect.yaml", folder.resolve()
    if file.exists():
        raise InputError("it exists already.", "Move it away, then merge the two.", file)
    content: dict[str, Any] = {"name": "cleargate"}
    if checkout:
        _require_shareable(root, suites, checkout, store)
        content["pull"] = [{"prefect.deployments.steps.git_clone": vars(checkout)}]

    def relative(suite: Suite) -> str:
        return Path(os.path.relpath(suite.path, root)).as_posix()

    pool: dict[str, Any] = {"name": POOL}
    if store:
        address = store if "://" in store else str(Path(store).expanduser().resolve())
        pool["job_variables"] = {"env": {"CLEARGATE_STORE": address}}
    deployments = deployments_of(suites, relative)
    content["deployments"] = [deployment | {"work_pool": pool} for deployment in deployments]
    text = yaml.dump(
        content, Dumper=_DumperWithoutAliases, sort_keys=False, allow_unicode=True, width=100
    )
    write_output(file, _HEAD + text)
    return file


class _DumperWithoutAliases(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _require_shareable(
    root: Path, suites: Sequence[Suite], checkout: Checkout, store: str | None
) -> None:
    if not store:
        cause = "a worker's checkout is deleted after each run, and the store would go with it."
        raise InputError(cause, "Add --store with the folder or address that the team shares.")
    if re.match(r"https?://[^/]*@", checkout.repository):
        cause = "the repository's address holds a secret, which would enter git and Prefect."
        raise InputError(cause, "Leave it out, and give the worker a deploy key.")
    for suite in suites:
        if not suite.path.is_relative_to(root):
            fix = "Run this in the repository's root."
            raise InputError(f"it is outside {root}, so no checkout has it.", fix, suite.path)


def _deployment(name: str, **keys: Any) -> dict[str, Any]:
    # By module, so that it is found wherever cleargate is installed.
    return {"name": name, "entrypoint": f"cleargate.flows.{name}.{name}", **keys}


def _slug(name: str) -> str:
    """Returns the name in lower-case letters, digits and dashes, as Prefect takes no others."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    if slug == name:
        return slug
    return f"{slug or 'suite'}-{fingerprint(name)[:6]}"
