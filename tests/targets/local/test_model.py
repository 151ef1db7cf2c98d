import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from cleargate.errors import InputError, MissingExtra
from cleargate.targets.local import LocalModel
from cleargate.targets.local.model import reusable_tokens, thread_count

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        # More threads only wait for each other when tests run side by side.
        patch.setenv("CLEARGATE_LOCAL_THREADS", "1")
        model = LocalModel(NAME, Path())
        model.load()
        yield model
        model.close()


def request(text, **params):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
    return {"messages": messages, "temperature": 0, "max_tokens": 4} | params


def content(answer):
    return answer["choices"][0]["message"]["content"]


@pytest.mark.model
def test_the_converted_model_knows_a_plain_fact(model):
    answer = model.complete(request("What is the capital of France?", max_tokens=10))
    assert "Paris" in content(answer)
    assert answer["model"] == NAME


@pytest.mark.model
def test_a_json_schema_shapes_the_answer(model):
    schema = {
        "type": "object",
        "properties": {"z": {"enum": ["kumquat"]}},
        "required": ["z"],
        "additionalProperties": False,
    }
    form = {"type": "json_schema", "json_schema": {"name": "a", "strict": True, "schema": schema}}
    answer = model.complete(request("Hi", response_format=form, max_tokens=30))
    assert json.loads(content(answer)) == {"z": "kumquat"}


@pytest.mark.model
def test_earlier_requests_change_no_bit_of_an_answer(model):
    shared = "The clerk sorts the morning post by street. " * 7

    def ask(text):
        return model.complete(request(text, logprobs=True, top_logprobs=2))

    ask("Unrelated.")
    afresh = ask(shared + "Name a fruit.")
    repeated = ask(shared + "Name a fruit.")
    ask(shared + "Name a large city, and then a river.")
    after_another = ask(shared + "Name a fruit.")

    answers = (afresh, repeated, after_another)
    assert [answer["timings"]["cache_n"] for answer in answers] == [0, 64, 64]
    assert afresh["choices"] == repeated["choices"] == after_another["choices"]


@pytest.mark.model
def test_draws_differ_unless_a_seed_is_given(model):
    body = request("Invent a word.", temperature=5, min_p=0, ignore_eos=True)
    assert len({content(model.complete(body)) for _ in range(3)}) > 1
    assert len({content(model.complete(body | {"seed": 0})) for _ in range(3)}) == 1


@pytest.mark.model
def test_concurrent_callers_get_their_own_answers(model):
    bodies = [request(text) for text in ("Name a fruit.", "Count to three.", "Say hello.")]
    in_turn = [content(model.complete(body)) for body in bodies]
    with ThreadPoolExecutor(3) as pool:
        assert [content(response) for response in pool.map(model.complete, bodies)] == in_turn
    assert len(set(in_turn)) == 3


@pytest.mark.model
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"messages": 3}, "messages"),
        (request("word " * 9000), "context size"),
        (request("Hi", stream=True), "stream"),
    ],
)
def test_a_bad_request_is_an_error_body_and_prints_nothing(model, body, words, capfd):
    error = model.complete(body)["error"]
    assert error["code"] == 400
    assert words in error["message"]
    assert content(model.complete(request("Hi")))
    assert capfd.readouterr() == ("", "")


@pytest.mark.model
def test_the_port_is_closed_to_other_programs_and_web_pages(model):
    address = model._server.address
    assert address.startswith("127.0.0.1:")
    origin = {"Origin": "https://example.com"}
    with httpx.Client(base_url=f"http://{address}", headers=origin, trust_env=False) as client:
        assert client.post("/v1/chat/completions", json=request("Hi")).status_code == 401
        assert client.get("/").status_code in (401, 404)
        for response in (client.options("/v1/chat/completions"), client.get("/health")):
            assert not response.headers.get("access-control-allow-origin")


@pytest.mark.model
def test_closing_cancels_running_and_waiting_requests(model, monkeypatch, capfd):
    endless = request("Hi", max_tokens=8000, ignore_eos=True)
    asked, post, address = threading.Event(), model._server.post, model._server.address

    def watched(route, body):
        if route == "/v1/chat/completions":
            threading.Timer(0.3, asked.set).start()
        return post(route, body)

    monkeypatch.setattr(model._server, "post", watched)
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(model.complete, endless) for _ in range(2)]
        assert asked.wait(60)
        model.close()
        assert [call.result()["error"]["code"] for call in calls] == [503, 503]
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"http://{address}/health", trust_env=False)
    model.load()
    assert content(model.complete(request("Hi")))
    assert capfd.readouterr() == ("", "")


@pytest.mark.model
def test_a_model_that_is_closed_as_soon_as_it_is_loaded_stops(model):
    # A stop that is lost holds the GIL for ever, so it is tried in another process.
    # On one core, the thread that closes the model mostly runs before the server's own.
    code = f"""
import os
from pathlib import Path
from cleargate.targets.local import LocalModel
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
model = LocalModel({NAME!r}, Path())
for _ in range(8):
    model.load()
    model.close()
    print("closed")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (done.stdout.split(), done.stderr) == (["closed"] * 8, "")


def test_a_damaged_gguf_file_is_explained_without_log_noise(tmp_path, capfd):
    (tmp_path / "bad.gguf").write_bytes(b"GGUF\x03\x00\x00\x00 cut off")
    with pytest.raises(InputError, match="cannot load this model"):
        LocalModel("bad.gguf", tmp_path).load()
    assert capfd.readouterr() == ("", "")


def test_a_missing_extra_gives_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    model = LocalModel(NAME, tmp_path)
    with pytest.raises(MissingExtra, match=r"cleargate\[local\]"):
        model.load()


@pytest.mark.parametrize(
    ("shared", "length", "kept"),
    [(0, 200, 0), (63, 200, 0), (64, 200, 64), (191, 200, 128), (128, 128, 64), (129, 129, 128)],
)
def test_only_whole_shared_chunks_are_reused(shared, length, kept):
    prompt = list(range(length))
    assert reusable_tokens([*prompt[:shared], -1, -1], prompt) == kept


@pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "513"])
def test_a_bad_thread_count_is_refused(monkeypatch, text):
    monkeypatch.setenv("CLEARGATE_LOCAL_THREADS", text)
    with pytest.raises(InputError, match="CLEARGATE_LOCAL_THREADS"):
        thread_count()


def test_the_thread_count_can_be_set(monkeypatch):
    monkeypatch.setenv("CLEARGATE_LOCAL_THREADS", "7")
    assert thread_count() == 7


@pytest.mark.skipif(sys.platform != "linux", reason="only the Linux build uses GNU OpenMP")
@pytest.mark.parametrize(
    ("chosen", "spins"),
    [({}, 3000), ({"GOMP_SPINCOUNT": "77"}, 77), ({"OMP_WAIT_POLICY": "passive"}, 0)],
)
def test_waiting_threads_soon_sleep_unless_the_user_says_otherwise(chosen, spins):
    code = (
        "import os; from cleargate.targets.local.model import llama_library; llama_library(); "
        "print(os.environ.get('GOMP_SPINCOUNT'))"
    )
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    env = inherited | chosen | {"OMP_DISPLAY_ENV": "verbose"}  # OpenMP then prints its settings
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr
    assert done.stdout.strip() == str(chosen.get("GOMP_SPINCOUNT"))
