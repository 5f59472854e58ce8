"""Turning texts into vectors, with a model in a folder or through an OpenAI-compatible endpoint."""

import asyncio
import json
import re
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from registry.policy.text.jsontext import dumps, loads, storable
from registry.policy.text.redaction import redact_text
from registry.selectors.quality.embeddings.bert import Bert, Matrix
from registry.selectors.quality.embeddings.sources import Endpoint, Unusable
from registry.upstreams.faults import Dropped, Fault
from registry.upstreams.net.http import read_body
from registry.upstreams.net.web import WebClient
from registry.upstreams.protocol import Target

_WEIGHTS = ("onnx/model.onnx", "model.onnx", "model.safetensors")
_MOST_TOKENS = 256
_SECONDS_FOR_ONE, _SECONDS_FOR_MANY = 5, 60
_ADVICE = {401: "Check TOOLWEIR_EMBEDDINGS_KEY.", 403: "Check TOOLWEIR_EMBEDDINGS_KEY."}
Network = Callable[[Sequence[Sequence[int]]], list[Matrix]]


class FolderEncoder:
    """It loads nothing until a text is missing from the cache."""

    batch = 16

    def __init__(self, folder: Path, weights: Path, identity: str) -> None:
        self._folder, self._weights, self.identity = folder, weights, identity

    def _read(self, name: str) -> Any:
        path = self._folder / name
        return json.loads(path.read_bytes()) if path.is_file() else {}

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        tokenizer.padding = None
        return tokenizer.compile()

    @cached_property
    def _network(self) -> Network:
        if any(it["type"].endswith("Dense") for it in self._read("modules.json")):
            raise Unusable(f"The model in {self._folder} ends in a dense layer. Serve it through an endpoint instead.")
        if self._weights.suffix != ".onnx":
            return Bert(self._weights, self._read("config.json"))
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The other cores serve calls.
        session = onnxruntime.InferenceSession(self._weights, options, ["CPUExecutionProvider"])
        names = [it.name for it in session.get_inputs()]

        def states(ids: Matrix) -> Matrix:
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            return np.atleast_2d(session.run(None, {name: inputs[name] for name in names})[0][0])

        return lambda texts: [states(np.array([ids], dtype=np.int64)) for ids in texts]

    @cached_property
    def _pools_first_token(self) -> bool:
        return bool(self._read("1_Pooling/config.json").get("pooling_mode_cls_token"))

    def _tokens(self, text: str) -> list[int]:
        ids = list(self._tokenizer.encode(text).ids) or [0]
        return ids if len(ids) <= _MOST_TOKENS else [*ids[: _MOST_TOKENS - 1], ids[-1]]

    def knows(self, text: str) -> bool:
        """Whether most of its words are whole in the model's vocabulary, which shows the model's language."""
        letters = re.findall(r"[^\W\d_]", text)
        if 10 * sum(not it.isascii() for it in letters) > len(letters):
            return False
        words, whole = re.findall(r"[^\W\d_]{3,}", text)[:40], len(self._tokens("a"))
        return 2 * sum(len(self._tokens(word)) == whole for word in words) >= len(words)

    def __call__(self, texts: Sequence[str]) -> Matrix:
        states = self._network([self._tokens(text) for text in texts])
        return np.stack([it[0] if self._pools_first_token else it.mean(axis=0) for it in states])


def folder_encoder(folder: Path) -> FolderEncoder:
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None or not (folder / "tokenizer.json").is_file():
        raise Unusable(
            f"{folder} is no model's folder: it needs tokenizer.json, and one of {', '.join(_WEIGHTS)}. "
            "Set TOOLWEIR_EMBEDDINGS to such a folder, to openai:NAME or to off."
        )
    files = sorted([weights, *folder.glob("*.json"), *folder.glob("1_Pooling/*.json")])
    return _folder_encoder(folder, weights, repr([(str(it), it.stat().st_size, it.stat().st_mtime_ns) for it in files]))


_folder_encoder = lru_cache(maxsize=2)(FolderEncoder)


class EndpointEncoder:
    batch = 32

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self.identity = endpoint, f"{endpoint.url} {endpoint.model}"

    def __call__(self, texts: Sequence[str]) -> Matrix:
        try:
            status, reply = asyncio.run(self._post(texts))
        except (Dropped, TimeoutError):
            cause = "could not be reached, or did not answer in time. Check TOOLWEIR_EMBEDDINGS_URL."
        except Fault as fault:
            cause = f"{fault.cause}. {fault.detail}"
        else:
            if status == 200 and (vectors := _vectors_in(reply, len(texts))) is not None:
                return vectors
            error = reply.get("error") if isinstance(reply, dict) else None
            said = error.get("message", "") if isinstance(error, dict) else error or ""
            cause = "gave no vector for each text." if status == 200 else f"answered HTTP {status}. {said}".strip()
            cause += " " + _ADVICE.get(status, "Check TOOLWEIR_EMBEDDINGS and its URL.")
        raise Unusable(storable(redact_text(f"The embeddings endpoint {cause}".strip(), [self._endpoint.key]), 400))

    async def _post(self, texts: Sequence[str]) -> tuple[int, Any]:
        endpoint, reply = self._endpoint, None
        headers = (("authorization", f"Bearer {endpoint.key}"),) if endpoint.key else ()
        body = dumps({"model": endpoint.model, "input": [text.strip() or "-" for text in texts]}).encode()
        target = Target("embeddings", "url", url=endpoint.url, headers=headers, from_operator=True)
        async with (
            aclosing(WebClient(target)) as client,
            asyncio.timeout(_SECONDS_FOR_ONE if len(texts) == 1 else _SECONDS_FOR_MANY),
            await client.request("POST", client.url, {"content-type": "application/json"}, body) as response,
        ):
            text = await read_body(response)
        with suppress(ValueError):
            reply = loads(text)
        return response.status, reply


def _vectors_in(reply: Any, count: int) -> Matrix | None:
    try:
        rows = sorted(reply["data"], key=lambda it: it.get("index", 0))
        vectors = np.array([it["embedding"] for it in rows], dtype=np.float32)
    except (LookupError, TypeError, ValueError, AttributeError):
        return None
    is_sound = vectors.ndim == 2 and len(vectors) == count and vectors.size and np.isfinite(vectors).all()
    return vectors if is_sound else None


Encoder = FolderEncoder | EndpointEncoder
