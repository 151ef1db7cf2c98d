"""Changes outside the code that must need a new run, and those that must not."""

import os
import sqlite3
from contextlib import closing

import pytest

import cleargate
from cleargate.application.hashes import file_hash

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _own_environment():
    before = os.environ.copy()
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def cleared(write, cli, place):
    """Clears an application, and gives a function that tells if that run still lets it ship."""

    def suite(source, files=None, target=None, **keys):
        target = {"python": "app.py:answer"} | place | (target or {})
        source = f"import os, pathlib, sqlite3\nHERE = pathlib.Path(__file__).parent\n{source}"
        folder = write(target, {"app.py": source, **(files or {})}, **keys)
        assert [cli(verb, folder).code for verb in ("baseline", "run")] == [0, 0]
        return lambda: cli("deploy", folder).code == 0

    return suite


@pytest.mark.parametrize(
    "source",
    [
        "TONE = os.environ['SHOP_TONE']\ndef answer(input): return TONE",
        "def answer(input): return os.getenv('SHOP_TONE')",
        "os.environ.setdefault('SHOP_TONE', 'x')\ndef answer(input): return 'ok'",
    ],
)
def test_a_variable_that_the_code_reads_is_seen(cleared, source):
    os.environ["SHOP_TONE"] = "warm"
    ships = cleared(source)
    os.environ["SHOP_TONE"] = "cold"
    assert not ships()
    os.environ["SHOP_TONE"] = "warm"
    assert ships()


@pytest.mark.parametrize(
    ("name", "before", "now", "is_change"),
    [
        ("MAX_TOKENS", "100", "200", True),
        ("SORT_KEY", "price", "relevance", True),
        ("MODEL_KEY", "gpt-4o-mini", "gpt-3.5-turbo", True),
        ("USE_LLM_PROXY", "0", "1", True),
        ("SHOP_TONE", None, "cold", True),
        ("DATABASE_URL", "postgres://a:one@db/x", "postgres://a:one@db/y", True),
        ("DATABASE_URL", "postgres://a:one@db/x", "postgres://a:two@db/x", False),
        ("OPENAI_API_KEY", "one", "two", False),
        ("STRIPE_KEY", None, "a1b2c3d4e5f6", False),
        ("DECLARED", "one-value", "two-value", False),
        ("GITHUB_RUN_ID", "1", "2", False),
    ],
)
def test_a_credential_or_a_machines_own_variable_is_no_change(
    write, cli, name, before, now, is_change
):
    os.environ.update({name: before} if before else {})
    source = f"import os\ndef answer(input): return str(bool(os.getenv('{name}')))"
    folder = write({"python": "app.py:answer"}, {"app.py": source}, secrets=["DECLARED"])
    assert [cli(verb, folder).code for verb in ("baseline", "run")] == [0, 0]
    os.environ[name] = now
    printed = cli("deploy", folder)
    assert (printed.code != 0, f"the variable {name}" in printed.text) == (is_change, is_change)


@pytest.mark.parametrize(
    "line",
    [
        "dict(os.environ), {**os.environ}, os.environ.copy(), list(os.environ.items())",
        "import getpass; getpass.getuser()",
        "os.environ['MARK'] = os.urandom(8).hex(); os.environ['MARK']",
    ],
    ids=["copied whole", "read by a library", "set by the code"],
)
def test_other_uses_of_the_environment_are_no_change(cleared, line):
    os.environ["LNAME"] = "one"
    ships = cleared(f"def answer(input):\n    {line}\n    return 'ok'")
    os.environ["LNAME"] = "two"
    assert ships()


def test_a_value_that_the_code_loads_from_its_own_env_file_is_seen(write, command, place):
    source = """
        import os, pathlib, dotenv
        dotenv.load_dotenv(pathlib.Path(__file__).parent / "conf" / ".env")
        def answer(input): return os.environ["SHOP_TONE"]
    """
    files = {"app.py": source, "conf/.env": "SHOP_TONE=warm"}
    folder = write({"python": "app.py:answer"} | place, files)
    assert [command(verb, folder).code for verb in ("baseline", "run")] == [0, 0]
    (folder / "conf" / ".env").write_text("SHOP_TONE=cold")
    assert "the variable SHOP_TONE" in command("deploy", folder).text
    (folder / "conf" / ".env").write_text("SHOP_TONE=warm\nOTHER=1")
    assert command("deploy", folder).code == 0


