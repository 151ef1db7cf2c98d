import gzip
import json

import pyarrow.parquet
import pytest

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.redaction import redact
from tests.servers.model import Fault, Raw
from tests.workshop import answering, fixture, say

KEY = "sk-test-0123456789abcdef"


@pytest.mark.parametrize(
    "content",
    [
        b"SHOP=a b\n",
        b'\xef\xbb\xbfSHOP="a b"\r\n',
        b"# a note\n\nexport SHOP = 'a b'  # another\n",
        "SHOP=a b\r\n".encode("utf-16"),
        b"SHOP=a b  \nSHOP=a b",
    ],
)
def test_a_dotenv_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / ".env").write_bytes(content)
    assert Environment(tmp_path).get("SHOP") == "a b"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (f"A=1\n\n{KEY}\n", r"\.env:3: this line is not a setting"),
        (f"A=1\nA={KEY}", "also set on line 1"),
    ],
)
def test_a_bad_line_is_named_but_not_quoted(tmp_path, content, said):
    (tmp_path / ".env").write_text(content)
    with pytest.raises(InputError, match=said) as raised:
        Environment(tmp_path)
    assert KEY not in str(raised.value)


def test_the_process_wins_then_the_suites_folder_then_the_working_one(tmp_path, monkeypatch):
    (tmp_path / "suite").mkdir()
    (tmp_path / ".env").write_text("ONE=working\nTWO=working\nTHREE=working")
    (tmp_path / "suite" / ".env").write_text("ONE=suite\nTWO=suite")
    monkeypatch.setenv("ONE", "process")
    found = Environment(tmp_path / "suite")
    assert [found.get(name) for name in ("ONE", "TWO", "THREE")] == ["process", "suite", "working"]


def everything_written(folder):
    for path in folder.rglob("*"):
        if path.suffix == ".parquet":
            yield str(pyarrow.parquet.ParquetFile(path).read().to_pylist())
        elif path.is_file():
            data = path.read_bytes()
            yield (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode("latin-1")


@pytest.mark.parametrize(
    "echo",
    [
        lambda secret: Fault(401, f"Incorrect API key: {secret}"),
        lambda secret: Fault(500, f"upstream saw {secret}"),
        lambda secret: Raw(f"<html>{secret}</html>"),
        lambda secret: f"Your key is {secret}",
        lambda secret: say(secret),
        lambda secret: say(note=secret),
    ],
    ids=["401", "500", "garbage", "prose", "path", "field"],
)
def test_a_secret_that_a_server_echoes_is_written_nowhere(
    shop, model, slack, cli, tmp_path, monkeypatch, echo
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model.reply = answering({"A": echo(KEY), "B": echo(slack.webhook_url)})
    suite = shop([fixture(id) for id in "ABC"], target={"concurrency": 1})
    outputs = [part for kind in ("json", "junit", "markdown") for part in (f"--{kind}", kind)]
    printed = cli("run", suite, "--cache", *outputs)
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    texts = [printed.text, repr(slack.posts), *everything_written(tmp_path)]
    assert any("[secret]" in text for text in texts)
    for secret in (KEY, slack.webhook_url.removeprefix(slack.origin)):
        assert [text for text in texts if secret in text] == []


def test_a_secret_with_a_quote_and_an_accent_is_not_in_the_stored_draws(
    shop, model, cli, tmp_path, monkeypatch
):
    secret = 'gr\u00fc"n-tail-4711'
    monkeypatch.setenv("SHOP_PASSWORD", secret)
    model.reply = json.dumps(say(note=secret), ensure_ascii=False)
    assert cli("run", shop([fixture("A", input={"text": secret})])).code == 0
    texts = list(everything_written(tmp_path / "shop" / ".cleargate"))
    assert any("[secret]" in text for text in texts)
    assert [text for text in texts if "tail-4711" in text] == []


@pytest.mark.parametrize("flags", [[], ["--resume"], ["--cache"], ["--rejudge", "last"]], ids=str)
def test_checks_see_an_answer_as_it_came_though_it_is_hidden_in_every_file(
    shop, model, cli, tmp_path, flags
):
    model.reply = answering({"A": say(actions=["hidden_refund"])})
    members = [
        fixture("A", {"actions": {"excludes": ["hidden_refund"]}}, critical=True),
        fixture("B"),
    ]
    suite = shop(members, target={"headers": {"X-Routing-Key": "hidden_refund"}, "concurrency": 1})
    cli("run", suite, "--cache", *["--max-calls", 1] * (flags == ["--resume"]))
    assert cli("run", suite, *flags).code == 1
    assert sum(request.text == "v1 A" for request in model.requests) == (1 if flags else 2)
    assert not [
        text for text in everything_written(suite / ".cleargate") if "hidden_refund" in text
    ]


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("DATABASE_URL", "postgres://shop:tr0ub4d@db/shop", "tr0ub4d"),
        ("DATABASE_URL", "postgres://shop:p%40ss%2Fword9@db/shop", "p@ss/word9"),
        ("DSN", "host=db password=hunter2x user=shop", "hunter2x"),
        ("DB_PASSWORD", "elevenchars", "elevenchars"),
        ("PGPASSWORD", 'say "hü" \\o/', 'say "hü" \\o/'),
        (".env STRIPE_KEY", "sk_live_abcdef", "sk_live_abcdef"),
        (".env MAPS", "AIzaSy0123456789abcdefgh", "AIzaSy0123456789abcdefgh"),
    ],
)
@pytest.mark.parametrize("how", ["raise RuntimeError", "return "])
def test_a_secret_that_a_function_quotes_is_written_nowhere(
    shop, slack, cli, tmp_path, monkeypatch, name, value, secret, how
):
    target = {"python": "app.py:answer", "model": None, "base_url": None, "prompt": None}
    suite = shop([fixture("A")], target=target, output_contract=None, routing=None)
    (suite / "app.py").write_text(
        f"def answer(input):\n    {how}('no login with ' + {secret[::-1]!r}[::-1])"
    )
    if name.startswith(".env"):
        (suite / ".env").write_text(f"{name[5:]}={value}")
    else:
        monkeypatch.setenv(name, value)
    printed = cli("run", suite, *(f"--{kind}=out/{kind}" for kind in ("json", "junit", "html")))
    written = [*everything_written(tmp_path / "out"), *everything_written(suite / ".cleargate")]
    texts = [printed.text, repr(slack.posts), *written]
    assert any("no login with [secret]" in text for text in texts)
    assert [text for text in texts if "no login with " + secret[:3] in text] == []


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("https://0123456789abcdef@errors.example/1", "https://[secret]@errors.example/1"),
        ("Server=db;Password=two words;", "Server=db;Password=[secret];"),
        ("AccountName=shop;AccountKey=QUJDREVGRw==", "AccountName=shop;AccountKey=[secret]"),
        (KEY, "[secret]"),
        ("ssh://git@code.example/shop", "ssh://git@code.example/shop"),
    ],
)
def test_a_key_is_hidden_by_its_form_under_any_name(tmp_path, monkeypatch, value, shown):
    monkeypatch.setenv("SERVICE", value)
    Environment(tmp_path)
    assert redact(value) == shown
