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
        weights = next((source / file for file in _WEIGHTS if (source / file).is_file()), None)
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
        """Returns the mean of its tokens' vectors. A long text is read in parts, to lose none."""
        import numpy as np

        start, *tokens, end = self._tokenizer.encode(text).ids
        parts = np.array_split(np.array(tokens, np.int64), len(tokens) // (_WINDOW - 2) + 1)
        names = [tensor.name for tensor in self._session.get_inputs()]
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

    from cleargate.targets.local.hub import calling_hub

    with calling_hub(f"local/{name}"):
        tokenizer = hub.try_to_load_from_cache(name, _TOKENIZER)
        cached_weights = [hub.try_to_load_from_cache(name, file) for file in _WEIGHTS]
        if isinstance(tokenizer, str) and any(isinstance(file, str) for file in cached_weights):
            return Path(tokenizer).parent
        siblings = hub.HfApi().model_info(name, timeout=30).siblings or ()
        files = [sibling.rfilename for sibling in siblings]
        weights = [file for file in _WEIGHTS if file in files]
        if not weights or _TOKENIZER not in files:
            return path
        print(f"Downloading {name}, once.", file=sys.stderr, flush=True)
        hub.hf_hub_download(name, weights[0])
        return Path(hub.hf_hub_download(name, _TOKENIZER)).parent