@pytest.mark.parametrize("target", [{}, {"version_files": ["data"]}], ids=["", "listed"])
def test_a_commit_in_wal_mode_is_seen_and_a_checkpoint_is_not(cleared, tmp_path, target):
    (tmp_path / "app" / "data").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / "app/data/shop.db", isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(x); INSERT INTO t VALUES(1)")
        source = (
            "def answer(input):\n"
            "    database = sqlite3.connect(HERE / 'data/shop.db')\n"
            "    rows = database.execute('SELECT x FROM t').fetchall()\n"
            "    return rows, database.close()"
        )
        ships = cleared(source, target=target)
        writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        assert ships()
        ships = cleared(source + "  # edited", target=target)
        writer.execute("UPDATE t SET x = 2")
        assert not ships()


def test_a_database_in_wal_mode_has_the_hash_of_its_file_after_a_checkpoint(tmp_path):
    path = tmp_path / "shop.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(x)")
        for statement in ("INSERT INTO t VALUES(randomblob(90000))", "DELETE FROM t", "VACUUM"):
            database.execute(statement)
            with_log = file_hash(path)
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            assert file_hash(path) == with_log
        database.executescript("PRAGMA cache_size=1; BEGIN; INSERT INTO t VALUES(zeroblob(99999))")
        assert file_hash(path) == with_log


@pytest.mark.parametrize(
    ("listing", "added", "is_change"),
    [
        ("(HERE / 'docs').iterdir()", "docs/b.md", True),
        ("(HERE / 'docs').glob('*')", "docs/b.md", True),
        ("(HERE / 'docs').glob('*.txt')", "docs/b.md", False),
        ("[*(HERE / 'docs').glob('*.txt'), *(HERE / 'docs').glob('*.md')]", "docs/b.md", True),
        ("(path for path in HERE.iterdir() if path.suffix == '.txt')", "report.html", False),
    ],
)
def test_a_new_kind_of_file_in_a_listed_folder(cleared, tmp_path, listing, added, is_change):
    source = f"def answer(input): return [path.read_text() for path in {listing}]"
    ships = cleared(source, {"docs/a.txt": "a", "top.txt": "top"})
    (tmp_path / "app" / added).write_text("new")
    assert ships() != is_change


def test_a_baseline_holds_no_variables_value(write):
    os.environ["SHOP_TONE"] = "a-private-value"
    source = "import os\ndef answer(input): return str(len(os.environ['SHOP_TONE']))"
    folder = write({"python": "app.py:answer"}, {"app.py": source})
    assert "${SHOP_TONE}" in cleargate.record_baseline(folder).fingerprints.files
    stored = (path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert not any(b"a-private-value" in content for content in stored)


def test_a_variable_from_the_codes_own_loader_of_env_counts(write, command):
    source = """
        import os, pathlib
        os.environ.setdefault(*pathlib.Path(__file__).with_name(".env").read_text().split("="))
        def answer(input): return os.environ["WORD"]
    """
    folder = write({"python": "app.py:answer"}, {"app.py": source, ".env": "WORD=yes"})
    assert [command(verb, folder).code for verb in ("baseline", "run")] == [0, 0]
    (folder / ".env").write_text("WORD=no")
    assert "the variable WORD" in command("deploy", folder).text


def test_a_function_that_is_mocked_between_two_runs_is_the_one_called(write, monkeypatch):
    cases = [{"input": "x", "expect": {"$": "yes"}}]
    files = {"mocked.py": "def answer(input): return 'yes'"}
    folder = write({"python": "mocked:answer"}, files, cases, gate={})
    cleargate.record_baseline(folder)
    monkeypatch.setattr("mocked.answer", lambda input: "no")
    assert cleargate.evaluate(folder).verdict == "BLOCKED"
