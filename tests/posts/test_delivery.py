import logging
import re
import subprocess
import sys

import pytest

from cleargate.credentials import NAMES, Environment
from cleargate.model.note import Step
from cleargate.posts import senders
from cleargate.posts.delivery import post
from cleargate.reports.slack import File, Message
from tests.servers.loopback import Raw, Reset, Stall
from tests.servers.slack import SlackServer, texts

BLOCKED = Message(
    "BLOCKED: advisory v1.1",
    lead=["2 regressions"],
    figures="Passed: 8 of 10",
    details=["F004 · REGRESSION: expedited_review → standard_review"],
    file=File("report.html", "<p>é</p>".encode()),
)


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(senders, "sleep", slept.append)
    return slept


@pytest.fixture
def send(monkeypatch, tmp_path, waits):
    monkeypatch.chdir(tmp_path)
    for name in (*NAMES, "SLACK_API_URL"):
        monkeypatch.delenv(name, raising=False)

    def send(settings, message=BLOCKED):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        return post(message, Environment(tmp_path))

    return send


@pytest.fixture
def slack():
    with SlackServer() as server:
        yield server


@pytest.fixture(params=["webhook", "bot"])
def either(request, slack):
    hook = {"SLACK_WEBHOOK_URL": slack.webhook_url}
    return hook if request.param == "webhook" else slack.bot_settings


def test_without_a_setting_it_says_so_and_leaves_the_sdk_unloaded(tmp_path):
    code = (
        "import sys, pathlib, cleargate.posts.delivery as s, cleargate.credentials as c;"
        "from cleargate.reports.slack import Message;"
        "print(s.post(Message('x'), c.Environment(pathlib.Path())), 'slack_sdk' in sys.modules)"
    )
    out = subprocess.check_output([sys.executable, "-c", code], env={}, cwd=tmp_path, text=True)
    assert out.startswith("Delivery(posted=False, line='Slack is not set up")
    assert out.endswith("False\n")


def test_half_of_the_bot_settings_names_the_other_half(send):
    delivery = send({"SLACK_BOT_TOKEN": "xoxb-0000-0000"})
    assert not delivery.posted
    assert "SLACK_CHANNEL is not set" in delivery.line


def test_a_webhook_gets_one_message_without_the_details(send, slack):
    delivery = send({"SLACK_WEBHOOK_URL": slack.webhook_url})
    assert (delivery.posted, delivery.line) == (True, "Posted to Slack.")
    assert [texts(post) for post in slack.posts] == [
        [
            "BLOCKED: advisory v1.1\n2 regressions",
            "BLOCKED: advisory v1.1",
            "2 regressions",
            "Passed: 8 of 10",
        ]
    ]


def test_a_bot_puts_the_verdict_in_the_channel_and_the_rest_in_its_thread(send, slack):
    delivery = send(slack.bot_settings | {"SLACK_WEBHOOK_URL": slack.webhook_url})
    assert delivery.line == "Posted to Slack."
    verdict, details = slack.posts
    assert "thread_ts" not in verdict
    assert "F004" not in str(verdict)
    assert "F004" in str(details)
    (file,) = slack.files
    assert details["thread_ts"] == file.thread_ts == verdict["ts"]
    assert (file.name, file.content) == ("report.html", BLOCKED.file.content)


def test_a_bot_with_nothing_more_to_say_starts_no_thread(send, slack):
    assert send(slack.bot_settings, Message("CLEAR")).posted
    assert len(slack.posts) == 1


def test_300_failures_arrive_with_true_totals_and_ping_nobody(send, slack, either):
    lines = [f"F{n:03} " + ("& <!channel> " * 385 if n == 0 else "wrong") for n in range(300)]
    message = Message("BLOCKED <!here>", ["300 regressions <@U123>", *lines])
    assert send(either, message).line == "Posted to Slack."
    assert slack.text.startswith("BLOCKED &lt;!here&gt;\n300 regressions")
    lead = texts(slack.posts[0])[-1]
    shown = re.findall(r"F\d{3}", lead)
    assert shown[0] == "F000"
    assert lead.endswith(f"… and {300 - len(shown)} more")
    assert slack.pings == slack.refused == []


@pytest.mark.parametrize("letter", ["&", "😀", "x", " ", "\ud800", "<!channel>\n"], ids=ascii)
@pytest.mark.parametrize("size", [0, 30, 151, 5000])
def test_any_amount_of_any_text_keeps_within_the_limits(send, slack, either, letter, size):
    text = letter * size
    many = [text] * 60
    message = Message(text, many, text, [Step(text or "x", text)] * 15, text, details=many)
    assert send(either, message).line == "Posted to Slack."
    assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", slack.text)


