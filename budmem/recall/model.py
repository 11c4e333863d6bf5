"""The embedding model: loading it, and turning text into vectors."""

import hashlib
import json
import mmap
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from budmem.errors import BudmemError, InvalidInputError
from budmem.recall import model_files
from budmem.recall.model_files import DEFAULT_MODEL, POOLING, PROMPTS, TOKENIZER

_DEFAULT_DIGEST, _DEFAULT_DIMENSIONS = "c2ea22b656c81edd", 384
RECENT_TEXTS = 320  # how many recent texts' embeddings are cached in memory
# Long texts are embedded in windows of `WINDOW` tokens, which overlap by about a sentence. The
# default model was trained on 128 tokens, two of which are the special start and end tokens.
WINDOW, STRIDE = 126, 96
# Hash only every 251st byte of the weights, since hashing them all would slow every search. That
# still samples every disk sector.
_DIGEST_STEP = 251
# A model with more tokens than this in its vocabulary is taken to be multilingual. English encoders
# have 30,000 to 50,000, and multilingual encoders 120,000 or more.
_MULTILINGUAL_VOCABULARY = 100_000
# After this many runs, switch to an ONNX session with prepacked weights. It takes 50 ms to create
# but runs faster, which pays off from here on.
_WORTH_PACKING = 100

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


class Embedding(NamedTuple):
    """A text's unit vectors: one for the whole text, one per token in `ids`, and one per chunk.

    Chunk n covers the `WINDOW` tokens that start at token n * `STRIDE`.
    """

    pooled: Floats
    tokens: Floats
    ids: list[int]
    chunks: Floats


class Model:
    """An ONNX text encoder with its tokenizer. `digest` changes whenever their files do."""

    def __init__(self, folder: Path, graph: Path, digest: str, is_optimised: bool = False) -> None:
        self.digest, self.is_default = digest, digest == _DEFAULT_DIGEST
        self.folder, self.graph, self.is_optimised = folder, graph, is_optimised
        self._runs = 0
        # If the graph is already optimised, turn off optimisation and prepacking. The weights are
        # then only memory-mapped, and loading takes 6 ms instead of 55.
        self._first_session = (
            _session(graph, "DISABLE_ALL", disable_prepacking="1")
            if is_optimised
            else self._packed_session
        )
        self.tokenizer = model_files.tokenizer(folder)
        # Cached, because a text that is compared with several stores would otherwise be embedded
        # again for each store.
        self.embed_one = lru_cache(RECENT_TEXTS)(self._embed)
        self._continues = cache(self._continues_a_word)
        self._inputs = [each.name for each in self._first_session.get_inputs()]
        marked, bare = self.tokenizer.encode("a").ids, self.encode("a")
        start = marked.index(bare[0])
        self._opening, self._closing = marked[:start], marked[start + len(bare) :]
        # Find out how the tokenizer shows word boundaries. Some prefix a word's first piece, while
        # WordPiece prefixes the later pieces with "##".
        self._marks_starts = self.tokenizer.decode_tokens(self.encode("a a"))[-1] != "a"
        self.multilingual = self.tokenizer.get_vocab_size() > _MULTILINGUAL_VOCABULARY
        prompts = _settings(folder / PROMPTS).get("prompts") or {}
        passage = prompts.get("passage") or prompts.get("document") or ""
        self._passage_prefix = self.encode(passage.strip())
        self._query_prefix = self.encode(prompts.get("query", "").strip())
        self._pooling = _pooling(_settings(folder / POOLING))
        self._token_offset = self._pooled_offset = np.zeros(_DEFAULT_DIMENSIONS, np.float32)
        if not self.is_default:
            samples = [self._run(self._passage_prefix + self.encode(text)) for text in _UNRELATED]
            self._token_offset = _shared_part(states.mean(axis=0) for states in samples)
            self._pooled_offset = _shared_part(map(self._pool, samples))
        self.dimensions = len(self._token_offset)

    def embed(self, texts: Sequence[str]) -> list[Embedding]:
        """Embed the texts in parallel threads, one text per model run.

        They are not batched, because a quantised model's vectors would depend on the rest of the
        batch.
        """
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            return list(pool.map(self._embed, texts))

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True).ids

    def can_read(self, terms: Sequence[str], share: float) -> bool:
        """Return whether the fraction of `terms` that the model cannot read is below `share`.

        For an English-only model, any non-ASCII term counts as unreadable, because such a model
        gives all non-Latin texts similar vectors.
        """
        foreign = 0 if self.multilingual else sum(not term.isascii() for term in terms)
        return foreign < share * len(terms)

    def word_starts(self, ids: Sequence[int]) -> list[int]:
        """Return the indexes in `ids` of the tokens that begin a word or a punctuation mark."""
        return [n for n, continues in enumerate(map(self._continues, ids)) if not (n and continues)]

    def _continues_a_word(self, token: int) -> bool:
        (piece,) = self.tokenizer.decode_tokens([token])
        return piece.isalnum() and piece[0] != "Ġ" if self._marks_starts else piece.startswith("##")

    def _embed(self, text: str, is_query: bool = False) -> Embedding:
        ids, prefix = self.encode(text), self._query_prefix if is_query else self._passage_prefix
        tokens = np.zeros((len(ids), self.dimensions), np.float32)
        chunks = []
        for start in chunk_starts(len(ids)):
            window = ids[start : start + WINDOW]
            states = self._run(prefix + window)
            own = states[len(self._opening + prefix) :][: len(window)]
            tokens[start : start + WINDOW] += own - self._token_offset
            chunks.append(self._pool(states) - self._pooled_offset)
        pooled = unit(np.array(chunks))
        return Embedding(unit(pooled.mean(axis=0)), unit(tokens), ids, pooled)

    def _pool(self, states: Floats) -> Floats:
        pooled: Floats = states[self._pooling].mean(axis=0)
        return pooled

    def _run(self, window: list[int]) -> Floats:
        """Run the model, and return a vector per token, including the start and end tokens."""
        ids = np.array([self._opening + window + self._closing], np.int64)
        given = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        if unknown := set(self._inputs) - given.keys():
            raise InvalidInputError(f"it needs the input {min(unknown)}, so it is no text encoder")
        self._runs += 1
        session = self._packed_session if self._runs > _WORTH_PACKING else self._first_session
        for output in session.run(None, {name: given[name] for name in self._inputs}):
            if output.shape[:-1] == ids.shape:
                return np.asarray(output[0], np.float32)
        raise InvalidInputError("none of its outputs has a vector for each token")

    @cached_property
    def _packed_session(self) -> Any:
        return _session(self.graph)


