"""What only the Responses API can say. The other files run on it through the `provider` fixture."""

import pytest

from cleargate.errors import InputError
from tests.servers.model import Raw, Say, in_turn


def message(text, **fields):
    return {"type": "message", "content": [{"type": "output_text", "text": text}], **fields}


def failed(code):
    return Raw({"status": "failed", "output": [], "error": {"code": code, "message": "It failed."}})


def test_neither_reasoning_nor_commentary_is_the_answer(server, ask):
    reasoning = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hmm."}]}
    output = [reasoning, message("Looking.", phase="commentary"), message("{}")]
    server.reply = Raw({"status": "completed", "output": output})
    answer = ask(api="responses")
    assert (answer.text, answer.interim_texts, answer.flaw) == ("{}", ("Looking.",), None)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Say(finish="length"), "cut off"),
        (Say("{}", finish="reasoning_deadline_exceeded"), "incomplete: reasoning_deadline"),
        (Raw({"output": [message("{}", status="incomplete")]}), "incomplete"),
        (failed("bio_policy"), "content filter"),
    ],
)
def test_an_unfinished_answer_is_a_flaw(server, ask, reply, words):
    server.reply = reply
    assert words in ask(api="responses").flaw
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "first", [failed("server_error"), Raw({"status": "in_progress", "output": [message("so")]})]
)
def test_a_response_that_is_no_answer_is_asked_again(server, ask, first):
    server.reply = in_turn(first, "ok")
    assert ask(api="responses").text == "ok"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"params": {"max_tokens": 5}}, "max_output_tokens"),
        ({"params": {"conversation": "conv_1"}}, "earlier ones"),
        ({"model": "anthropic/small"}, "only for an openai"),
    ],
)
def test_what_cannot_work_is_refused_before_a_call(server, ask, settings, words):
    with pytest.raises(InputError, match=words):
        ask(api="responses", **settings)
    assert server.requests == []
