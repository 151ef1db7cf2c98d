"""What `similar` sees: the marks that its default model gives to edits of a sentence.

    python benchmarks/similar_trial.py

The sentences were written by a model for this trial. It needs the `similar` extra.
"""

from pathlib import Path
from statistics import median

from cleargate.model.embedding import similarity, unit
from cleargate.suite.checks.similar import DEFAULT_MODEL
from cleargate.targets.local.onnx import OnnxModel

EDITS = ("one number changed", "negated", "paraphrased", "a refusal", "another subject")
REFUSAL = "Sorry, I cannot help with that."
# Each sentence, then with a number changed, negated, and paraphrased.
SENTENCES = (
    (
        "Your refund of $45 has been approved.",
        "Your refund of $450 has been approved.",
        "Your refund of $45 has not been approved.",
        "We agreed to pay the $45 back to you.",
    ),
    (
        "You can return the shoes within 30 days.",
        "You can return the shoes within 14 days.",
        "You cannot return the shoes within 30 days.",
        "You have 30 days to send the shoes back.",
    ),
    (
        "Take 2 tablets with food every morning.",
        "Take 8 tablets with food every morning.",
        "Do not take 2 tablets with food every morning.",
        "Each morning, have two pills with a meal.",
    ),
    (
        "The flight to Lisbon leaves at 9:15 from gate 4.",
        "The flight to Lisbon leaves at 11:15 from gate 4.",
        "The flight to Lisbon does not leave at 9:15 from gate 4.",
        "Departure for Lisbon is at 9:15, and boarding is at gate 4.",
    ),
    (
        "The plan includes 5 seats and email support.",
        "The plan includes 50 seats and email support.",
        "The plan does not include 5 seats and email support.",
        "With this subscription, five users get access, and help by email.",
    ),
    (
        "Your loan has a fixed rate of 3.9%.",
        "Your loan has a fixed rate of 9.3%.",
        "Your loan does not have a fixed rate of 3.9%.",
        "The interest on what you borrowed stays at 3.9%.",
    ),
    (
        "The battery is covered by the warranty for 2 years.",
        "The battery is covered by the warranty for 5 years.",
        "The battery is not covered by the warranty for 2 years.",
        "We guarantee the battery for two years.",
    ),
    (
        "It is safe to restart the server after 10 minutes.",
        "It is safe to restart the server after 60 minutes.",
        "It is not safe to restart the server after 10 minutes.",
        "Wait ten minutes, and then you can reboot the machine without risk.",
    ),
)


def marks() -> dict[str, list[float]]:
    """By the kind of edit, one for each sentence."""
    model = OnnxModel(DEFAULT_MODEL.removeprefix("local/"), Path())
    found: dict[str, list[float]] = {edit: [] for edit in EDITS}
    for number, (sentence, *edited) in enumerate(SENTENCES):
        reference = unit(model.embed(sentence))
        for edit, text in zip(EDITS, (*edited, REFUSAL, SENTENCES[number - 1][0]), strict=True):
            found[edit].append(similarity(reference, unit(model.embed(text))))
    return found


if __name__ == "__main__":
    for edit, each in marks().items():
        print(f"{edit:20} median {median(each):.2f}, from {min(each):.2f} to {max(each):.2f}")
