"""A small embedding model in ONNX form, from a folder or from Hugging Face."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from cleargate.errors import InputError, MissingExtra

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_WINDOW = 256  # tokens; the usual small models were trained on no more
_FORMS = (
    "After local/, give a Hugging Face name (owner/model), or a folder relative to the suite. "
    f"It must hold {_TOKENIZER}, and {' or '.join(_WEIGHTS)}."
)


def require_libraries() -> None:
    if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
        raise MissingExtra("A local/… embedding model", "similar")


class OnnxModel:
    """Making it loads the model, after a download if this is its first use."""

    def __init__(self, name: str, folder: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read when the library starts
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        source = _model_folder(name, folder)
        weights = next((source / one for one in _WEIGHTS if (source / one).is_file()), None)
        if weights is None or not (source / _TOKENIZER).is_file():
            raise InputError(
                "this is not an embedding model in ONNX form.", _FORMS, f"local/{name}"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # so that every machine adds up in the same order
        options.log_severity_level = 4
        try:
            tokenizer = Tokenizer.from_file(source / _TOKENIZER)
            tokenizer.padding = tokenizer.truncation = None
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
            self.embed("A trial.")
        except Exception as error:  # neither library has a base class for its errors
            cause = f"the embedding model cannot be used: {' '.join(str(error).split())[:200]}"
            raise InputError(cause, _FORMS, f"local/{name}") from None

    def embed(self, text: str) -> list[float]:
        """The mean of its tokens' vectors. A long text is read in parts, so none of it is lost."""
        import numpy as np

        start, *tokens, end = self._tokenizer.encode(text).ids
        parts = np.array_split(np.array(tokens, np.int64), len(tokens) // (_WINDOW - 2) + 1)
        names = [one.name for one in self._session.get_inputs()]
        vectors = []
        for part in parts:
            ids = np.array([[start, *part, end]], np.int64)
            given = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            output = self._session.run(None, {name: given[name] for name in names})[0]
            vectors.append(output.reshape(-1, output.shape[-1]).mean(axis=0))
        return list(np.mean(vectors, axis=0).tolist())


def _model_folder(name: str, folder: Path) -> Path:
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)
    if path.is_dir():
        return path
    if name.count("/") != 1 or (folder / name.partition("/")[0]).is_dir():
        raise InputError("no such folder.", _FORMS, path)
    import huggingface_hub as hub

    from cleargate.targets.local.hub import asking

    with asking(f"local/{name}"):
        kept = (hub.try_to_load_from_cache(name, file) for file in (_TOKENIZER, *_WEIGHTS))
        tokenizer, *weights = (one if isinstance(one, str) else None for one in kept)
        if tokenizer and any(weights):
            return Path(tokenizer).parent
        files = [one.rfilename for one in hub.HfApi().model_info(name, timeout=30).siblings or ()]
        wanted = [one for one in _WEIGHTS if one in files][:1]
        if not wanted or _TOKENIZER not in files:
            return path
        print(f"Downloading {name}, once.", file=sys.stderr, flush=True)
        return Path([hub.hf_hub_download(name, one) for one in (*wanted, _TOKENIZER)][-1]).parent
