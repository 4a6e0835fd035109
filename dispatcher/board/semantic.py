"""Closeness in meaning, from a sentence-embedding model. Needs the `semantic` extra."""

import hashlib
import importlib.util
import threading
from array import array
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from dispatcher.errors import MissingExtra

if TYPE_CHECKING:
    from fastembed import TextEmbedding

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_BATCH = 32
# As many as a type retains by default: a smaller cache would miss every time on a full scan.
_REMEMBERED = 1_000_000
_registering = threading.Lock()


class SemanticModel:
    """Scores payloads against an app's phrases. It blocks, so call it from a thread.

    A text is embedded once and scored against every phrase at that time. Only the scores are kept,
    which take a tenth of the memory that vectors would.
    """

    def __init__(self, source: str, queries: Iterable[str]) -> None:
        if importlib.util.find_spec("fastembed") is None:
            raise MissingExtra("semantic_match=", "semantic")
        if source.startswith(("/", ".", "~")) and not Path(source).expanduser().is_dir():
            raise ValueError(f"The semantic model's folder {source} does not exist")
        self._source = source
        self._queries = sorted(set(queries))
        self._lock = threading.Lock()
        self._model: TextEmbedding | None = None
        self._scores: OrderedDict[bytes, array[float]] = OrderedDict()
        self.embedded = 0
        """How many texts have gone through the model."""

    def scores(self, query: str, payloads: Sequence[BaseModel]) -> list[float]:
        column = self._queries.index(query)
        texts = [text_of(payload).encode(errors="replace") for payload in payloads]
        digests = [hashlib.blake2b(text, digest_size=16).digest() for text in texts]
        with self._lock:
            new = {d: t for d, t in zip(digests, texts, strict=True) if d not in self._scores}
            if new:
                self._scores.update(zip(new, self._embed(new.values()), strict=True))
            found = [self._scores[digest][column] for digest in digests]
            while len(self._scores) > _REMEMBERED:
                self._scores.popitem(last=False)
        return found

    def _embed(self, texts: Iterable[bytes]) -> Iterator["array[float]"]:
        if self._model is None:
            model = _load(self._source)
            self._phrases = [each / (each @ each) ** 0.5 for each in model.embed(self._queries)]
            self._model = model
        for vector in self._model.embed([text.decode() for text in texts], batch_size=_BATCH):
            self.embedded += 1
            length = float(vector @ vector) ** 0.5 or 1.0
            yield array("f", [float(vector @ phrase) / length for phrase in self._phrases])


def text_of(payload: BaseModel) -> str:
    """The payload's text values. Field names and numbers would only blur their meaning."""
    return "\n".join(_strings(payload)) or payload.model_dump_json()


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, BaseModel):
        yield from _strings([item for _, item in value])
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, set | frozenset):
        yield from sorted(_strings(list(value)))


def _load(source: str) -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    folder = Path(source).expanduser()
    name = DEFAULT_MODEL if folder.is_dir() else source
    with _registering:
        known = {model["model"].lower() for model in TextEmbedding.list_supported_models()}
        if name.lower() not in known:
            # The usual ONNX export of a sentence-transformers model. `dim` is only descriptive.
            TextEmbedding.add_custom_model(
                name,
                pooling=PoolingType.MEAN,
                normalization=True,
                sources=ModelSource(hf=name),
                dim=384,
                model_file="onnx/model.onnx",
            )
    try:
        return TextEmbedding(name, specific_model_path=str(folder) if folder.is_dir() else None)
    except Exception as error:
        raise RuntimeError(
            f"Cannot load the semantic model {source}: {error}. Set DISPATCHER_SEMANTIC_MODEL to "
            "a name on the model hub, or to a folder with onnx/model.onnx and its tokenizer files."
        ) from error
