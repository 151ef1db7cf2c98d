"""Each usual shape of a published dataset, from `init` to a verdict with no editing."""

import base64
import csv
import gzip
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

ROWS = range(24)
TEAMS = ["billing", "shipping", "returns"]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(60)
LONG = "It is kept in the second drawer, under the old maps, number {}."


def each(columns):
    return [{name: cell(n) for name, cell in columns.items()} for n in ROWS]


def lines(**columns):
    text = "".join(json.dumps(row) + "\n" for row in each(columns))
    Path("rows.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    return "rows.jsonl.gz"


def table(**columns):
    with Path("rows.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(columns))
        writer.writeheader()
        writer.writerows(each(columns))
    return "rows.csv"


def parquet(**columns):
    features = {"label": {"names": TEAMS, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    rows = pa.Table.from_pylist(each(columns)).replace_schema_metadata(metadata)
    pq.write_table(rows, "rows.parquet")
    return "rows.parquet"


def ask(n):
    return f"What about Q{n}."


def code(n):
    return n % 3


def team(n):
    return TEAMS[n % 3]


def teams(n):
    return [team(n), team(n + 1)][: 1 + n % 2]


def reordered(n):
    return "\n".join(reversed(teams(n)))


def chat(n):
    return [{"role": "system", "content": "Help."}, {"role": "user", "content": ask(n)}]


def shared(n):
    return [{"from": "human", "value": ask(n)}, {"from": "gpt", "value": LONG.format(n)}]


def four(n):
    return [f"option {n}{letter}" for letter in "wxyz"]


def letter(n):
    return "ABCD"[n % 4]


def picture(n):
    return {"bytes": PNG + ask(n).encode(), "path": None}


def saved_picture(n):
    Path(f"{n}.png").write_bytes(picture(n)["bytes"])
    return f"{n}.png"


def spans(n):
    return {"text": [f"x{n}"], "answer_start": [3]}


# Each has its format, its columns, and what a right model answers.
SHAPES = {
    "codes beside names": (lines, {"text": ask, "label": code, "label_text": team}, team),
    "Hugging Face's names": (parquet, {"text": ask, "label": code}, team),
    "several spellings": (
        table,
        {"text": ask, "label": lambda n: team(n).title() if n < 3 else team(n)},
        team,
    ),
    "two texts": (table, {"premise": str, "hypothesis": ask, "label": team}, team),
    "labels in a list": (lines, {"text": ask, "labels": teams}, reordered),
    "labels in a cell": (table, {"text": ask, "tags": lambda n: ";".join(teams(n))}, reordered),
    "labels as pandas saves them": (table, {"text": ask, "labels": teams}, reordered),
    "several answers": (
        lines,
        {"question": ask, "answer": lambda n: [f"x{n}", f"the Y{n}"]},
        "y{}.".format,
    ),
    "answers in an object": (
        parquet,
        {"context": ask, "question": str, "answers": spans},
        "X{}".format,
    ),
    "an object in a table": (
        table,
        {"context": ask, "question": str, "answers": spans},
        "X{}".format,
    ),
    "numbers": (table, {"question": ask, "answer": lambda n: n * 100}, lambda n: f"{n * 100:,}"),
    "a worked solution": (
        lines,
        {"question": ask, "answer": lambda n: f"So.\n#### {n * 100:,}"},
        lambda n: f"Let me see.\n#### {n * 100}",
    ),
    "options in a list": (
        lines,
        {"question": ask, "choices": four, "answer": lambda n: n % 4},
        letter,
    ),
    "options in a cell": (
        table,
        {"question": ask, "choices": four, "answer": lambda n: n % 4 + 1},
        letter,
    ),
    "options in columns": (
        table,
        {"question": ask, **dict.fromkeys("ABCD", str), "answer": letter},
        letter,
    ),
    "gold text": (
        table,
        {"instruction": ask, "response": LONG.format, "category": team},
        LONG.format,
    ),
    "a chat with a label": (lines, {"messages": chat, "label": team}, team),
    "a chat in a table": (table, {"input": chat, "ideal": "x{}".format}, "x{}".format),
    "a chat with its reply": (lines, {"conversations": shared}, LONG.format),
    "images beside the file": (table, {"file": saved_picture, "label": team}, team),
    "images in the file": (parquet, {"image": picture, "label": code}, team),
}


def row_asked(request):
    sent = json.dumps(request.messages)
    if image := re.search(r"base64,([^\"]+)", sent):
        sent = str(base64.b64decode(image[1]))
    return int(re.search(r"Q(\d+)\.", sent)[1])


@pytest.fixture
def start(cli, model):
    def init(shape):
        write, columns, _ = SHAPES[shape]
        target = ("--model", "openai/m", "--base-url", model.url)
        printed = cli("init", "s", "--dataset", write(**columns), *target)
        assert printed.code == 0, printed.text

    return init


@pytest.mark.usefixtures("without_sockets")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_right_model_scores_in_full_and_a_wrong_one_is_blocked(cli, model, start, shape):
    def reply(request):
        if "Rubric:" in str(request.messages[0]["content"]):
            judged = json.loads(request.text)
            return {"reason": "So.", "pass": judged["answer"] == judged["reference"]}
        assert "drawer" not in json.dumps(request.messages)
        return SHAPES[shape][2](row_asked(request) + shift)

    model.reply, shift = reply, 0
    start(shape)
    recorded = cli("baseline", "s")
    assert recorded.code == 0, recorded.text
    assert cli("run", "s", "--json", "run.json").code == 0
    [dataset] = json.loads(Path("run.json").read_text())["datasets"]
    assert (dataset["rows"], {score["value"] for score in dataset["scores"]}) == (24, {1})
    shift = 1
    assert cli("run", "s").code == 1


def test_options_reach_the_model_with_their_letters(cli, model, start):
    start("options in a cell")
    cli("run", "s")
    assert any("A. option 0w\nB. option 0x\n" in request.text for request in model.requests)


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"text": ask, "label": code}, "does not say what the codes in label stand for"),
        ({"text": ask, "label": team, "intent": team}, "--expect intent"),
        ({"question": ask, "answer": "x{}".format}, "app.py cannot answer these"),
        ({"question": ask, "answer": lambda n: {"span": [n]}}, "--expect answer.span"),
    ],
)
def test_init_says_what_it_cannot_tell(cli, columns, said):
    printed = cli("init", "s", "--dataset", lines(**columns))
    assert said in " ".join(printed.text.split())


