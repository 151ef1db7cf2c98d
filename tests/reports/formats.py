"""A report as the plain text that a reader of each format sees."""

import html
import re
from contextlib import redirect_stdout
from io import StringIO

from markdown_it import MarkdownIt

from cleargate.ledger import Ledger
from cleargate.release.production import production
from cleargate.reports.html.site import report_html
from cleargate.reports.markdown import report_markdown
from cleargate.reports.slack import Message
from cleargate.reports.terminal import print_report
from cleargate.reports.views.drift import drift_report
from tests.servers.slack import texts


def text_of(page):
    """The words of a page's main part, or of a piece of markup."""
    main = page.partition("<main")[2].partition(">")[2].partition("</main>")[0] or page
    spaced = re.sub(
        r"<[^>]*>",
        " ",
        re.sub(r"</?mark>|<span class=.qualifier.>|</span>(?=<span class=.qualifier)", "", main),
    )
    return " ".join(html.unescape(spaced).split())


def text_of_markdown(markdown):
    return text_of(MarkdownIt("commonmark").enable("table").render(markdown)).replace("\u200b", "")


def text_of_post(post):
    return " ".join(html.unescape(" ".join(texts(post))).replace("```", " ").split())


def in_every_format(report):
    with redirect_stdout(StringIO()) as printed:
        print_report(report)
    return {
        "terminal": " ".join(printed.getvalue().split()),
        "markdown": text_of_markdown(report_markdown(report)),
        "html": text_of(report_html(report).decode()),
        "slack": text_of_post({"text": "", "blocks": Message.of(report).blocks()}),
    }


def week_report(week, suite):
    return drift_report(week, suite, production(Ledger(suite.store)))
