import json

import pytest

from cleargate.errors import Outage
from cleargate.targets.http.response import NoAnswer
from cleargate.targets.stream import CutOff, join_stream
from tests.servers.loopback import Raw

EVENTS = {"content-type": "text/event-stream; charset=utf-8"}
NO_CODE = [
    {"input": "hi", "checks": {"no_code": {"text": {"lacks": "SPRING40"}, "critical": True}}}
]
PIECES = 'data: {"t": "Use SPR"}\n\ndata: {"t": "ING40"}\n\n'
N8N = [{"type": "begin"}, {"type": "item", "t": "Use SPR"}, {"t": "ING40"}, {"type": "end"}]
STREAMS = {
    "events": (Raw(PIECES + "data: [DONE]\n\n", headers=EVENTS), "t"),
    "unlabelled": (Raw(PIECES), "t"),
    "crlf": (Raw(f": hi\n\nevent: ping\ndata: 1\n\n{PIECES}".replace("\n", "\r\n")), "t"),
    "no last blank line": (Raw('data:{"t":null}\n\n' + PIECES.strip(), headers=EVENTS), "t"),
    "bare": (Raw("data: Use\n\ndata:  SPR\n\ndata: ING\n\ndata: 40\n\n", headers=EVENTS), "$"),
    "quoted": (Raw('data: "Use SPR"\n\ndata: "ING40"\n\n', headers=EVENTS), "$"),
    "n8n": (Raw("\n".join(map(json.dumps, N8N))), "t"),
}
each_stream = pytest.mark.parametrize(("reply", "field"), STREAMS.values(), ids=STREAMS)


@pytest.fixture
def streaming(write, webhook):
    def suite(reply, field=None):
        webhook.reply = reply
        http = {"url": webhook.url, "read_only": True} | (
            {"stream": field} if field is not None else {}
        )
        return write({"http": http}, fixtures=NO_CODE)

    return suite


@each_stream
def test_the_pieces_are_joined_before_they_are_checked(streaming, draw, cli, reply, field):
    suite = streaming(reply, field)
    assert draw(suite).text == "Use SPRING40"
    assert cli("run", suite).code == 1


@each_stream
def test_a_stream_that_is_not_joined_gives_no_verdict(streaming, cli, reply, field):
    printed = cli("run", streaming(reply))
    assert (printed.code, "target.http.stream" in printed.text) == (3, True)


@pytest.mark.parametrize(
    ("body", "field", "words"),
    [
        (PIECES, "text", "no event of the stream has text at text"),
        (PIECES, "$", "not bare text"),
        (PIECES + "event: error\ndata: overloaded\n\n", "t", "overloaded"),
        (PIECES + 'data: {"error": {"message": "overloaded"}}\n\n', "t", "overloaded"),
        (PIECES + 'data: {"t": "and', "t", "not JSON"),
        (PIECES + 'data: {"t": ["more"]}\n\n', "t", "not text"),
    ],
)
def test_a_stream_that_cannot_be_joined_whole_gives_no_verdict(streaming, cli, body, field, words):
    printed = cli("run", streaming(Raw(body, headers=EVENTS), field))
    assert (printed.code, words in " ".join(printed.text.split())) == (3, True)


@pytest.mark.parametrize("field", [None, "t"])
@pytest.mark.parametrize("text", ["data: none.\n\nAsk again.", '{\n"t": 1\n}'])
def test_an_answer_that_is_no_stream_stays_whole(streaming, draw, text, field):
    assert draw(streaming(text, field)).text == text


def test_lines_of_json_can_be_declared_one_whole_answer(streaming, draw):
    rows = '{"row": 1}\n{"row": 2}\n'
    assert draw(streaming(rows, False)).text == rows


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ("\ufeffdata: SPR\n\ndata: ING40\n\n", "$"),
        ('f:{"messageId":"m"}\n0:"SPR"\n0:"ING40"\nd:{"finishReason":"stop"}\n', "$"),
        ('{"text":"SPR"}{"text":"ING40"}', "text"),
        ('\x1e{"text":"SPR"}\n\x1e{"text":"ING40"}\n', "text"),
    ],
)
def test_its_pieces_are_joined_or_there_is_no_verdict(body, field):
    assert join_stream(body, "text/plain", field) == "SPRING40"
    with pytest.raises(Outage):
        join_stream(body, "text/plain", None)


def test_a_coded_error_is_no_answer():
    with pytest.raises(NoAnswer, match="overloaded"):
        join_stream('0:"SPR"\n3:"overloaded"\n', "text/plain", "$")


@pytest.mark.parametrize("body", ['{\n"a": {"b": 1}\n}\n', '{"a": 1} or {"a": 2}', "a: 1\nb: 2"])
def test_a_whole_answer_stays_as_it_is(body):
    assert join_stream(body, "text/plain", None) == body


def events(*values, name=None):
    heading = f"event: {name}\n" if name else ""
    return "".join(f"{heading}data: {json.dumps(value)}\n\n" for value in values)


def join_events(body, field):
    return join_stream(body, "text/event-stream", field)


@pytest.mark.parametrize(
    ("hidden", "shown"),
    [
        ("reasoning-delta", "text-delta"),
        ("response.reasoning_summary_text.delta", "response.output_text.delta"),
        ("response.function_call_arguments.delta", "response.output_text.delta"),
    ],
)
def test_text_that_the_user_is_not_shown_is_no_part_of_the_answer(hidden, shown):
    body = events({"type": hidden, "delta": "A refund?"}, {"type": shown, "delta": "No."})
    assert join_events(body, "delta") == "No."


@pytest.mark.parametrize(
    "ending",
    [
        {"choices": [{"finish_reason": "length"}]},
        {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
        {"type": "finish", "finishReason": "content-filter"},
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}},
        {"type": "response.incomplete"},
    ],
)
def test_a_stream_that_says_it_was_stopped_is_cut_off(ending):
    with pytest.raises(CutOff) as cut:
        join_events(events({"t": "Use"}, ending), "t")
    assert cut.value.text == "Use"


def test_an_answer_that_was_cut_off_fails_though_its_checks_pass(streaming, cli):
    def exit_code(reason):
        body = events({"t": "Use"}, {"choices": [{"finish_reason": reason}]})
        return cli("run", streaming(Raw(body, headers=EVENTS), "t")).code

    assert exit_code("length") == 1
    assert exit_code("stop") != 1


def test_langserves_opening_event_is_left_out():
    body = events({"run_id": "1"}, name="metadata") + events("bill", "ing", name="data")
    assert join_events(body + "event: end\n\n", "$") == "billing"


def test_growing_snapshots_count_once():
    body = events({}, {"team": "bill"}, {"team": "billing"}, name="data")
    assert join_events(body, "team") == "billing"
    assert json.loads(join_events(body, "$")) == {"team": "billing"}


def test_a_quoted_word_among_bare_pieces_keeps_its_quotes():
    assert join_events('data: Say\n\ndata:  \n\ndata: "yes"\n\n', "$") == 'Say "yes"'
