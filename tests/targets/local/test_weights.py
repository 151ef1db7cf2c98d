"""Finding, downloading and converting weights, on a toy model and a loopback Hugging Face."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import numpy as np
import pytest
from huggingface_hub import constants

from cleargate.errors import InputError, Outage
from cleargate.targets.local import gguf_path
from cleargate.targets.local.hub import choose_files

CONFIG = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 8,
    "num_hidden_layers": 1,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "vocab_size": 3,
    "tie_word_embeddings": True,
}
TOKENIZER = {
    "pre_tokenizer": {"type": "ByteLevel", "use_regex": True},
    "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
}


def toy_model(**config):
    """Every number in row `i` of a matrix is `i`."""
    rows = np.repeat(np.arange(32, dtype="<f4"), 32).reshape(32, 32)
    parts = [f"self_attn.{x}_proj" for x in "qkvo"]
    parts += [f"mlp.{x}_proj" for x in ("up", "down", "gate")]
    tensors = {f"layers.0.{part}": rows for part in parts} | {"embed_tokens": rows[:3]}
    for norm in ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"):
        tensors[norm] = rows[1]
    header, data = {}, b""
    for name, values in tensors.items():
        span = [len(data), len(data) + values.nbytes]
        entry = {"dtype": "F32", "shape": values.shape, "data_offsets": span}
        header[f"model.{name}.weight"] = entry
        data += values.tobytes()
    head = json.dumps(header).encode()
    return {
        "config.json": json.dumps(CONFIG | config).encode(),
        "tokenizer.json": json.dumps(TOKENIZER).encode(),
        "tokenizer_config.json": b'{"chat_template": "{{ messages }}"}',
        "model.safetensors": len(head).to_bytes(8, "little") + head + data,
    }


def save(files, folder):
    folder.mkdir(exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "cleargate" / "models"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        files, status = self.server.files, self.server.status
        if status != 200:
            data = b'{"error": "No."}'
        elif self.path == "/api/models/firm/toy":
            data = b'{"id": "firm/toy"}'
        elif "/tree/" in self.path:
            tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": "0"} for n in files]
            data = json.dumps(tree).encode()
        else:
            data = files.get(self.path.rpartition("/")[2], b"")
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.status, server.requests = {}, 200, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield server
        server.shutdown()


def test_conversion_interleaves_query_and_key_rows_only(tmp_path):
    save(toy_model(), tmp_path / "toy")
    tensors = {
        tensor.name: tensor for tensor in gguf.GGUFReader(gguf_path("toy", tmp_path)).tensors
    }

    def first_rows(name):
        tensor = tensors[f"blk.0.{name}.weight"]
        assert tensor.tensor_type == gguf.GGMLQuantizationType.Q8_0
        return gguf.dequantize(tensor.data, tensor.tensor_type)[:8, 0].round().tolist()

    assert first_rows("attn_q") == first_rows("attn_k") == [0, 2, 1, 3, 4, 6, 5, 7]
    assert first_rows("attn_v") == [0, 1, 2, 3, 4, 5, 6, 7]


def test_a_folder_is_converted_again_only_when_it_changes(tmp_path, cache):
    save(toy_model(), tmp_path / "toy")
    first = gguf_path("toy", tmp_path)
    written = first.stat().st_mtime_ns
    assert first.parent == cache
    assert gguf_path("toy", tmp_path).stat().st_mtime_ns == written
    save(toy_model(rope_theta=500), tmp_path / "toy")
    assert gguf_path("toy", tmp_path) != first


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (toy_model(model_type="gpt2"), "only the Llama architecture"),
        (toy_model(rope_scaling={"factor": 8}), "scaled rotary"),
        (toy_model(rope_parameters={"rope_type": "llama3"}), "scaled rotary"),
        (toy_model(attention_bias=True), "bias"),
        (toy_model(num_hidden_layers=2), "found 11 tensors of 20"),
        (toy_model(tie_word_embeddings=False), "found 11 tensors of 12"),
        (toy_model() | {"config.json": b"{"}, "no readable config.json"),
        (toy_model() | {"tokenizer.json": b"{}"}, "tokenizer other than"),
        (toy_model() | {"tokenizer_config.json": b"{}"}, "no chat template"),
        (toy_model() | {"model.safetensors": b"version https://git-lfs"}, "not a safetensors"),
        (toy_model() | {"model.safetensors": toy_model()["model.safetensors"][:-9]}, "damaged"),
        ({"notes.txt": b""}, "no .safetensors"),
    ],
)
def test_a_model_that_cannot_be_converted_is_refused_and_leaves_nothing(
    tmp_path, cache, files, words
):
    save(files, tmp_path / "toy")
    with pytest.raises(InputError, match=words):
        gguf_path("toy", tmp_path)
    assert not list(cache.glob("*"))


def test_a_gguf_file_is_used_in_place_and_any_other_file_is_refused(tmp_path):
    save({"a.gguf": b"GGUF...", "b.gguf": b"<html>"}, tmp_path)
    assert gguf_path("a.gguf", tmp_path) == tmp_path / "a.gguf"
    with pytest.raises(InputError, match="not a GGUF file"):
        gguf_path("b.gguf", tmp_path)


@pytest.mark.parametrize("name", ["", "typo", "gone/a.gguf", "./a/b", "models/typo", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_hugging_face(tmp_path, hub, name):
    (tmp_path / "models").mkdir()
    with pytest.raises(InputError, match="no such model file or folder"):
        gguf_path(name, tmp_path)
    assert hub.requests == []


def test_a_download_happens_once_and_says_so_in_one_line(tmp_path, hub, cache, capfd):
    hub.files = toy_model()
    path = gguf_path("firm/toy", tmp_path)
    assert len(gguf.GGUFReader(path).tensors) == 11
    hub.requests.clear()
    assert gguf_path("firm/toy", tmp_path) == path
    assert hub.requests == []
    assert list(cache.iterdir()) == [path]
    assert capfd.readouterr() == ("", "Downloading firm/toy (0 MB), once.\n")


def test_a_stopped_download_leaves_nothing(tmp_path, hub, cache):
    hub.files = toy_model()
    stop = threading.Event()
    stop.set()
    with pytest.raises(Outage, match="download was stopped"):
        gguf_path("firm/toy", tmp_path, stop)
    assert list(cache.iterdir()) == []


def test_the_publishers_gguf_is_preferred_and_one_can_be_named(tmp_path, hub):
    hub.files = toy_model() | {"toy-Q4_0.gguf": b"GGUF four", "toy-Q8_0.gguf": b"GGUF eight"}
    assert gguf_path("firm/toy", tmp_path).read_bytes() == b"GGUF eight"
    assert gguf_path("firm/toy/toy-Q4_0.gguf", tmp_path).read_bytes() == b"GGUF four"


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(tmp_path, hub):
    hub.files = toy_model(model_type="bert")
    with pytest.raises(InputError, match="'bert'"):
        gguf_path("firm/toy", tmp_path)
    assert not any("safetensors" in path for path in hub.requests)


@pytest.mark.parametrize(
    ("status", "kind"), [(401, InputError), (403, InputError), (404, InputError), (500, Outage)]
)
def test_a_refusal_is_bad_input_and_a_fault_is_an_outage(tmp_path, hub, status, kind):
    hub.status = status
    with pytest.raises(kind, match=f"HTTP {status}"):
        gguf_path("firm/toy", tmp_path)


def test_no_network_is_an_outage(tmp_path, hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(Outage, match="Check the connection"):
        gguf_path("firm/toy", tmp_path)


def test_an_unwritable_cache_names_the_setting(tmp_path):
    save(toy_model(), tmp_path / "toy")
    (tmp_path / "cache").write_text("a file in the way")
    with pytest.raises(Outage, match="XDG_CACHE_HOME"):
        gguf_path("toy", tmp_path)


@pytest.mark.parametrize(
    ("names", "wanted", "words"),
    [
        (["a-q4.gguf", "a-q5.gguf"], None, "Name one, as in local/x/y/a-q4.gguf"),
        (["a-q4.gguf"], "a-q5.gguf", "Did you mean 'a-q4.gguf'"),
        (["mmproj-q8_0.gguf", "a-q8_0-00001-of-00002.gguf"], None, "neither"),
    ],
)
def test_an_unclear_choice_of_file_is_never_guessed(names, wanted, words):
    with pytest.raises(InputError, match=words):
        choose_files(names, wanted, "local/x/y")