def _settings(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.exists() else {}


def _pooling(settings: dict[str, Any]) -> slice:
    """Return the slice of token vectors to average into a text's vector: first, last or all.

    `settings` is a sentence-transformers pooling config, in either of its two formats.
    """
    if settings.get("pooling_mode_cls_token") or settings.get("pooling_mode") == "cls":
        return slice(1)
    if settings.get("pooling_mode_lasttoken") or settings.get("pooling_mode") == "lasttoken":
        return slice(-1, None)
    return slice(None)


def _shared_part(unrelated: Iterable[Floats]) -> Floats:
    """Return the component that the vectors of unrelated texts have in common, to be subtracted.

    The similarity thresholds are tuned for the default model, where this component is nearly zero.
    Unless it is subtracted, some other models rate any two texts as similar.
    """
    vectors = np.array(list(unrelated))
    mean = vectors.mean(axis=0)
    products = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    # With so few vectors, their mean is longer than the true common component. That is because
    # `mean @ mean` includes each vector's dot product with itself. So scale the mean down, using
    # only the dot products between different vectors.
    return np.asarray(mean * max(0, products.mean()) / (mean @ mean), np.float32)


def chunk_starts(tokens: int) -> range:
    return range(0, max(1, tokens - (WINDOW - STRIDE)), STRIDE)


def unit(vectors: Floats) -> Floats:
    """Scale a vector, or each row, to length one. Zero stays zero."""
    scaled: Floats = vectors / np.sqrt(np.vecdot(vectors, vectors) + 1e-18)[..., None]
    return scaled


_open = lru_cache(maxsize=1)(Model)  # cached, so that all stores in a process share one model


def load(name: str) -> Model | None:
    """Load a model from a folder or the Hugging Face cache, without using the network.

    Return None if the model is missing or damaged.
    """
    with suppress(BudmemError):
        return open_model(name)
    return None


def open_model(name: str) -> Model:
    """Load a model without using the network, or raise an error that says why it does not load.

    InvalidInputError means that the files are intact but are not a usable text encoder.
    """
    try:
        if not (found := model_files.locate(name)):
            raise FileNotFoundError("its ONNX file is missing")
        folder, graph = found
        # If an intact optimised copy of the default model exists, load it and skip hashing the
        # original files.
        if name == DEFAULT_MODEL and (saved := _optimised(folder, _DEFAULT_DIGEST)):
            return _open(folder, saved, _DEFAULT_DIGEST, True)
        weights = [graph, *map(Path, model_files.weights_beside(str(graph)))]
        digest = _digest(weights, [folder / TOKENIZER, folder / POOLING, folder / PROMPTS])
        if name == DEFAULT_MODEL and digest != _DEFAULT_DIGEST:
            raise ValueError("its files are not the published ones")
        saved = _optimised(folder, digest)
        return _open(folder, saved or graph, digest, bool(saved))
    except Exception as error:  # onnxruntime's errors share no narrower base
        kind = InvalidInputError if isinstance(error, InvalidInputError) else BudmemError
        raise kind(f"The model {name} does not load: {model_files.reason(error)}.") from error


def fetch(name: str) -> Model:
    """Load a model, downloading it first if it is missing or damaged.

    Also save an optimised copy, so that later loads are faster.
    """
    try:
        model = open_model(name)
    except BudmemError as error:
        is_folder = model_files.locate(name) and not model_files.is_on_hub(name)
        # Downloading cannot fix an unsuitable model or a local folder, so give up.
        if isinstance(error, InvalidInputError) or is_folder:
            raise
        model_files.download(name)
        model = open_model(name)
    with suppress(OSError):  # the cache may be read-only
        if name == DEFAULT_MODEL:
            model_files.keep_from_pruning()
        if not model.is_optimised:
            _save_optimised(model)
    return model


def _digest(sampled: Iterable[Path], whole: Iterable[Path]) -> str:
    """Hash a sample of each `sampled` file and all of each `whole` file. Skip missing files."""
    digest = hashlib.sha256()
    for path in filter(Path.exists, sampled):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            digest.update(data[::_DIGEST_STEP])
    for path in filter(Path.exists, whole):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def _runtime() -> Any:
    # Turn off telemetry before the import, or official onnxruntime builds report usage over the
    # network.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def _session(graph: Path, level: str = "ENABLE_ALL", save_to: str = "", **settings: str) -> Any:
    options = _runtime().SessionOptions()
    # Use one thread: starting a thread pool takes longer than it saves on one short text.
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = getattr(_runtime().GraphOptimizationLevel, f"ORT_{level}")
    options.optimized_model_filepath = save_to
    for key, value in settings.items():
        options.add_session_config_entry(f"session.{key}", value)
    return _runtime().InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])


