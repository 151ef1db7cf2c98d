"""A real model: behind llama.cpp's own HTTP server as openai/…, and in-process as local/…."""

import asyncio
import json
from pathlib import Path

import pytest

from cleargate.errors import Outage
from cleargate.targets.local import gguf_path
from cleargate.targets.local.model import LlamaServer
from cleargate.targets.models.protocol import Chat, Tool

pytestmark = pytest.mark.model

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "Is the sky blue?"}]
SCHEMA = {
    "type": "object",
    "properties": {"answer": {"enum": ["yes", "no"]}},
    "required": ["answer"],
    "additionalProperties": False,
}
LOCAL = {"model": f"local/{NAME}", "base_url": None}


@pytest.fixture(scope="module")
def llama_server():
    server = LlamaServer(gguf_path(NAME, Path()), "smol")
    yield server
    server.stop()


@pytest.fixture
def llama(llama_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", llama_server._key)
    return {"model": "openai/smol", "base_url": f"http://{llama_server.address}/v1"}


def test_llama_cpp_answers_to_the_schema(ask, llama, transport):
    answer = ask(Chat(QUESTION, SCHEMA), params={"temperature": 0, "max_tokens": 30}, **llama)
    assert json.loads(answer.text) in ({"answer": "yes"}, {"answer": "no"})
    assert (answer.flaw, answer.model) == (None, "smol")
    assert answer.input_tokens > answer.output_tokens > 0


def test_llama_cpps_cut_off_is_a_flaw(ask, llama):
    answer = ask(Chat(QUESTION, SCHEMA), params={"temperature": 0, "max_tokens": 2}, **llama)
    assert "cut off" in answer.flaw


def test_a_prompt_too_long_for_llama_cpp_is_that_draws_error(ask, llama):
    assert "context size" in ask("word " * 9000, params={"max_tokens": 1}, **llama).error


def test_llama_cpps_refusal_of_a_key_is_an_outage(ask, llama):
    with pytest.raises(Outage, match="refused the key"):
        ask(headers={"authorization": "Bearer wrong"}, **llama)


def test_a_local_model_answers_for_nothing_after_a_call_that_timed_out(using):
    async def work(model):
        hasty, patient = Chat(QUESTION, timeout=0.001), Chat(QUESTION, SCHEMA)
        return await asyncio.gather(model.ask(hasty, 0), model.ask(patient, 0))

    hasty, patient = using(work, params={"temperature": 0, "max_tokens": 30}, **LOCAL)
    assert hasty.answer.error.startswith("timed out")
    assert json.loads(patient.answer.text)["answer"] in ("yes", "no")
    assert patient.answer.cost == 0


def test_a_local_model_gets_the_tools_that_its_template_would_drop(using):
    async def work(model):
        tools = [Tool("sky", "The colour of the sky today.", {"type": "object"})]
        return [
            (await model.ask(Chat(QUESTION, tools=offered), 0)).answer for offered in ((), tools)
        ]

    bare, offered = using(work, params={"max_tokens": 1}, **LOCAL)
    assert offered.input_tokens > bare.input_tokens + 50


def test_a_local_models_answer_has_its_prefill_once(ask):
    chat = Chat([*QUESTION, {"role": "assistant", "content": "Well, my friend,"}])
    text = ask(chat, params={"temperature": 0, "max_tokens": 4}, **LOCAL).text
    assert (text.startswith("Well, my friend, "), text.count("my friend")) == (True, 1), text
