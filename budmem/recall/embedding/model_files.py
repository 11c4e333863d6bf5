"""A model's files: finding them without loading anything, and downloading them."""

import logging
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from budmem.config import Config
from budmem.errors import BudmemError, InvalidInputError

log = logging.getLogger(__name__)

DEFAULT_MODEL = Config().model
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_TOKENIZER_FILE = "tokenizer.json"
_WEIGHT_FILES = (
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
)
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def locate(name: str) -> tuple[Path, Path] | None:
    """The weights and the tokenizer, in a folder or in the Hugging Face cache."""
    with suppress(OSError, ValueError, RuntimeError):  # RuntimeError: an unknown ~user
        folder = _folder(name)
        for file in _WEIGHT_FILES:
            if (folder / file).is_file():
                return folder / file, folder / _TOKENIZER_FILE
    return None


@cache
def tell_how_to_get(name: str) -> None:
    log.warning(
        "The model %s is missing or damaged, so only keywords are used. "
        "Run `budmem index` to get it.",
        name,
    )


def download(name: str) -> None:
    if not _is_hub_name(name):
        raise InvalidInputError(
            f"The model '{name}' is neither a Hugging Face name nor a folder with a "
            f"working {_TOKENIZER_FILE} and model.onnx. Correct or unset BUDMEM_MODEL."
        )
    try:
        _download(name)
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        cause = error.__cause__ or error  # the client's own message is often only "see above"
        reason = str(cause).strip().partition("\n")[0] or type(cause).__name__
        hint = f"\nFor the folder of that name, write ./{name}" if os.path.isdir(name) else ""
        raise BudmemError(f"Cannot download the model {name}: {reason}{hint}") from error


def _download(name: str) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    def get(file: str) -> None:
        revision = _DEFAULT_REVISION if name == DEFAULT_MODEL else None
        # The cached file did not load. Delete it, since some hub clients replace only links.
        with suppress(OSError):
            if not (cached := _folder(name) / file).is_symlink():
                cached.unlink()
        hf_hub_download(name, file, revision=revision, cache_dir=_hub_cache(), force_download=True)

    get(_TOKENIZER_FILE)
    for file in _WEIGHT_FILES:
        try:
            return get(file)
        except (HfHubHTTPError, ValueError) as error:
            # A mirror's 404 lacks the hub's own header, and a forced download then wraps it in a
            # ValueError.
            refusal = error.__cause__ if isinstance(error, ValueError) else error
            if not isinstance(refusal, HfHubHTTPError) or refusal.response.status_code != 404:
                raise
    raise FileNotFoundError("it has no ONNX file")


def _is_hub_name(name: str) -> bool:
    # Decide by spelling alone: a cloned repository could hold a folder with the model's name.
    return bool(_HUB_NAME.fullmatch(name))


def _folder(name: str) -> Path:
    if not _is_hub_name(name):
        return Path(name).expanduser()
    cached = _hub_cache() / f"models--{name.replace('/', '--')}"
    revision = (
        _DEFAULT_REVISION
        if name == DEFAULT_MODEL
        else (cached / "refs" / "main").read_text("utf-8").strip()
    )
    return cached / "snapshots" / revision


def _hub_cache() -> Path:
    """Where huggingface_hub keeps models. Importing it to ask would take longer than a search."""
    home = os.environ.get("HF_HOME") or os.path.join(
        os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface"
    )
    cache = (
        os.environ.get("HF_HUB_CACHE")
        or os.environ.get("HUGGINGFACE_HUB_CACHE")
        or os.path.join(home, "hub")
    )
    return Path(os.path.expandvars(cache)).expanduser()
