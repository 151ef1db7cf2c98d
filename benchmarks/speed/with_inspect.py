"""Inspect at its fastest: no display, no live log, and one write of the log at the end."""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer

folder, url, at_once = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
cases = [json.loads(line) for line in (folder / "fixtures.jsonl").read_text().splitlines()]
prompt = (folder / "prompts" / "v1.md").read_text()


@scorer(metrics=[accuracy()])
def right_path():
    async def score(state, target):
        return Score(value=json.loads(state.output.completion)["path"] == target.text)

    return score


samples = [
    Sample(prompt.replace("{{ text }}", c["input"]["text"]), target=c["expect"]["path"], id=c["id"])
    for c in cases
]
[log] = eval(
    Task(samples, scorer=right_path()),
    model="openai-api/bench/bench",
    model_base_url=url,
    model_args={"api_key": "unused"},
    max_connections=at_once,
    display="none",
    score_display=False,
    log_dir=str(folder / "logs"),
    log_realtime=False,
    log_buffer=len(cases),
)
passed = log.results.scores[0].metrics["accuracy"].value
print(passed)
sys.exit(passed != 1 or log.results.completed_samples != len(cases))
