"""The manual's links lead somewhere, and its examples run."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from cleargate.files.document import parse_yaml
from cleargate.suite.fixture_builder import FixtureSpec
from cleargate.suite.spec import SuiteSpec
from tests.commands import commands, flags
from tests.workshop import ROOT

PATTERNS = ("*.md", "docs/*.md", "deployments/*.md", "fixtures/*.md", "fixtures/*/README.md")
PAGES = sorted(str(path.relative_to(ROOT)) for pattern in PATTERNS for path in ROOT.glob(pattern))
COMMANDS = commands()
each_page = pytest.mark.parametrize("page", PAGES)


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def blocks(page, *languages):
    return [
        token.content for token in tokens(page) if token.type == "fence" and token.info in languages
    ]


def anchors(page):
    found = tokens(page)
    titles = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def calls(text):
    """The arguments of each cleargate command in a shell's text."""
    for line in re.split(r"\n|&&|\|\|", text.replace("\\\n", " ")):
        if found := re.match(r"\s*(?:\$ )?(?:\w+=\S+ )*cleargate (.*)", line):
            yield shlex.split(found[1], comments=True)


def parse(arguments):
    """Raises what the command line would, short of running the command."""
    name, rest = arguments[0], arguments[1:]
    if name == "review":
        verb = f"review {rest[0]}"
        name, rest = (verb, rest[1:]) if verb in COMMANDS else ("review list", rest)
    COMMANDS[name].make_context(name, rest)


@each_page
def test_links_lead_to_a_file_and_its_heading(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = [token.attrs.get("href") or token.attrs.get("src") for token in inline if token.attrs]
    broken = []
    for link in (link for link in links if "://" not in link):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES if page.startswith("d") and f"({page})" not in readme] == []


def test_every_command_in_the_manual_is_one_that_exists():
    shown = [
        call for page in PAGES for text in blocks(page, "sh", "console") for call in calls(text)
    ]
    assert len(shown) > 40
    for arguments in shown:
        parse(arguments)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_of_it(name, cli):
    printed = " ".join(cli(*name.split(), "--help").out.split())
    assert "Example: cleargate" in printed
    text = COMMANDS[name].epilog or COMMANDS[name].help
    for arguments in calls(text.partition("Example:")[2]):
        parse(arguments)
        assert name.split()[:1] in ([], arguments[:1])


def test_the_reference_has_every_command_and_flag():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs/reference.md").read_text()))
    named = {
        word for name, command in COMMANDS.items() for word in (*name.split(), *flags(command))
    }
    assert named - words == {"--version"}


def test_each_message_in_troubleshooting_is_one_that_the_code_gives():
    sources = [
        path for folder in ("src", "flows", "tasks") for path in (ROOT / folder).rglob("*.py")
    ]
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text()))]
    said = " ".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    quoted = [quote for row in rows for quote in re.findall("`(.*?)`", row)]
    assert len(quoted) > 30
    assert [quote for quote in quoted if re.sub(r" \d+$", " ", quote) not in said] == []


def test_every_piece_of_yaml_is_part_of_a_valid_suite():
    pieces = [(page, text) for page in PAGES for text in blocks(page, "yaml")]
    assert len(pieces) > 20
    for page, text in pieces:
        document = parse_yaml(text, Path(page))
        value = document.value
        if isinstance(value, dict):
            value = {"target": value} if "model" in value else value
            target = value.get("target", {})
            called = {"model", "python", "http", "chain"} & set(target)
            whole = {"name": "any", **value, "target": target | ({} if called else {"python": "a"})}
            SuiteSpec.read(whole, document)
            value = value.get("fixtures", [])
        workflow = page == "docs/ci.md"
        for fixture in value if isinstance(value, list) and not workflow else ():
            FixtureSpec.read(fixture, document)


def test_the_readmes_way_to_a_first_deploy(cli, model):
    def reply(request):
        text = request.text.splitlines()[-1].lower()
        team = "billing" if re.search("charge|invoice|refund", text) else "technical"
        return {"team": team, "confidence": 0.9}

    model.reply = reply
    text = blocks("README.md", "sh")[1].replace("NAME ", f"test --base-url {model.url} ", 1)
    for line in text.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "cp":
            shutil.copy(*arguments)
        else:
            printed = cli(*arguments)
            assert (program, printed.code) == ("cleargate", 0), printed.text
    assert printed.out.startswith("RELEASED  my-suite v2")


def test_the_suite_that_the_manual_builds(cli, model, tmp_path):
    page = "docs/suites.md"
    for text in blocks(page, "yaml", "jinja"):
        path = tmp_path / text.split()[1]
        path.parent.mkdir(exist_ok=True)
        path.write_text(text.replace("  prompt: v1", f"  prompt: v1\n  base_url: {model.url}"))
    model.reply = {"team": "billing", "confidence": 0.9}
    for arguments in calls(*blocks(page, "sh")):
        printed = cli(*arguments)
        assert printed.code == 0, printed.text
    assert "3 passed of 3" in printed.out
    (tmp_path / "flat.csv").write_text(*blocks(page, "csv"))
    with (tmp_path / "suite.yaml").open("a") as suite:
        suite.write("fixtures: flat.csv\n")
    assert "2 passed of 2" in cli("run", ".").out
