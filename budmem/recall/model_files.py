"""A model's files: finding them, downloading them, and reading the tokenizer.

Nothing here imports numpy or onnxruntime, which are slow to import.
"""

import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING

from budmem.config import Config
from budmem.errors import BudmemError, InvalidInputError, warn

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

DEFAULT_MODEL = Config().model
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER = "tokenizer.json"
# The config files in which a sentence-transformers model declares how it pools token vectors, and
# which prefixes it expects before a text.
POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_READING_TOKENIZER = Lock()


def locate(name: str) -> tuple[Path, Path] | None:
    """Return a model's local folder and its ONNX file, or None if it is not on this machine."""
    with suppress(OSError, ValueError, RuntimeError):  # RuntimeError: an unknown ~user
        folder = _folder(name)
        return next(
            ((folder, folder / file) for file in _GRAPHS if (folder / file).is_file()), None
        )
    return None


def tokenizer(folder: Path) -> "CompiledTokenizer":
    """Return a model's tokenizer, waiting for `prepare_tokenizer` if that is still reading it."""
    path = folder / TOKENIZER
    with _READING_TOKENIZER:
        return _compiled_tokenizer(path, path.stat().st_mtime_ns)


def prepare_tokenizer(folder: Path) -> None:
    """Start reading a model's tokenizer in a thread, so that `tokenizer` later returns at once.

    Reading the tokenizer takes about as long as importing numpy. It does not hold the GIL, so the
    caller can import numpy in the meantime.
    """

    def read() -> None:
        with suppress(Exception):  # the later call to `tokenizer` raises the same error
            tokenizer(folder)

    Thread(target=read).start()


@lru_cache(maxsize=1)
def _compiled_tokenizer(path: Path, changed_at: int) -> "CompiledTokenizer":
    """Load and compile the tokenizer file at `path`.

    `changed_at` is the file's modification time. It is unused here, but is part of the cache's key,
    so that a newly downloaded file is loaded afresh.
    """
    from tokenizers import Tokenizer

    parsed = Tokenizer.from_file(path)
    parsed.padding = parsed.truncation = None
    return parsed.compile()


def weights_beside(graph: str) -> list[str]:
    """Return the file names that ONNX exporters use for weights stored outside the file `graph`."""
    return [f"{graph}_data", f"{graph}.data"]


@cache
def tell_how_to_get(name: str) -> None:
    advice = "so only keywords are used. Run `budmem index` to get it."
    warn(__name__, "The model %s is missing or damaged, %s", name, advice)


def download(name: str) -> None:
    if not is_on_hub(name):
        raise InvalidInputError(
            f"The model '{name}' is neither a Hugging Face name nor a folder with a "
            f"working {TOKENIZER} and model.onnx. Correct or unset BUDMEM_MODEL."
        )
    try:
        if not _download_file(name, TOKENIZER):
            raise FileNotFoundError(f"it has no {TOKENIZER}")
        graph = next((file for file in _GRAPHS if _download_file(name, file)), None)
        if not graph:
            raise FileNotFoundError("it has no ONNX file")
        if name != DEFAULT_MODEL:
            for file in (*weights_beside(graph), POOLING, PROMPTS):
                _download_file(name, file)
    # huggingface_hub also raises its HTTP library's own errors, so catch everything.
    except Exception as error:
        hint = f"\nFor the folder of that name, write ./{name}" if os.path.isdir(name) else ""
        raise BudmemError(f"Cannot download the model {name}: {reason(error)}{hint}") from error


def reason(error: Exception) -> str:
    """Return one line that says why a library failed.

    The error's cause is preferred, since huggingface_hub's own message often says only "see above".
    """
    cause = error.__cause__ or error
    return str(cause).strip().partition("\n")[0] or type(cause).__name__


def _download_file(name: str, file: str) -> bool:
    """Download a model's file, even if it is cached. Return False if there is no such file."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    # Delete the cached file unless it is a symlink: some versions of huggingface_hub replace only
    # symlinks, and would keep a damaged regular file.
    with suppress(OSError):
        if not (cached := _folder(name) / file).is_symlink():
            cached.unlink()
    revision = _DEFAULT_REVISION if name == DEFAULT_MODEL else None
    try:
        hf_hub_download(name, file, revision=revision, cache_dir=_hub_cache(), force_download=True)
    except (HfHubHTTPError, ValueError) as error:
        # A 404 from a mirror lacks Hugging Face's own header, so the client wraps it in a
        # ValueError. Unwrap it to recognise a missing file.
        refusal = error.__cause__ if isinstance(error, ValueError) else error
        if isinstance(refusal, HfHubHTTPError) and refusal.response.status_code == 404:
            return False
        raise
    return True


def keep_from_pruning() -> None:
    """Write a ref to the default model's revision, so that `hf cache prune` does not delete it."""
    refs = _repository(DEFAULT_MODEL) / "refs"
    refs.mkdir(exist_ok=True)
    (refs / "budmem").write_text(_DEFAULT_REVISION, "utf-8")


def is_on_hub(name: str) -> bool:
    """Whether a model name has the form `owner/model`, and so means a Hugging Face model.

    Such a name is never taken for a local folder, even if the folder exists. Otherwise an untrusted
    repository could supply its own model, by including a folder with that name.
    """
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name))


def _folder(name: str) -> Path:
    if not is_on_hub(name):
        return Path(name).expanduser()
    revision = _DEFAULT_REVISION
    if name != DEFAULT_MODEL:
        revision = (_repository(name) / "refs/main").read_text("utf-8").strip()
    return _repository(name) / "snapshots" / revision


def _repository(name: str) -> Path:
    return _hub_cache() / f"models--{name.replace('/', '--')}"


def _hub_cache() -> Path:
    """Return the folder in which huggingface_hub caches models.

    The path is worked out here, because importing huggingface_hub takes longer than a whole search.
    """
    return _path_from("HF_HUB_CACHE", _path_from("HUGGINGFACE_HUB_CACHE", _hub_home() / "hub"))


def assets() -> Path:
    """Return budmem's folder in Hugging Face's assets cache, for files derived from a model."""
    return _path_from("HF_ASSETS_CACHE", _hub_home() / "assets") / "budmem"


def _hub_home() -> Path:
    return _path_from("HF_HOME", _path_from("XDG_CACHE_HOME", "~/.cache") / "huggingface")


def _path_from(variable: str, default: str | Path) -> Path:
    return Path(os.path.expandvars(os.environ.get(variable) or default)).expanduser()
