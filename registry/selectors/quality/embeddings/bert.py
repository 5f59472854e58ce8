"""A BERT encoder read from safetensors. Most embedding models come in that form, and PyTorch is gigabytes."""

import json
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from registry.policy.text.jsontext import Json
from registry.selectors.quality.embeddings.sources import Unusable

Matrix = NDArray[Any]
_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_WORDS = "embeddings.word_embeddings.weight"
_LARGEST_HEADER = 2**24


def _mapped(path: Path) -> dict[str, Matrix]:
    """Mapped and not read, so that processes share the weights, and words that nobody uses stay on disk."""
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + min(int.from_bytes(data[:8].tobytes(), "little"), _LARGEST_HEADER)
    tensors = {}
    for name, it in json.loads(data[8:start].tobytes()).items():
        if it.get("dtype") in _TYPES:
            begin, end = (start + offset for offset in it["data_offsets"])
            key = name.removeprefix("bert.").removeprefix("roberta.")
            tensors[key] = data[begin:end].view(_TYPES[it["dtype"]]).reshape(it["shape"])
    return tensors


def _floats(tensor: Matrix) -> Matrix:
    if tensor.dtype == np.uint16:  # A bfloat16 is the upper half of a float32.
        return (tensor.astype(np.uint32) << 16).view(np.float32)
    aligned: Matrix = np.require(tensor, np.float32, "A")
    return aligned


def _gelu(x: Matrix) -> Matrix:
    """By the usual approximation, since numpy has no error function."""
    activated: Matrix = 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))
    return activated


class Bert:
    def __init__(self, path: Path, config: Json) -> None:
        kind = config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type", "absolute")
        if kind[0] not in ("bert", "roberta", "xlm-roberta") or kind[1:] != ("gelu", "absolute"):
            raise Unusable(f"{path} is not a plain BERT or RoBERTa model, by its config.json. Export it to ONNX.")
        tensors = _mapped(path)
        self._words = tensors.pop(_WORDS)
        self._weights = {name: _floats(it) for name, it in tensors.items()}
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config.get("layer_norm_eps", 1e-12)
        self._first_position = 0 if kind[0] == "bert" else config.get("pad_token_id", 1) + 1

    def __call__(self, texts: Sequence[Sequence[int]]) -> list[Matrix]:
        """Each text's token states. The texts are laid end to end, so none is padded and the weights are read once."""
        spans = list(pairwise(accumulate(map(len, texts), initial=0)))
        positions = np.concatenate([np.arange(len(ids)) for ids in texts]) + self._first_position
        x = _floats(self._words[np.concatenate(texts)]) + self._weights["embeddings.token_type_embeddings.weight"][0]
        x = self._norm("embeddings", x + self._weights["embeddings.position_embeddings.weight"][positions])
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            parts = [self._dense(f"{layer}.attention.self.{part}", x) for part in ("query", "key", "value")]
            attended = np.concatenate([self._attend([it[begin:end] for it in parts]) for begin, end in spans])
            x = self._norm(f"{layer}.attention.output", x + self._dense(f"{layer}.attention.output.dense", attended))
            wide = _gelu(self._dense(f"{layer}.intermediate.dense", x))
            x = self._norm(f"{layer}.output", x + self._dense(f"{layer}.output.dense", wide))
        return [x[begin:end] for begin, end in spans]

    def _attend(self, parts: Sequence[Matrix]) -> Matrix:
        query, key, value = (it.reshape(len(it), self._heads, -1).transpose(1, 0, 2) for it in parts)
        scores = query @ key.transpose(0, 2, 1) * query.shape[2] ** -0.5
        shares = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed: Matrix = shares @ value / shares.sum(axis=2, keepdims=True)
        return mixed.transpose(1, 0, 2).reshape(parts[0].shape)

    def _dense(self, name: str, x: Matrix) -> Matrix:
        result: Matrix = x @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _norm(self, name: str, x: Matrix) -> Matrix:
        x = x - x.mean(axis=1, keepdims=True)
        x /= np.sqrt((x * x).mean(axis=1, keepdims=True) + self._epsilon)
        result: Matrix = x * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
        return result
