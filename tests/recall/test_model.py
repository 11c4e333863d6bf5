import json
import os
import shutil
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import scan_cache_dir
from onnx import TensorProto, external_data_helper, helper, load_model, save_model

from budmem.errors import BudmemError, InvalidInputError
from budmem.recall import model as models
from budmem.recall import model_files
from budmem.recall.model import WINDOW, fetch, load
from budmem.recall.model_files import DEFAULT_MODEL, locate


@pytest.fixture
def cached_copy(tmp_path, monkeypatch):
    """The weights' file in a Hugging Face cache of this test's own."""
    original = locate(DEFAULT_MODEL)[0]
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return (
        shutil.copytree(original, model_files._folder(DEFAULT_MODEL))
        / "onnx"
        / "model_quantized.onnx"
    )


def test_texts_of_like_meaning_are_closest():
    car, automobile, soup = load(DEFAULT_MODEL).embed(
        ["The car is broken", "My automobile failed", "Tomato soup"]
    )
    assert car.pooled @ automobile.pooled > car.pooled @ soup.pooled + 0.3
    assert np.allclose(np.linalg.norm(car.tokens, axis=1), 1, atol=1e-5)


def test_a_text_has_the_same_vectors_in_any_company():
    model = load(DEFAULT_MODEL)
    (alone,) = model.embed(["Pin the toolchain"])
    _, among = model.embed(
        ["A much longer text about something else entirely. " * 9, "Pin the toolchain"]
    )
    assert np.array_equal(alone.tokens, among.tokens)


def test_a_long_text_is_cut_into_chunks_and_loses_no_token():
    (long,) = load(DEFAULT_MODEL).embed(["word " * (2 * WINDOW) + "zebra"])
    assert len(long.chunks) == 3
    assert len(long.ids) == 2 * WINDOW + 1
    assert np.allclose(np.linalg.norm(long.tokens, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("text", ["", "\0", "[SEP] [CLS]"])
def test_any_text_has_a_vector(text):
    assert np.linalg.norm(load(DEFAULT_MODEL).embed([text])[0].pooled) == pytest.approx(1, abs=1e-5)


def test_a_folder_can_be_named(cached_copy):
    assert load(str(cached_copy.parent.parent)).digest == load(DEFAULT_MODEL).digest


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-5000],
        lambda data: data[: 10**7] + bytes(4096) + data[10**7 + 4096 :],
    ],
    ids=["empty", "cut short", "a sector of zeros"],
)
def test_a_damaged_model_counts_as_none(cached_copy, damage):
    assert load(DEFAULT_MODEL)
    cached_copy.write_bytes(damage(cached_copy.read_bytes()))
    assert load(DEFAULT_MODEL) is None


def test_a_folder_in_a_clone_cannot_pose_as_the_default(tmp_path, monkeypatch):
    (tmp_path / DEFAULT_MODEL).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert load(DEFAULT_MODEL).dimensions == 384


def test_a_folder_in_a_clone_cannot_pose_as_a_named_model(cached_copy, tmp_path, monkeypatch):
    shutil.copytree(cached_copy.parent.parent, tmp_path / "maker" / "encoder")
    monkeypatch.chdir(tmp_path)
    assert load("maker/encoder") is None
    assert load("./maker/encoder").dimensions == 384


def test_a_model_that_calls_all_texts_alike_is_brought_to_the_usual_scale(cached_copy, monkeypatch):
    run = models.Model._run
    monkeypatch.setattr(models.Model, "_run", lambda self, window: run(self, window) + 1)
    skewed = models.Model(cached_copy.parent.parent, cached_copy, "another digest")
    cat, kitten, tax = (
        each.pooled
        for each in skewed.embed(["a sleeping cat", "the kitten naps", "file your taxes"])
    )
    assert cat @ tax < 0.2 < 0.5 < cat @ kitten


def test_a_process_loads_the_model_once():
    assert load(DEFAULT_MODEL) is load(DEFAULT_MODEL) is not None


def test_fetching_a_folder_without_a_model_names_the_setting(tmp_path):
    with pytest.raises(InvalidInputError, match="BUDMEM_MODEL"):
        fetch(str(tmp_path))


def test_loading_leaves_the_hub_client_and_telemetry_off():
    script = (
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY', None); from "
        "budmem.recall import model;"
        "print(bool(model.load(model.DEFAULT_MODEL)), 'huggingface_hub' in sys.modules,"
        "os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == [
        "True",
        "False",
        "1",
    ]


@pytest.fixture
def hub(request, tmp_path):
    """A function that runs `fetch` in a new process against a local hub, which serves the files
    that it is given.
    """
    missing = getattr(request, "param", "EntryNotFound")
    served = {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            data = served.get(self.path.partition("/resolve/")[2].partition("/")[2])
            self.send_response(404 if data is None else 200)
            self.send_header("X-Repo-Commit", model_files._DEFAULT_REVISION)
            self.send_header("Content-Length", len(data or b""))
            self.send_header(
                *(("ETag", sha256(data).hexdigest()) if data else ("X-Error-Code", missing))
            )
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD() or b"")

    def run(name, files):
        served.update(files)
        script = f"from budmem.recall.model import fetch; print(fetch({name!r}).dimensions)"
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "NO_PROXY": "*",
        }
        env = {
            key: value for key, value in os.environ.items() if key != "HF_HUB_OFFLINE"
        } | settings
        done = subprocess.run(
            [sys.executable, "-c", script], env=env, capture_output=True, text=True
        )
        return (done.stdout or done.stderr).splitlines()[-1]

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