def test_a_column_with_no_plain_name_takes_no_other_columns_key(cli):
    rows = lines(text_2=ask, 问题=ask, label=team)
    assert cli("init", "s", "--dataset", rows, "--input", "text_2,问题").code == 0
    [dataset] = yaml.safe_load(Path("s/suite.yaml").read_text())["datasets"]
    assert sorted(dataset["input"].values()) == ["text_2", "问题"]


def test_gold_text_is_gated_with_no_model(cli):
    cli("init", "s", "--dataset", lines(question=ask, answer=LONG.format))
    Path("s/app.py").write_text("def answer(input): return 'In the second drawer.'")
    assert cli("baseline", "s").code == 0
    Path("s/app.py").write_text("def answer(input): return 'No idea.'")
    assert cli("run", "s").code == 1


@pytest.mark.parametrize(
    ("gold", "answer", "advice"),
    [
        (lambda n: [f"x{n}", "y"], "y", "as: one_of"),
        (lambda n: "Yes", "yes", "loose: true"),
        (LONG.format, "In a drawer.", "`reference`"),
        (lambda n: "yes", "I say yes to that", "target.extract"),
    ],
)
def test_a_baseline_that_nothing_could_fall_from_is_refused(cli, gold, answer, advice):
    Path("app.py").write_text(f"def answer(input): return {answer!r}")
    datasets = [{"file": lines(text=ask, gold=gold), "input": "text", "expect": "gold"}]
    spec = {"name": "s", "target": {"python": "app.py:answer"}, "datasets": datasets}
    Path("suite.yaml").write_text(json.dumps(spec))
    printed = cli("baseline", ".")
    assert (printed.code, advice in " ".join(printed.text.split())) == (2, True)
    assert not Path("baseline.json").exists()


def test_a_dataset_too_small_to_block_is_not_clear_once_it_fails(cli):
    Path("rows.csv").write_text("text,label\nred,red\nblue,blue\nred one,red\nblue one,blue\n")
    assert "So few rows" in cli("init", "s", "--dataset", "rows.csv").out
    assert cli("baseline", "s").code == 0
    Path("s/app.py").write_text("def answer(input): return 'No idea.'")
    printed = cli("run", "s")
    assert (printed.code, "too few rows to block" in printed.out) == (3, True)


def test_a_table_with_no_header_is_not_taken_for_one_with(cli):
    Path("rows.tsv").write_text("".join(f"{ask(n)}\t{team(n)}\n" for n in ROWS))
    printed = cli("init", "s", "--dataset", "rows.tsv")
    assert (printed.code, "first row seems to be data" in printed.err) == (2, True)
