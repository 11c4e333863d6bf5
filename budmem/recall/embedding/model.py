"""The embedding model: loading it, and turning text into vectors."""

import hashlib
import logging
import mmap
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

from budmem.errors import BudmemError
from budmem.recall.embedding.model_files import DEFAULT_MODEL, download, locate

_DEFAULT_DIGEST = "c2ea22b656c81edd"
RECENT_TEXTS = 320  # whose vectors are kept in memory


# The default model was trained on 128 tokens, two of them markers. Windows overlap by about a
# sentence.
WINDOW = 126
STRIDE = 96
# Hashing all the weights would slow every search. This step still meets every disk sector.
_DIGEST_STEP = 251
# English encoders have 30,000 to 50,000 tokens, and multilingual encoders 120,000 or more.
_MULTILINGUAL_VOCABULARY = 100_000

_UNRELATED = (
    "Water the tomatoes early in the morning.",
    "The compiler inlines small functions.",
    "Who conducted the orchestra last night?",
    "interest rates and inflation",
    "Never leave a child alone in the bath, even for a moment.",
    "Our train to the coast was cancelled because of snow.",
    "He scored twice in the second half.",
    "How do enzymes break down starch?",
    "medieval castle architecture",
    "Please sign both copies of the lease and return one.",
)

Floats = NDArray[np.float32]
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Embedding:
    """A text as unit vectors: for the whole, for each chunk, and for each token in `ids`.

    Chunk n holds the `WINDOW` tokens from n * `STRIDE` on.
    """

    pooled: Floats
    tokens: Floats
    ids: NDArray[np.int32]
    chunks: Floats


class Model:
    """An ONNX text encoder with its tokenizer. `digest` changes whenever their files do."""

    def __init__(self, name: str, digest: str, weights: Path, tokenizer: Path) -> None:
        self.name, self.digest = name, digest
        # Loading the tokenizer and the weights takes about equally long, and both release the GIL.
        with ThreadPoolExecutor(1) as pool:
            compiling = pool.submit(_compile_tokenizer, tokenizer)
            self._session = _start_session(weights)
            self._tokenizer = compiling.result()
        # Cached, because one query is embedded for each store that is searched.
        self.embed_one = lru_cache(maxsize=RECENT_TEXTS)(lambda text: self.embed([text])[0])
        self._continues = cache(self._continues_a_word)
        self._inputs = [item.name for item in self._session.get_inputs()]
        marked, bare = self._tokenizer.encode("a").ids, self.encode("a")
        start = marked.index(bare[0])
        self._opening, self._closing = marked[:start], marked[start + len(bare) :]
        # Some tokenizers mark a word's first piece. WordPiece marks the later pieces instead.
        self._marks_starts = self.split("a a")[-1] != "a"
        self.multilingual = self._tokenizer.get_vocab_size() > _MULTILINGUAL_VOCABULARY
        self.is_default = digest == _DEFAULT_DIGEST
        self.dimensions: int = self._run([]).shape[1]
        self._offset = (
            np.zeros(self.dimensions, np.float32) if self.is_default else self._shared_part()
        )

    def embed(self, texts: Sequence[str]) -> list[Embedding]:
        """Embed each text separately: a quantised model's vectors depend on the rest of a batch."""
        if len(texts) < 2:
            return [self._embed(text) for text in texts]
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            return list(pool.map(self._embed, texts))

    def encode(self, text: str) -> list[int]:
        whole = text.encode(errors="replace").decode()  # the tokenizer refuses a lone surrogate
        return self._tokenizer.encode(
            whole, add_special_tokens=False, encode_special_tokens=True
        ).ids

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """How the tokenizer spells each token."""
        return self._tokenizer.decode_tokens(ids)

    def split(self, text: str) -> list[str]:
        """The tokens of a text, as the tokenizer spells them."""
        return self.pieces(self.encode(text))

    def word_starts(self, ids: Sequence[int]) -> list[int]:
        """The places in `ids` where a word or a punctuation mark begins."""
        return [n for n, continues in enumerate(map(self._continues, ids)) if not (n and continues)]

    def _continues_a_word(self, token: int) -> bool:
        (piece,) = self.pieces([token])
        return piece.isalnum() and piece[0] != "Ġ" if self._marks_starts else piece.startswith("##")

    def spell(self, ids: Sequence[int]) -> str:
        """The text of one word's tokens. It is empty where the tokenizer did not know the word."""
        return self._tokenizer.decode(ids).strip()

    def _embed(self, text: str) -> Embedding:
        ids = self.encode(text)
        tokens = np.zeros((len(ids), self.dimensions), np.float32)
        chunks = []
        for start in chunk_starts(len(ids)):
            window = ids[start : start + WINDOW]
            states = self._run(window) - self._offset
            tokens[start : start + WINDOW] += states[len(self._opening) :][: len(window)]
            chunks.append(states.mean(axis=0))
        pooled = unit(np.array(chunks))
        return Embedding(unit(pooled.mean(axis=0)), unit(tokens), np.array(ids, np.int32), pooled)

    def _shared_part(self) -> Floats:
        """What the vectors of unrelated texts have in common.

        Thresholds are set for the default model, where this part is nearly zero. Without
        subtracting it, some other models find any two texts alike.
        """
        vectors = np.array([self._run(self.encode(text)).mean(axis=0) for text in _UNRELATED])
        mean = vectors.mean(axis=0)
        products = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
        # The mean of a small sample is too long, since it includes each vector's product with
        # itself. Rescale it by the products between different vectors.
        return np.asarray(mean * max(0, products.mean()) / (mean @ mean), np.float32)

    def _run(self, window: list[int]) -> Floats:
        ids = np.array([self._opening + window + self._closing], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        states = self._session.run(None, {name: given[name] for name in self._inputs})[0]
        return np.asarray(states[0], np.float32)


def chunk_starts(tokens: int) -> range:
    return range(0, max(1, tokens - (WINDOW - STRIDE)), STRIDE)


def unit(vectors: Floats) -> Floats:
    """Scale a vector, or each row, to length one. Zero stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(lengths, 1e-9), np.float32)


_open = lru_cache(maxsize=1)(Model)  # all the stores of a process share it


def load(name: str) -> Model | None:
    """Load a model from a folder or the Hugging Face cache, offline. None if missing or damaged."""
    if not (files := locate(name)):
        return None
    try:
        digest = _digest(*files)
        if name == DEFAULT_MODEL and digest != _DEFAULT_DIGEST:
            raise ValueError("its files are not the published ones")
        return _open(name, digest, *files)
    except Exception as error:  # onnxruntime's errors share no narrower base
        log.debug("Cannot load the model %s: %r", name, error)
        return None


def fetch(name: str) -> Model:
    """Load a model, after downloading it if it is missing or damaged. huggingface_hub draws the
    progress bar.
    """
    if model := load(name):
        return model
    download(name)
    if model := load(name):
        return model
    raise BudmemError(f"The model {name} was downloaded but does not load as an ONNX text encoder.")


def _digest(weights: Path, tokenizer: Path) -> str:
    with weights.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return hashlib.sha256(data[::_DIGEST_STEP] + tokenizer.read_bytes()).hexdigest()[:16]


def _compile_tokenizer(path: Path) -> CompiledTokenizer:
    tokenizer = Tokenizer.from_file(path)
    tokenizer.padding = tokenizer.truncation = None
    return tokenizer.compile()


def _start_session(weights: Path) -> Any:
    # Official builds report usage over the network unless this is set before they load.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a pool costs more to start than it saves on one short text
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
