"""Notes of any length, through a pretrained text encoder."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cfmatch.media.base import Unusable, Vectors, holds_vectors, nothing, of_one_length
from cfmatch.media.pretrained import SAFELY, Pretrained, setting

_WINDOW = 512  # tokens, if the model allows as many
_TOKENS = 64  # a batch holds `batch_size` notes of this length, or fewer longer ones
_READ = 1000  # notes that are split into tokens at a time, between looks at Ctrl-C
_PRINTED_VECTOR = re.compile(r"\s*\[(?=[^.]*\d\.)[\d\s,.e+-]{30,}\]\s*")  # as a CSV holds it


@dataclass(frozen=True)
class Text(Pretrained):
    """A column of notes, or of ready-made vectors. An empty note is missing.

    `model` is a name on the Hugging Face hub or a folder. A note that is longer than the model
    reads is embedded in pieces, which are averaged. `cache` is a folder to keep the vectors in.
    """

    model: str = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"

    extra: ClassVar[str] = "text"

    def embed(
        self, values: pd.Series, *, threads: int | None = None, progress: bool = False
    ) -> Vectors:
        if holds_vectors(values):
            return self.as_given(values)
        notes, _, codes = self.distinct(values, _note)
        if not notes:
            return nothing(codes)
        folder = self.folder()
        distinct = self.remembered(
            folder,
            [hashlib.sha256(note.encode()).digest() for note in notes],
            lambda new: self._encode(folder, [notes[i] for i in new], threads, progress),
        )
        return Vectors(distinct, codes, pinned=self.pinned_to(folder))

    def _encode(
        self, folder: Path, notes: list[str], threads: int | None, progress: bool
    ) -> np.ndarray:
        torch = self.library("torch")
        network = self.load(folder)
        with self._loading():
            tokenizer = self.library("transformers").AutoTokenizer.from_pretrained(folder, **SAFELY)
            window = min(
                setting(folder / "sentence_bert_config.json", "max_seq_length") or _WINDOW,
                getattr(network.config, "max_position_embeddings", _WINDOW),
                tokenizer.model_max_length,
            )
            by_first = pools_by_first_token(folder)
            pieces, owners, weights = _pieces(tokenizer, notes, window)
        encoder = network.get_encoder() if network.config.is_encoder_decoder else network

        def forward(batch: list[int]) -> Any:
            tokens = torch.from_numpy(np.stack([pieces[i] for i in batch])).long().to(self.device)
            states = encoder(input_ids=tokens).last_hidden_state
            return states[:, 0].clone() if by_first else states.mean(dim=1)

        batches = of_one_length(
            [len(piece) for piece in pieces],
            lambda length: min(self.batch_size, self.batch_size * _TOKENS // length),
        )
        order = np.concatenate(batches)
        vectors = _unit(self.run(forward, batches, threads, progress))[np.argsort(order)]
        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        return _unit(np.add.reduceat(vectors * np.array(weights, np.float32)[:, None], starts))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def _note(value: Any) -> str | None:
    if not isinstance(value, str):
        if isinstance(value, list | tuple | np.ndarray) and not np.size(value):
            return None
        raise Unusable(f"{value!r:.60} is not text. Give a string, or a missing value.")
    try:
        value.encode()
    except UnicodeError:
        raise Unusable("it is not valid Unicode. Read the file in its own encoding.") from None
    if _PRINTED_VECTOR.fullmatch(value):
        raise Unusable(
            f"{value!r:.60} is a vector written as text. Turn it into a list of numbers, or keep "
            "the table in a format with lists, such as Parquet."
        )
    return value.strip() or None


def pools_by_first_token(folder: Path) -> bool:
    """sentence-transformers has spelled this in two ways."""
    path = folder / "1_Pooling/config.json"
    return bool(setting(path, "pooling_mode_cls_token")) or setting(path, "pooling_mode") == "cls"


def _pieces(
    tokenizer: Any, notes: list[str], window: int
) -> tuple[list[np.ndarray], list[int], list[int]]:
    """Each note's tokens in even pieces that fit the window, each piece's note, and its size."""
    marked = tokenizer("a", return_special_tokens_mask=True)
    plain = np.flatnonzero(np.array(marked["special_tokens_mask"]) == 0)
    head, tail = marked["input_ids"][: plain[0]], marked["input_ids"][plain[-1] + 1 :]
    room = window - len(head) - len(tail)
    pieces, owners, sizes = [], [], []
    for start in range(0, len(notes), _READ):
        read = tokenizer(
            notes[start : start + _READ],
            add_special_tokens=False,
            truncation=False,
            split_special_tokens=True,  # "[SEP]" in a note is text
            verbose=False,
        )
        for owner, tokens in enumerate(read["input_ids"], start):
            count = max(-(-len(tokens) // room), 1)
            for i in range(count):
                part = tokens[i * len(tokens) // count : (i + 1) * len(tokens) // count]
                pieces.append(np.array(head + part + tail, np.int32))
                owners.append(owner)
                sizes.append(max(len(part), 1))
    return pieces, owners, sizes
