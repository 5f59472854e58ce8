import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from benchmarks.languages import measure
from registry.policy.quality.ranking import Document
from registry.selectors.quality.embeddings import cache
from registry.selectors.quality.embeddings.encoders import folder_encoder
from registry.selectors.quality.embeddings.sources import ENGLISH, MULTILINGUAL, Source, chosen_source
from registry.selectors.tools import search
from registry.services.operations.checkup import check_installation
from tests.support.command import as_json, toolweir
from tests.support.outside.receivers import Receiver
from tests.support.policy import key_for, publish, put, shared_data
from tests.support.upstreams.fake import tool

KEY = "sample-embeddings-key-123"
TOOLS = [tool("forecast", "read", "Tells the weather."), tool("reserve", "write", "Books a table.")]
EVAL = ("eval", "cases.csv", "--catalog", "tools.json")


@pytest.fixture
def files(folder, monkeypatch):
    monkeypatch.setattr(cache, "cache_file", lambda: folder / "cache" / "embeddings.sqlite3")
    (folder / "tools.json").write_text(json.dumps({"tools": TOOLS}))
    (folder / "cases.csv").write_text("request,tool\n下雨吗,forecast\nstolik,reserve\n", encoding="utf-8")
    return folder


@pytest.fixture
def endpoint(files, monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setenv("TOOLWEIR_EMBEDDINGS", "openai:sample-model")
        monkeypatch.setenv("TOOLWEIR_EMBEDDINGS_URL", receiver.origin)
        monkeypatch.setenv("TOOLWEIR_EMBEDDINGS_KEY", KEY)
        yield receiver


def vectors(*rows):
    data = [{"index": index, "embedding": row} for index, row in enumerate(rows)]
    return 200, {}, json.dumps({"data": data[::-1]}).encode()


def test_an_endpoint_is_asked_once_for_each_text_and_model(endpoint, monkeypatch):
    endpoint.answers = [vectors([1, 0], [0, 1]), vectors([9, 1], [1, 9])]
    for _ in range(2):
        score = as_json(*EVAL)
        assert score["top1"] == 1 and "BM25 and embeddings" in score["judge"]
    tools, cases = endpoint.requests
    assert (tools.path, tools.headers["authorization"]) == ("/v1/embeddings", f"Bearer {KEY}")
    assert cases.json == {"model": "sample-model", "input": ["下雨吗", "stolik"]}
    monkeypatch.setenv("TOOLWEIR_EMBEDDINGS", "openai:another-model")
    assert as_json(*EVAL)["top1"] == 0 and len(endpoint.requests) == 3


@pytest.mark.parametrize(
    "answers,said",
    [
        ([(401, {}, json.dumps({"error": {"message": f"Bad key {KEY}."}}).encode())], "TOOLWEIR_EMBEDDINGS_KEY"),
        ([(200, {}, b"<html>")], "no vector for each text"),
        ([vectors([1, 0])], "no vector for each text"),
        ([vectors([1, 0], [0, None])], "no vector for each text"),
        ([vectors([1, 0], [0, 1]), vectors([1, 0, 0], [0, 1, 0])], "another size"),
        ([vectors([1, 0], [0, 1]), (503, {}, b"")], "HTTP 503"),
    ],
)
def test_a_failing_endpoint_leaves_the_words_and_says_so(endpoint, answers, said):
    endpoint.answers = answers
    judge = as_json(*EVAL)["judge"]
    assert "BM25 alone" in judge and said in judge and KEY not in judge


def test_a_search_says_when_it_fell_back_rests_and_then_recovers(endpoint, monkeypatch):
    finder = search.Finder([Document.of(it) for it in TOOLS], chosen_source())
    endpoint.answers = [(500, {}, b""), vectors([1, 0], [0, 1]), vectors([0, 1])]
    assert finder.find("weather", 1) == finder.find("weather", 1) == (["forecast"], True)
    assert len(endpoint.requests) == 1
    finder._resting_until = 0
    assert finder.find("stolik", 1) == (["reserve"], False)
    with closing(sqlite3.connect(cache.cache_file())) as database:
        assert database.execute("SELECT count(*) FROM vectors").fetchone() == (2,)


def test_an_agent_is_told_that_only_words_were_matched(endpoint, server, published):
    put("roles", "reader", discovery="search")
    publish()
    answer = server.client(key_for("reader")).call("toolweir_search_tools", query="echo")["structuredContent"]
    assert answer["tools"][0]["name"] == "notes_echo" and "only the words were matched" in answer["note"]


def test_an_endpoint_is_sent_an_agents_query_masked(endpoint, server, published):
    put("roles", "seeker", allow=["notes/echo"], discovery="search")
    put("rules", "staff-numbers", tools=["*"], roles=["reader"], patterns={"staff": "EMP-[0-9]+"})
    publish()
    endpoint.answers = [vectors([1, 0])] * 2
    found = server.client(key_for("seeker")).call("toolweir_search_tools", query="echo to kim@example.com, EMP-4711")
    [sent] = endpoint.requests[-1].json["input"]
    assert sent.startswith("echo to ") and "kim@" not in sent and "4711" not in sent
    assert "notes_echo" in str(found) and "unavailable" not in str(found)


def test_the_doctor_asks_the_endpoint_even_when_all_is_cached(endpoint, db):
    def check():
        return next(it for it in check_installation() if it.name == "embeddings")

    endpoint.answers = [vectors([1, 0])] * 3 + [(401, {}, b"")]
    assert check().status == "ok"
    assert "HTTP 401" in check().fix


def test_the_cache_is_bounded_and_outlives_damage(files, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 400_000)
    for batch in range(20):
        cache.keep("model", {f"{batch}-{n}": bytes(3000) for n in range(16)})
    assert list(cache.cached("model", ["0-0", "19-15"])) == ["19-15"] and not cache.cached("other", ["19-15"])
    assert cache.cache_file().stat().st_size < 500_000
    cache.cache_file().write_bytes(b"no database" * 100)
    assert cache.cached("model", ["19-15"]) == {}
    cache.keep("model", {"text": b"1234"})
    assert cache.cached("model", ["text"]) == {"text": b"1234"}


def write_model(folder, dtype):
    """A sample BERT of one layer, in which each case's word means what one tool's word does."""
    meanings = {"?": [9, 9, -9, -9], "weather": [9, -9, 0, 0], "下雨吗": [9, -9, 0, 0], "table": [0, 0, 9, -9]}
    meanings["stolik"] = meanings["table"]
    tensors = {"embeddings.word_embeddings.weight": np.array(list(meanings.values()))}
    tensors |= {f"embeddings.{it}_embeddings.weight": np.zeros((256, 4)) for it in ("position", "token_type")}
    layer, chance = "encoder.layer.0", np.random.default_rng(0)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        tensors |= {f"{name}.LayerNorm.weight": np.ones(4), f"{name}.LayerNorm.bias": np.zeros(4)}
    dense = [f"attention.self.{it}" for it in ("query", "key", "value")]
    for name in (*dense, "attention.output.dense", "intermediate.dense", "output.dense"):
        tensors |= {f"{layer}.{name}.weight": chance.normal(0, 0.1, (4, 4)), f"{layer}.{name}.bias": np.zeros(4)}
    header, data = {}, b""
    for name, tensor in tensors.items():
        packed = tensor.astype("<f2" if dtype == "F16" else "<f4")
        packed = (packed.view("<u2")[..., 1::2] if dtype == "BF16" else packed).tobytes()
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [len(data), len(data + packed)]}
        data += packed
    folder.mkdir()
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    config = {"model_type": "bert", "hidden_act": "gelu", "num_hidden_layers": 1, "num_attention_heads": 2}
    (folder / "config.json").write_text(json.dumps(config))
    words = {"type": "WordLevel", "vocab": {word: number for number, word in enumerate(meanings)}, "unk_token": "?"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": words}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_a_folder_of_safetensors_ranks_by_meaning(files, monkeypatch, dtype):
    write_model(files / "model", dtype)
    monkeypatch.setenv("TOOLWEIR_EMBEDDINGS", "model")
    assert as_json(*EVAL)["top1"] == 1
    encode = folder_encoder(files / "model")
    assert np.allclose(encode(["table weather", "stolik " * 900])[0], encode(["table weather"])[0], atol=1e-5)


def test_a_folder_with_no_model_or_half_of_one_says_so(files, monkeypatch):
    monkeypatch.setenv("TOOLWEIR_EMBEDDINGS", "model")
    assert "it needs tokenizer.json" in as_json(*EVAL)["judge"]
    write_model(files / "model", "F32")
    (files / "model/model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    assert "The model cannot be loaded" in as_json(*EVAL)["judge"]


def test_a_fetch_refuses_an_unreadable_authority_file(folder, monkeypatch):
    monkeypatch.setenv("TOOLWEIR_CA_FILE", "absent.pem")
    assert "TOOLWEIR_CA_FILE" in toolweir("embeddings", "fetch", "--multilingual", expect=1).stderr


@pytest.mark.timeout(600)
def test_chinese_and_russian_are_within_ten_points_of_english():
    if not (MULTILINGUAL.is_fetched and ENGLISH.is_fetched):
        pytest.skip("the models are not here: run `toolweir embeddings fetch --multilingual`")
    results = measure(shared_data("selection"), Source(MULTILINGUAL.folder, ENGLISH.folder))
    top1 = {language: share for language, (_, share, _) in results.items()}
    assert top1["English"] >= 0.7 and min(top1.values()) >= top1["English"] - 0.1
