"""SmolLM2 1.7B as an agent, as a judge, on a dataset, and beside the 360M model.

    python benchmarks/real_models.py --banking77 test.csv [agent] [judge] [dataset]

It needs the `local` extra and a download of 3.4 GB, so CI does not run it. Each trial writes a
suite in a temporary folder, runs the real commands on it, and shows their output.

test.csv is your own copy of Banking77's test set (Casanueva et al., PolyAI, 2020; CC BY 4.0).
"""

import argparse
import csv
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

SMALL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
LARGE = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
EXAMPLES = Path(__file__).parent.parent / "fixtures"
PATIENT = {"timeout": 900}  # the first call reads the whole prompt, which is slow on a busy CPU

RUBRIC = "The answer is polite to the customer. Rude, mocking or blaming answers fail."
# Invented and model-labelled: a question, an answer that passes, and one that fails.
REPLIES = [
    ("Where is my order?", "It left us today. Sorry for the wait.", "Look it up yourself."),
    ("Can I get a refund?", "I am afraid that it is too late for one.", "No. Stop asking."),
    ("I forgot my password.", "No problem, here is a new link.", "Again? Try using your brain."),
    ("The app crashes.", "Thank you for telling us. We will fix it.", "That is your own fault."),
    ("Are you open today?", "Yes, until six. You are welcome!", "Oh, can't you read a sign?"),
]


def cleargate(*arguments: str | Path) -> None:
    """Run a command. Exit 1 is a result, such as BLOCKED; a higher code ends the benchmark."""
    print("\n$ cleargate", *arguments, flush=True)
    code = subprocess.run([sys.executable, "-m", "cleargate", *arguments], check=False).returncode
    if code not in (0, 1):
        sys.exit(code)


def edit(folder: Path, target: dict[str, Any], **sections: Any) -> None:
    """Change the suite's target and replace some of its sections. Each fixture gets one try."""
    path = folder / "suite.yaml"
    suite = yaml.safe_load(path.read_text(encoding="utf-8"))
    suite |= sections | {"target": suite["target"] | target, "gate": {"draws": 1}}
    path.write_text(yaml.safe_dump(suite), encoding="utf-8")


def agent(folder: Path) -> None:
    """The hardware example's smoke fixtures, with a real model in place of its script."""
    shutil.copytree(EXAMPLES / "hardware", folder, ignore=shutil.ignore_patterns("*.json", ".*"))
    edit(folder, {"model": LARGE, "params": {"temperature": 0, "max_tokens": 80}} | PATIENT)
    cleargate("run", folder, "--tag", "smoke")


def judge(folder: Path) -> None:
    cleargate("init", folder)
    model = {"model": LARGE, "params": {"temperature": 0, "max_tokens": 80}} | PATIENT
    edit(folder, {}, checks={"polite": {"judge": {"rubric": RUBRIC} | model}})
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["input", "answer", "label"])
        for question, good, bad in REPLIES:
            table.writerows([[question, good, "pass"], [question, bad, "fail"]])
    cleargate("judge", folder, "--labels", folder / "labels.csv")


def dataset(folder: Path, file: Path, rows: int) -> None:
    """The prompt that `init` writes, which lists all 77 labels, on both sizes of the model."""
    cleargate("init", folder, "--dataset", file, "--model", LARGE)
    (found,) = yaml.safe_load((folder / "suite.yaml").read_text(encoding="utf-8"))["datasets"]
    target = {"params": {"temperature": 0, "max_tokens": 16}} | PATIENT
    edit(folder, target, datasets=[found | {"rows": rows}])
    cleargate("compare", folder, "--model", LARGE, "--model", SMALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trials", nargs="*", help="agent, judge or dataset; by default, all")
    parser.add_argument("--banking77", type=Path, metavar="FILE")
    parser.add_argument("--rows", type=int, default=20, help="the size of the dataset's sample")
    given = parser.parse_args()
    trials = {
        "agent": agent,
        "judge": judge,
        "dataset": lambda folder: dataset(folder, given.banking77.resolve(), given.rows),
    }
    chosen = given.trials or list(trials)
    if unknown := set(chosen) - set(trials):
        parser.error(f"there is no trial named {min(unknown)}")
    if "dataset" in chosen and not (given.banking77 and given.banking77.is_file()):
        parser.error("the dataset trial needs --banking77 with the path of Banking77's test.csv")
    with tempfile.TemporaryDirectory() as scratch:
        for name in chosen:
            trials[name](Path(scratch, name))


if __name__ == "__main__":
    main()
