"""A model's files: finding them without loading anything, and downloading them."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from budmem.config import Config
from budmem.errors import BudmemError, InvalidInputError, warn

DEFAULT_MODEL = Config().model
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER = "tokenizer.json"
# In these two files, sentence-transformers says how a model pools, and what prefixes it expects.
POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")


def locate(name: str) -> tuple[Path, Path] | None:
    """A model's folder and its ONNX file, on this machine."""
    with suppress(OSError, ValueError, RuntimeError):  # RuntimeError: an unknown ~user
        folder = _folder(name)
        return next(
            ((folder, folder / file) for file in _GRAPHS if (folder / file).is_file()), None
        )
    return None


def weights_beside(graph: str) -> list[str]:
    """The names that exporters give to weights which they keep outside an ONNX file."""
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
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        hint = f"\nFor the folder of that name, write ./{name}" if os.path.isdir(name) else ""
        raise BudmemError(f"Cannot download the model {name}: {reason(error)}{hint}") from error


def reason(error: Exception) -> str:
    """One line on why a library failed. The hub's own message is often only "see above"."""
    cause = error.__cause__ or error
    return str(cause).strip().partition("\n")[0] or type(cause).__name__


def _download_file(name: str, file: str) -> bool:
    """Download a file anew, and return whether the model has it."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    with suppress(OSError):  # some hub clients replace only links, and would keep a damaged file
        if not (cached := _folder(name) / file).is_symlink():
            cached.unlink()
    revision = _DEFAULT_REVISION if name == DEFAULT_MODEL else None
    try:
        hf_hub_download(name, file, revision=revision, cache_dir=_hub_cache(), force_download=True)
    except (HfHubHTTPError, ValueError) as error:
        # A mirror's 404 lacks the hub's own header, and is then wrapped in a ValueError.
        refusal = error.__cause__ if isinstance(error, ValueError) else error
        if isinstance(refusal, HfHubHTTPError) and refusal.response.status_code == 404:
            return False
        raise
    return True


def keep_from_pruning() -> None:
    """Give the default model's revision a name, since `hf cache prune` deletes any without one."""
    refs = _repository(DEFAULT_MODEL) / "refs"
    refs.mkdir(exist_ok=True)
    (refs / "budmem").write_text(_DEFAULT_REVISION, "utf-8")


def is_on_hub(name: str) -> bool:
    """Decide by spelling alone: a cloned repository could hold a folder with the model's name."""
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
    """Where huggingface_hub keeps models. Importing it to ask would take longer than a search."""
    return _path_from("HF_HUB_CACHE", _path_from("HUGGINGFACE_HUB_CACHE", _hub_home() / "hub"))


def assets() -> Path:
    """budmem's folder in the place that Hugging Face sets aside for files made from models."""
    return _path_from("HF_ASSETS_CACHE", _hub_home() / "assets") / "budmem"


def _hub_home() -> Path:
    return _path_from("HF_HOME", _path_from("XDG_CACHE_HOME", "~/.cache") / "huggingface")


def _path_from(variable: str, default: str | Path) -> Path:
    return Path(os.path.expandvars(os.environ.get(variable) or default)).expanduser()
