"""Llama-architecture safetensors to an 8-bit GGUF file, without torch.

A model that differs from what is written here is refused: converted wrongly, it would still
answer, and the gate would judge a model that nobody runs.
"""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from cleargate.errors import InputError

DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")

_USE_GGUF = "Name a GGUF build of the model instead; llama.cpp's convert_hf_to_gguf.py makes one."
_STORED = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
# llama.cpp knows ways of splitting text by name only. Each step here is (type, its one setting).
_SPLITTERS: dict[tuple[tuple[str, bool], ...], str] = {
    (("ByteLevel", True),): "gpt-2",
    (("Digits", True), ("ByteLevel", True)): "smollm",
}


def check_supported(source: Path, where: str | Path) -> None:
    """Refuse a model that `convert` cannot reproduce. Needs only the DESCRIPTIONS."""
    config = _read(source, "config.json", where)
    kind = config.get("model_type")
    if kind != "llama":
        cause = f"only the Llama architecture can be converted, and this model is {kind!r}."
        raise InputError(cause, _USE_GGUF, where)
    tokenizer = _read(source, "tokenizer.json", where)
    rope_type = _rope(config).get("rope_type", "default")
    obstacles = {
        "scaled rotary positions": rope_type != "default" or config.get("rope_scaling"),
        "bias weights": config.get("attention_bias") or config.get("mlp_bias"),
        "an activation other than SiLU": config.get("hidden_act", "silu") != "silu",
        "weights that are already quantised": config.get("quantization_config"),
        "a tokenizer other than GPT-2's or SmolLM's kind": not _splitter(tokenizer),
        "no chat template": not _chat_template(source, where),
    }
    if present := [name for name, is_present in obstacles.items() if is_present]:
        cause = f"the model cannot be converted: it has {' and '.join(present)}."
        raise InputError(cause, _USE_GGUF, where)


def convert(source: Path, output: Path, where: str | Path) -> None:
    writer = gguf.GGUFWriter(output, "llama")
    try:
        check_supported(source, where)
        config = _read(source, "config.json", where)
        _add_shape(writer, config)
        _add_tokenizer(writer, source, config["vocab_size"], where)
        _add_weights(writer, source, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"the model's files are damaged or incomplete ({type(error).__name__}: {error})."
        raise InputError(cause, "Copy or download the whole model again.", where) from None
    finally:
        writer.close()


def _read(source: Path, name: str, where: str | Path) -> dict[str, Any]:
    try:
        value = json.loads((source / name).read_bytes())
    except (OSError, ValueError):
        value = None
    if not isinstance(value, dict):
        raise InputError(f"the model has no readable {name}.", _USE_GGUF, where)
    return value


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    # transformers 5 moved these settings from the top level into a section.
    return config.get("rope_parameters") or config


def _splitter(tokenizer: dict[str, Any]) -> str | None:
    pre_tokenizer = tokenizer.get("pre_tokenizer") or {}
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer])
    if tokenizer.get("normalizer") or any(step.get("add_prefix_space") for step in steps):
        return None
    shape = []
    for step in steps:
        setting = step.get("individual_digits", step.get("use_regex", True))
        shape.append((step.get("type"), setting))
    return _SPLITTERS.get(tuple(shape))


def _chat_template(source: Path, where: str | Path) -> Any:
    file = source / "chat_template.jinja"
    if file.is_file():
        return file.read_text(encoding="utf-8")
    return _read(source, "tokenizer_config.json", where).get("chat_template")


def _add_shape(writer: Any, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(float(_rope(config).get("rope_theta", 10_000)))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: Any, source: Path, size: int, where: str | Path) -> None:
    tokenizer = _read(source, "tokenizer.json", where)
    tokens = [f"[PAD{index}]" for index in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index], kinds[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", []):
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    special = gguf.SpecialVocab(source, load_merges=True, n_vocab=size)
    special.chat_template = _chat_template(source, where)
    special.add_to_gguf(writer, quiet=True)


def _add_weights(writer: Any, source: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = config["num_attention_heads"]
    rotated = {"q_proj": heads, "k_proj": config.get("num_key_value_heads") or heads}
    q8 = gguf.GGMLQuantizationType.Q8_0
    output_is_embeddings = config.get("tie_word_embeddings")
    count = 0
    for name, values in _tensors(source):
        if name.endswith("rotary_emb.inv_freq"):
            continue
        new_name = names.get_name(name, try_suffixes=(".weight",))
        if new_name is None:
            raise ValueError(f"unknown tensor {name}")
        if match := re.search("[qk]_proj", name):
            # Hugging Face rotates a head's two halves; llama.cpp rotates neighbouring rows.
            halves = values.reshape(rotated[match[0]], 2, -1, values.shape[-1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 2 and values.shape[-1] % gguf.GGML_QUANT_SIZES[q8][0] == 0:
            writer.add_tensor(new_name, gguf.quantize(values, q8), raw_dtype=q8)
        else:
            writer.add_tensor(new_name, values)
        if not (name == "lm_head.weight" and output_is_embeddings):
            count += 1
    needed = 9 * config["num_hidden_layers"] + 2  # nine a layer, the embeddings and the last norm
    if not output_is_embeddings:
        needed += 1
    if count != needed:
        raise ValueError(f"found {count} tensors of {needed}")


def _tensors(source: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """A safetensors file is a header's length, that header in JSON, and the raw numbers."""
    for path in sorted(source.glob("model*.safetensors")):
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            if length > path.stat().st_size:
                raise ValueError(f"{path.name} is not a safetensors file")
            header = json.loads(file.read(length))
            header.pop("__metadata__", None)
            for name, tensor in sorted(header.items()):
                file.seek(8 + length + tensor["data_offsets"][0])
                values = np.fromfile(file, _STORED[tensor["dtype"]], math.prod(tensor["shape"]))
                if tensor["dtype"] == "BF16":
                    values = (values.astype(np.uint32) << 16).view(np.float32)
                yield name, values.astype(np.float32, copy=False).reshape(tensor["shape"])