def _optimised_folder(digest: str) -> Path:
    return model_files.assets() / f"{digest}-{_runtime().__version__}"


def _checksum_file(saved: Path, model_folder: Path) -> Path:
    """Return the path of a marker file, named after a checksum of the saved model and tokenizer.

    The empty marker is created when the model is saved. If the files change later, so does the
    checksum, and the returned path does not exist.
    """
    return saved / _digest([saved / "weights"], [saved / "graph.onnx", model_folder / TOKENIZER])


def _optimised(model_folder: Path, digest: str) -> Path | None:
    """Return the path of a model's saved optimised graph, or None if it is missing or damaged."""
    saved = _optimised_folder(digest)
    with suppress(OSError, ValueError):  # mmap raises ValueError for an empty weights file
        if _checksum_file(saved, model_folder).exists():
            return saved / "graph.onnx"
    return None


def _save_optimised(model: Model) -> None:
    import shutil

    folder = _optimised_folder(model.digest)
    draft = folder.with_name(f"{folder.name}-{os.getpid()}")
    draft.mkdir(parents=True, exist_ok=True)
    # Ignore any failure, such as a full disk: without the copy, the model only loads more slowly.
    with suppress(Exception):
        # Do not use ENABLE_ALL, whose output is specific to this CPU: the home folder may be shared
        # between machines.
        _session(
            model.graph,
            "ENABLE_EXTENDED",
            str(draft / "graph.onnx"),
            optimized_model_external_initializers_file_name="weights",
        )
        _checksum_file(draft, model.folder).touch()
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    shutil.rmtree(draft, ignore_errors=True)
