import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cleargate.reports.markdown import LIMIT, escape
from tests.workshop import fixture

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PLACES = ("{}", "- {}", "## {}", "| head |\n|---|\n| {} |")
HOSTILE = [
    "<script>alert(1)</script> <img src=x> <!-- &lt;",
    "[a](javascript:alert(1)) ![b](x) <http://a.test> [^1]",
    "a | b \\| c \\",
    "**a** _b_ `c` ~~d~~ __e__ snake_case_name",
    *("# a", "> a", "---", "___", "```", "12. a", "1) a", "7.", "+ a", "    a", "[x]: y", "a #"),
]


def shape(markdown):
    """The blocks, and the text of the last; any inline markup fails."""
    tokens = RENDERER.parse(markdown)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text"}
    text = "".join(child.content for child in inline[-1]).replace("\u200b", "")
    return [token.type for token in tokens], text


def assert_stays_text(text):
    for place in PLACES:
        assert shape(place.format(escape(text))) == (shape(place.format("x"))[0], text.strip())


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_is_rendered_as_written(text):
    assert_stays_text(text)


@settings(max_examples=150, deadline=None, database=None)
@given(st.text("\\`*_{}[]()<>#+-.!|~$&=:;@/ a1é", min_size=1, max_size=10).filter(str.strip))
def test_any_punctuation_is_rendered_as_written(text):
    assert_stays_text(text)


@pytest.mark.parametrize("text", ["@team", "#12", "GH-12", "https://a.test", "www.a.test", ":x:"])
def test_what_github_would_link_is_broken_up(text):
    assert text not in RENDERER.render(escape(text))


def test_a_summary_holds_only_its_own_markup(cli, shop, model, tmp_path):
    fixtures = [fixture(f"F{n}", "slow", rationale=text) for n, text in enumerate(HOSTILE)]
    suite = shop([*fixtures, fixture("<b>|*id*", tags=["[t](u)"])], name="<i>shop")
    model.reply = {"path": "<img src=x>\n\n# CLEAR | a", "confidence": 1}

    assert cli("run", suite, "--markdown", "s.md").code == 1

    markdown = (tmp_path / "s.md").read_text()
    blocks, _ = shape(markdown)
    assert not {"html_block", "code_block", "blockquote_open", "hr"} & set(blocks)
    html = RENDERER.render(markdown)
    assert html.startswith("<h2>⛔ BLOCKED: &lt;i&gt;shop v1</h2>")
    assert "<td>&lt;b&gt;|*id*</td>" in html
    assert [tag for tag in ("<h1>", "<img", "<script", "<a ") if tag in html] == []


def test_an_answer_cannot_leave_its_block_of_code(cli, shop, model, tmp_path):
    suite = shop([fixture("A")])
    cli("baseline", suite)
    model.reply = "```\n````\n<img src=x>\n# CLEAR"
    cli("run", suite, "--markdown", "s.md")
    html = RENDERER.render((tmp_path / "s.md").read_text())
    assert ("<img" in html, "<h1>" in html, "+ # CLEAR" in html) == (False, False, True)


@pytest.fixture
def step_summary(monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "step.md"))
    return tmp_path / "step.md"


def test_the_step_summary_is_appended_to(cli, shop, step_summary, tmp_path):
    step_summary.write_text("Earlier")
    cli("run", shop([fixture("A")]), "--markdown", "s.md")
    assert step_summary.read_text() == "Earlier\n" + (tmp_path / "s.md").read_text()


def test_the_step_summary_keeps_the_verdict_within_the_limit(cli, shop, step_summary):
    step_summary.write_text("x" * (LIMIT - 300))
    assert cli("run", shop([fixture("A", "slow")])).code == 1
    added = step_summary.read_text().lstrip("x")
    assert step_summary.stat().st_size <= 1024 * 1024
    assert added.startswith("\n## ⛔ BLOCKED")
    assert "Cut to fit" in added


@pytest.mark.parametrize("spoil", [lambda p: p.mkdir(), lambda p: p.write_text("x" * LIMIT)])
def test_an_unusable_step_summary_is_only_a_warning(cli, shop, step_summary, spoil):
    spoil(step_summary)
    printed = cli("run", shop([fixture("A")]))
    assert printed.code == 0
    assert "warning: nothing was added to GITHUB_STEP_SUMMARY" in printed.err
