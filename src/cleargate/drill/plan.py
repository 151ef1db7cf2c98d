"""What a drill will run, and how many calls that takes."""

from dataclasses import dataclass, replace
from pathlib import Path

from cleargate.drill.rephrase import rephrased, texts_of
from cleargate.drill.rewording import REWORDINGS
from cleargate.drill.variations import Variation, listed_breaks, removed_instructions
from cleargate.errors import InputError
from cleargate.runs.estimate import estimate
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, load_fixtures
from cleargate.targets.models import check_model


@dataclass(frozen=True)
class DrillPlan:
    unchanged: Plan
    """It runs first: a block means nothing if the unchanged version is blocked too."""
    variations: list[Variation]
    to_paraphrase: list[str]

    @property
    def calls(self) -> tuple[int, int]:
        """The least and the most. Paraphrases are not made yet, and count as a whole run."""
        plans = [self.unchanged] * (2 if self.to_paraphrase else 1)
        each = [estimate(plan) for plan in plans + [v.plan for v in self.variations if v.plan]]
        asked = len(self.to_paraphrase)
        return asked + sum(e.least_calls for e in each), asked + sum(e.most_calls for e in each)


def plan_drill(suite: str | Path, options: Options, *, listed_only: bool = False) -> DrillPlan:
    unchanged = _unchanged(suite, options)
    variations = list(listed_breaks(unchanged))
    if not listed_only:
        variations += removed_instructions(unchanged)
    if not variations:
        cause = "the suite lists no breaks" + ", and has no instruction to remove" * (
            not listed_only
        )
        mend = "List one, such as drill: {breaks: {NAME: {prompt: VERSION}}}; a break may also "
        mend += "change model, params or settings."
        raise InputError(f"{cause}.", mend, unchanged.suite.path)
    return DrillPlan(unchanged, variations, [])


def plan_rephrasing(suite: str | Path, options: Options) -> DrillPlan:
    unchanged = _unchanged(suite, options)
    texts = texts_of(unchanged)
    if paraphraser := unchanged.suite.spec.drill.paraphraser:
        with unchanged.suite.at("drill", "paraphraser"):
            check_model(paraphraser)
    variations = [rephrased(unchanged, name, reword) for name, reword in REWORDINGS.items()]
    return DrillPlan(unchanged, variations, texts if paraphraser else [])


def _unchanged(suite: str | Path, options: Options) -> Plan:
    return build_prompts(load_fixtures(suite, replace(options, kind="drill")))
