"""`similar`: how near an answer is in meaning to a reference text, or to the baseline's answers.

An embedding model turns the texts into vectors, and the mark is the cosine between them.
runs/judges.py makes the calls.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import model_validator

from cleargate.files.dotted import field_of
from cleargate.model.answer import PASSED, Answer, Outcome
from cleargate.model.embedding import Vector, pack, similarity, unpack
from cleargate.model.fingerprint import fingerprint
from cleargate.model.value import value_class
from cleargate.suite.checks.check import REFERENCE, Check, CheckContext
from cleargate.suite.checks.judge import Question
from cleargate.suite.checks.rules import NoSuchField, prose_of
from cleargate.suite.model_spec import ModelSpec
from cleargate.suite.section import Text

DEFAULT_MODEL = "local/Xenova/all-MiniLM-L6-v2"


class SimilarCheck(ModelSpec):
    scale: ClassVar[tuple[float, float]] = (0, 1)

    model: Text = DEFAULT_MODEL
    """The embedding model: openai/NAME (any compatible server), or local/NAME for an ONNX model."""
    reference: Text | None = None
    """The text to compare with. Without it or reference_from: the baseline's answers."""
    reference_from: Text | None = None
    """The key of the input that holds the text to compare with; or `reference`, the case's own."""
    field: Text | None = None
    """The output field to compare, if not the whole answer."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str):
            shorthands = {"baseline": {}, REFERENCE: {"reference_from": REFERENCE}}
            return shorthands.get(value, {"reference": value})
        return value

    @model_validator(mode="after")
    def _has_one_reference(self) -> Self:
        for key in self.model_fields_set & {"reference", "reference_from"}:
            if not (getattr(self, key) or "").strip():
                raise ValueError(f"has {key} with no text\nGive it one, or remove the key.")
        if self.reference and self.reference_from:
            raise ValueError("has both reference and reference_from\nRemove one of the two keys.")
        return self

    @property
    def to_baseline(self) -> bool:
        return not (self.reference or self.reference_from)

    @property
    def needs(self) -> frozenset[str]:
        return frozenset([REFERENCE] if self.reference_from == REFERENCE else [])

    @property
    def usual_tolerance(self) -> float:
        """Rewording costs a steady baseline's answers about 0.2, and a reference little or none."""
        return 0.25 if self.to_baseline else 0.1

    def question(self, folder: Path) -> Any:
        """Returns what its fingerprint covers. Not its address or key, which vary by machine."""
        keys = {"reference", "reference_from", "field", "model", "params"}
        return self.model_dump(mode="json", include=keys)

    def build(self, folder: Path) -> "Similar":
        return Similar(self, fingerprint(self.question(folder)))


@value_class
class Similar:
    """The test of a `similar` check: it reads the reply that was stored with the answer.

    That reply holds the cosine to the reference. Where the baseline is the reference, it holds the
    answer's embedding, from which the next baseline is made.
    """

    spec: SimilarCheck
    fingerprint: str

    def key(self, context: CheckContext) -> str:
        """Returns the key of the reply for this turn, in `Answer.judge_replies`."""
        key = self.key_of_turn(len(context.earlier))
        if self.spec.needs and context.reference is not None:
            key += f"/{fingerprint(context.reference)}"
        return key

    def questions(self, context: CheckContext) -> list[Question]:
        return [Question(self.key(context), context)]

    def key_of_turn(self, index: int) -> str:
        return f"similar-{self.fingerprint}/{index + 1}"

    def references(self, input: Any, values: Mapping[str, Any]) -> list[str]:
        """Returns the texts to compare with: none for the baseline, or if the case lacks them."""
        key = self.spec.reference_from
        given = self.spec.reference
        if key:
            given = values[key] if key in values else field_of(input, key)
        texts = given if isinstance(given, list) else [given]
        return [text for text in texts if isinstance(text, str) and text.strip()]

    def texts(self, context: CheckContext) -> list[str]:
        """Returns the texts to embed: the answer, and then any references."""
        return [prose_of(context, self.spec.field), *self.references(context.input, context.values)]

    def reply_text(self, vectors: Sequence[Vector]) -> str:
        """Returns what is stored, from the unit vectors of `texts`. The nearest counts."""
        answer, *references = vectors
        if self.spec.to_baseline:
            return pack(answer)
        return repr(max(similarity(answer, reference) for reference in references))

    def read(self, reply: Answer) -> Outcome:
        """Returns an error if the reply is of no use."""
        if reply.error is None:
            return PASSED
        return Outcome(None, f"the embedding model gave no usable reply: {reply.error}")

    def __call__(self, context: CheckContext) -> Outcome:
        try:
            if not prose_of(context, self.spec.field).strip():
                return Outcome(False, "there is no text to compare")
        except NoSuchField as missing:
            return Outcome(False, str(missing))
        reply = context.judge_replies.get(self.key(context))
        if reply is None:
            return Outcome(None, "the embedding model was not asked about the answer")
        usable = self.read(reply)
        if not usable.passed:
            return usable
        if not self.spec.to_baseline:
            return Outcome(True, mark=float(reply.text or ""))
        stored = context.baseline_embeddings.get(self.key(context))
        if stored is None:
            return PASSED
        now, before = unpack(reply.text or ""), unpack(stored)
        if len(now) != len(before):
            sizes = f"{len(now):,} numbers, and the baseline's has {len(before):,}"
            return Outcome(None, f"the embedding has {sizes}, so another model made it")
        return Outcome(True, mark=similarity(now, before))


def compares_with_baseline(check: Check) -> bool:
    return isinstance(check.test, Similar) and check.test.spec.to_baseline