def test_lines_that_do_not_fit_are_counted():
    text = Message("x", [f"reason {n} " + "." * 90 for n in range(100)]).blocks()[1]["text"]["text"]
    assert text.endswith(f"… and {100 - text.count('reason')} more")


@pytest.mark.parametrize("text", ["2*3*4", "_a_", "~a~", "```a", ":smile:", "http://a.test", "> a"])
def test_text_that_looks_like_markup_is_sent_as_plain_text(text):
    blocks = Message("x", [text], text, [Step(text, "cleargate run")], text).blocks()
    assert {block["text"]["type"] for block in blocks} == {"plain_text"}


def test_throttling_and_server_faults_are_retried_with_capped_waits(send, slack, either, waits):
    throttled = Raw({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": 3600})
    slack.faults = [throttled, Raw("<html>Bad gateway</html>", 502)]
    assert send(either).line == "Posted to Slack."
    assert waits == [10, 1]


def test_a_refused_post_is_followed_by_a_short_plain_one(send, slack, either):
    api = Raw({"ok": False, "error": "invalid_blocks"})
    slack.faults = [api if "SLACK_BOT_TOKEN" in either else Raw("invalid_blocks", 400)]
    delivery = send(either)
    assert delivery.posted
    assert re.fullmatch("Warning: .*short.*invalid_blocks.", delivery.line)
    assert [texts(post) for post in slack.posts] == [["BLOCKED: advisory v1.1\n2 regressions"]]


@pytest.mark.parametrize("fault", ["echo", "reset", "stall", "down"])
def test_a_failure_is_a_warning_without_secrets(send, slack, either, fault, caplog, monkeypatch):
    monkeypatch.setattr(senders, "TIMEOUT", 0.1 if fault == "stall" else 10)
    caplog.set_level(logging.DEBUG)
    echo = Raw("loopbackhooksecret" if "SLACK_WEBHOOK_URL" in either else slack.token, 500)
    slack.faults = [{"echo": echo, "reset": Reset(), "stall": Stall()}.get(fault)] * 9
    if fault == "down":
        slack.stop()
    delivery = send(either)
    assert not delivery.posted
    assert delivery.line.startswith("Warning: nothing was posted to Slack: ")
    assert not re.search("hooksecret|xoxb", delivery.line + caplog.text)


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("SLACK_BOT_TOKEN", "xoxb-wrong-token", "invalid_auth. Check SLACK_BOT_TOKEN."),
        ("SLACK_BOT_TOKEN", "xoxb-two\nlines", "line break"),
        ("SLACK_CHANNEL", "#nowhere", "channel_not_found. Check the channel"),
        ("SLACK_API_URL", "no address", "SLACK_API_URL is not an address"),
    ],
)
def test_a_wrong_setting_gets_its_fix(send, slack, setting, value, words):
    delivery = send(slack.bot_settings | {setting: value})
    assert not delivery.posted
    assert words in delivery.line


def test_a_file_that_is_refused_leaves_the_verdict_posted(send, slack):
    slack.faults = [None, None, Raw({"ok": False, "error": "missing_scope"})]
    delivery = send(slack.bot_settings)
    assert delivery.posted
    assert re.fullmatch("Warning: .* without the file: missing_scope.*files:write.", delivery.line)


def test_a_secret_in_a_message_is_not_posted(send, slack):
    send(slack.bot_settings, Message("BLOCKED", [f"the server said {slack.token}"]))
    assert "the server said [secret]" in slack.text


@pytest.mark.parametrize(
    "blocks",
    [
        [{"type": "header", "text": {"type": "plain_text", "text": "x" * 151}}],
        [{"type": "section", "text": {"type": "mrkdwn", "text": "x" * 3001}}],
        [{"type": "section", "text": {"type": "mrkdwn", "text": "x" * 3000}}] * 5,
        [{"type": "section", "fields": [{"type": "mrkdwn", "text": "x"}] * 11}],
        [{"type": "divider"}] * 51,
    ],
)
def test_the_stand_in_refuses_what_slack_would(slack, blocks):
    with pytest.raises(senders.Undelivered, match="blocks"):
        senders.Webhook(slack.webhook_url).send("x", blocks)