def test_fetching_repairs_a_damaged_model(cached_copy, hub):
    tokenizer = (cached_copy.parent.parent / "tokenizer.json").read_bytes()
    files = {"tokenizer.json": tokenizer, "onnx/model_quantized.onnx": cached_copy.read_bytes()}
    cached_copy.write_bytes(b"damaged")
    assert hub(DEFAULT_MODEL, files) == "384"
    assert load(DEFAULT_MODEL)


@pytest.mark.parametrize("hub", ["EntryNotFound", ""], ids=["hub", "mirror"], indirect=True)
def test_another_hub_model_is_fetched_if_it_has_an_onnx_file(cached_copy, hub):
    tokenizer = (cached_copy.parent.parent / "tokenizer.json").read_bytes()
    assert hub("team/encoder", {"tokenizer.json": tokenizer}).endswith(
        "team/encoder: it has no ONNX file"
    )
    assert hub("team/encoder", {"model.onnx": cached_copy.read_bytes()}) == "384"
    assert load("team/encoder")


def test_the_default_model_is_not_one_that_the_hubs_clean_up_would_prune(cached_copy, tmp_path):
    fetch(DEFAULT_MODEL)
    (repository,) = scan_cache_dir(tmp_path / "hub").repos
    assert [revision.refs for revision in repository.revisions] == [{"budmem"}]


def test_the_hubs_client_can_be_set_up_for_a_socks_proxy():
    script = "import huggingface_hub; huggingface_hub.get_session()"
    env = os.environ | {"ALL_PROXY": "socks5://127.0.0.1:1", "NO_PROXY": "", "no_proxy": ""}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)


@pytest.fixture
def folder(cached_copy):
    """A copy of the default model, for a test to change."""
    return cached_copy.parent.parent


def test_the_saved_graph_gives_the_same_vectors_and_is_ignored_once_damaged(folder, tmp_path):
    def vectors():
        models._open.cache_clear()
        model = load(str(folder))
        return model.embed_one("Pin the toolchain").tokens, model.is_optimised

    expected, is_quick = vectors()
    assert not is_quick
    fetch(str(folder))
    found, is_quick = vectors()
    assert is_quick
    assert np.allclose(found, expected, atol=1e-5)
    after_packing = load(DEFAULT_MODEL).embed(["Pin the toolchain"] * 110)[-1]
    assert np.allclose(after_packing.tokens, expected, atol=1e-5)
    (weights,) = (tmp_path / "assets").rglob("weights")
    with weights.open("r+b") as file:
        file.seek(10**7)
        file.write(bytes(4096))
    assert not vectors()[1]


def add_position_ids(graph):
    graph.input.append(helper.make_tensor_value_info("position_ids", TensorProto.INT64, [1, "n"]))


def put_a_pooled_output_first(graph):
    mean = helper.make_node("ReduceMean", [graph.output[0].name], ["mean"], axes=[1], keepdims=0)
    graph.node.append(mean)
    graph.output.insert(0, helper.make_tensor_value_info("mean", TensorProto.FLOAT, None))


def change_graph(folder, change):
    file = folder / "onnx/model_quantized.onnx"
    model = load_model(file)
    change(model.graph)
    save_model(model, file)


@pytest.mark.parametrize("change", [add_position_ids, put_a_pooled_output_first])
def test_an_encoder_of_another_shape_loads(folder, change):
    change_graph(folder, change)
    car, automobile = load(str(folder)).embed(["The car is broken", "My automobile failed"])
    assert car.pooled @ automobile.pooled > 0.4


def test_a_model_without_token_vectors_is_refused_with_the_reason(folder):
    change_graph(folder, lambda graph: (put_a_pooled_output_first(graph), graph.output.pop()))
    with pytest.raises(BudmemError, match="none of its outputs has a vector for each token"):
        fetch(str(folder))


def test_separate_weights_and_settings_are_downloaded_too(folder, hub, tmp_path):
    model = load_model(folder / "onnx/model_quantized.onnx")
    external_data_helper.convert_model_to_external_data(model, location="model.onnx_data")
    save_model(model, folder / "model.onnx")
    names = ("tokenizer.json", "model.onnx", "model.onnx_data")
    files = {name: (folder / name).read_bytes() for name in names}
    assert hub("team/large", files | {model_files.POOLING: b"{}"}) == "384"
    assert (locate("team/large")[0] / model_files.POOLING).exists()


def test_pooling_and_prefixes_come_from_the_models_own_files(folder):
    (folder / "1_Pooling").mkdir()
    (folder / model_files.POOLING).write_text(json.dumps({"pooling_mode_cls_token": True}))
    prompts = {"query": "query: ", "document": "passage: "}
    (folder / model_files.PROMPTS).write_text(json.dumps({"prompts": prompts}))
    model = load(str(folder))
    for is_query, prefix in ((True, "query: "), (False, "passage: ")):
        found = model.embed_one("red cars", is_query)
        first_token = model._run(model.encode(prefix + "red cars"))[0]
        assert np.allclose(found.pooled, models.unit(first_token - model._pooled_offset), atol=1e-5)
        assert len(found.tokens) == 2
