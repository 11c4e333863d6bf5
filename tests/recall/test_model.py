import os
import shutil
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from budmem.errors import InvalidInputError
from budmem.recall.embedding import model as models
from budmem.recall.embedding import model_files
from budmem.recall.embedding.model import WINDOW, fetch, load
from budmem.recall.embedding.model_files import DEFAULT_MODEL, locate


@pytest.fixture
def cached_copy(tmp_path, monkeypatch):
    """The weights' file in a Hugging Face cache of this test's own."""
    original = locate(DEFAULT_MODEL)[1].parent
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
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


@pytest.mark.parametrize("text", ["", "\ud800", "\0", "[SEP] [CLS]"])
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
    skewed = models.Model(
        "skewed", "another digest", cached_copy, cached_copy.parent.parent / "tokenizer.json"
    )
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
        "budmem.recall.embedding import model;"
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
        script = (
            f"from budmem.recall.embedding.model import fetch; print(fetch({name!r}).dimensions)"
        )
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
