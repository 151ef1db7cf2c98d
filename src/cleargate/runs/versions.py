"""A version is its text: the fingerprints of what runs, and the refusal of a reused name."""

import json
from typing import Any

from cleargate.credentials import redact
from cleargate.errors import Refusal, some
from cleargate.model.baseline import Baseline
from cleargate.model.fingerprint import fingerprint, sha256
from cleargate.model.identity import Identity
from cleargate.runs.run import Run
from cleargate.store.deployments import deployments
from cleargate.suite.load import Suite
from cleargate.targets.protocol import TargetSetup


def fingerprints_of(suite: Suite, identity: TargetSetup) -> Identity:
    spec = suite.spec
    contracts = [one and one.schema for one in (suite.input_contract, suite.output_contract)]
    routing = spec.routing and spec.routing.model_dump()
    fixtures = {f.id: [f.fingerprint, f.critical, sorted(f.tags), f.models] for f in suite.fixtures}
    flags = {name: [one.gating, one.critical, one.tags] for name, one in spec.checks.items()}
    gate = spec.gate.model_dump(mode="json", exclude_defaults=True)
    return Identity(
        prompt=None if identity.text is None else sha256(identity.text),
        model=identity.model.model if identity.model else None,
        params=_without_secrets(identity.params),
        target=fingerprint(_without_secrets([identity.rest, identity.scripted])),
        contracts=fingerprint([contracts, routing, spec.target.parse]),
        checks={name: fingerprint(one.question(suite.folder)) for name, one in spec.checks.items()},
        fixtures=fingerprint(fixtures),
        gate=fingerprint([gate, flags]),
    )


def _without_secrets(value: Any) -> Any:
    """A rotated key is no change to the target, and must not be stored."""
    return json.loads(redact(json.dumps(value, ensure_ascii=False)))


def require_same_version(stored: Run, now: Identity) -> None:
    """Its answers say nothing of another text. Code may differ: it can hold the checks too."""
    if changed := [one for one in stored.fingerprints.target_differences(now) if one != "target"]:
        raise Refusal(
            f"what answered in run {stored.run_id} has changed since: {some(changed)}.",
            "Undo that change; or leave out --rejudge, to ask afresh.",
        )


def require_own_text(suite: Suite, identity: TargetSetup, baseline: Baseline | None) -> None:
    if identity.version is None or identity.text is None:
        return
    known = [("baselined", baseline.versions.get(identity.version))] if baseline else []
    shipped = deployments(suite.store)
    known += [("deployed", d.prompt_sha256) for d in shipped if d.version == identity.version]
    for how, text in known:
        if text not in (None, sha256(identity.text)):
            raise Refusal(
                f"the text of version {identity.version} differs from what was {how} under "
                "that name.",
                "Save the edit under a new name, restore this version's text, then run with "
                "--prompt NEW.",
                identity.prompts[0].path if len(identity.prompts) == 1 else suite.path,
            )
