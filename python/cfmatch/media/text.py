"""Notes of any length, through a pretrained text encoder."""

import hashlib
import operator
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from cfmatch.errors import InputError
from cfmatch.media.base import Mapper, Unusable, Vectors, holds_vectors, nothing, of_one_length
from cfmatch.media.pretrained import FIRST_RECIPE, Pretrained
from cfmatch.media.readers import Reader, declared_reader, first_reader

_TOKENS = 64  # a batch holds `batch_size` notes of this length, or fewer longer ones
_READ = 1000  # notes that are split into tokens at a time, between looks at Ctrl-C
_PRINTED_VECTOR = re.compile(r"\s*\[(?=[^.]*\d\.)[\d\s,.e+-]{30,}\]\s*")  # as a CSV holds it
_NOT_LETTERS = re.compile(r"[\W\d_]+")
_LOST_LETTERS = 0.1  # a note that loses a larger share of its letters is unread
_UNREAD_ROWS = 0.1  # a column with a larger share of unread notes is refused


@dataclass(frozen=True)
class Text(Pretrained):
    """A column of notes, or of ready-made vectors. An empty note is missing.

    `model` is a name on the Hugging Face hub or a folder, and its own prompt, pooling and further
    layers are applied. A note that is longer than the model reads is embedded in pieces, which are
    averaged. `cache` is a folder to keep the vectors in.
    """

    model: str = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"

    extra: ClassVar[str] = "text"

    def embed(self, values: pd.Series, *, jobs: Mapper = map, progress: bool = False) -> Vectors:
        if holds_vectors(values):
            return self.as_given(values)
        notes, _, codes = self.distinct(values, _note)
        if not notes:
            return nothing(codes)
        folder = self.folder()
        found = self.remembered(
            folder,
            [hashlib.sha256(note.encode()).digest() for note in notes],
            lambda new: self._encode(folder, [notes[i] for i in new], jobs, progress),
        )
        distinct, lost, pinned = found[:, :-1], found[:, -1], self.pinned_to(folder)
        if self.recipe == FIRST_RECIPE:
            return Vectors(distinct, codes, pinned=pinned)
        remarks = self._check_letters(values, np.r_[lost, np.nan][codes])
        return Vectors(distinct, codes, remarks, pinned=pinned, unread=lost > _LOST_LETTERS)

    def _check_letters(self, values: pd.Series, lost: np.ndarray) -> tuple[str, ...]:
        """Refuse a column that the encoder cannot read, and describe a smaller loss.

        `lost` is the share of each row's letters that the encoder lacks, or NaN without a note.
        """
        unread, rows = np.flatnonzero(lost > _LOST_LETTERS), np.count_nonzero(lost >= 0)
        way_out = "Give a model= that knows their script, such as a multilingual one"
        if len(unread) > _UNREAD_ROWS * rows:
            raise InputError(
                f"In column {self.column!r}, {len(unread):,} of the {rows:,} notes are written in "
                f"characters that the model {self.model!r} lacks, the first at position "
                f"{values.index[unread[0]]}. Different notes would get the same vector. "
                f"{way_out}; or translate them."
            )
        if not (affected := np.count_nonzero(lost > 0)):
            return ()
        return (
            f"In column {self.column!r}, {affected:,} of the {rows:,} notes hold characters that "
            f"the encoder lacks, and {len(unread):,} lose over a tenth of their letters. What "
            f"those characters say is not adjusted for. {way_out}.",
        )

    def _encode(self, folder: Path, notes: list[str], jobs: Mapper, progress: bool) -> np.ndarray:
        """Return each note's vector and, in a last column, the share of its letters that is lost.

        They are one row so that a cache keeps both.
        """
        torch, first = self.library("torch"), self.recipe == FIRST_RECIPE
        with self.confined():
            with self.blaming_model():
                reader = (first_reader if first else declared_reader)(self, folder)
                pieces = _split(reader, notes)

            def forward(batch: list[int]) -> Any:
                tokens = torch.from_numpy(np.stack([pieces.tokens[i] for i in batch]))
                return reader.forward(tokens.long().to(self.device))

            batches = of_one_length(
                [len(tokens) for tokens in pieces.tokens],
                lambda length: min(self.batch_size, self.batch_size * _TOKENS // length),
            )
            vectors = self.run(forward, batches, jobs, progress)
        vectors = vectors[np.argsort(np.concatenate(batches))]
        weights = np.array(pieces.sizes, np.float32)[:, None]

        def total(rows: np.ndarray) -> np.ndarray:
            return np.add.reduceat(rows * weights, pieces.starts)

        joined = _unit(total(_unit(vectors)))
        if not first:  # a plain mean would shrink the vector of a long note
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            joined *= total(lengths) / total(np.ones_like(lengths))
        return np.column_stack([joined, np.array(pieces.lost, np.float32)])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def _note(value: Any) -> str | None:
    if isinstance(value, bytes | bytearray | memoryview):
        value = _decoded(bytes(value))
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


def _decoded(data: bytes) -> str:
    with suppress(UnicodeError):
        if b"\0" not in data:  # UTF-16 can pass for UTF-8, but for its zeros
            return data.decode("utf-8-sig")
    raise Unusable(
        "it holds bytes that are not UTF-8 text. Decode the column from its own encoding, as in "
        "column.str.decode('cp1252')."
    )


class _Pieces(NamedTuple):
    tokens: list[np.ndarray]  # of each piece, with the prompt and the special tokens around them
    sizes: list[int]  # how many of each piece's tokens are the note's own
    starts: list[int]  # each note's first piece
    lost: list[float]  # the share of each note's letters that the encoder lacks


def _split(reader: Reader, notes: list[str]) -> _Pieces:
    """Split each note's tokens into even pieces that fit the window."""
    # What an empty note shares with another is what the model puts around every note.
    empty, short = reader.tokenize(["", "a"])
    before = _shared(empty, short)
    after = _shared(empty[before:][::-1], short[before:][::-1])
    if (room := reader.window - before - after) < 1:
        raise ValueError("its prompt leaves no room for a note")
    pieces = _Pieces([], [], [], [])
    for start in range(0, len(notes), _READ):
        some = notes[start : start + _READ]
        for note, tokens in zip(some, reader.tokenize(some), strict=True):
            end = len(tokens) - after
            head, own, tail = tokens[:before], tokens[before:end], tokens[end:]
            pieces.starts.append(len(pieces.tokens))
            pieces.lost.append(_lost_share(reader.tokenizer, note, own))
            count = max(-(-len(own) // room), 1)
            for i in range(count):
                part = own[i * len(own) // count : (i + 1) * len(own) // count]
                pieces.tokens.append(np.array(head + part + tail, np.int32))
                pieces.sizes.append(max(len(part), 1))
    return pieces


def _shared(first: list[int], second: list[int]) -> int:
    """Return the length of the start that two lists have in common."""
    return sum(takewhile(bool, map(operator.eq, first, second)))


def _lost_share(tokenizer: Any, note: str, tokens: list[int]) -> float:
    """Return the share of the note's letters that its tokens do not spell.

    Counting unknown tokens is not enough: one may stand for a whole sentence in a script without
    spaces, and some tokenizers drop what they lack.
    """
    kept = _letters(tokenizer.decode(tokens, skip_special_tokens=True))
    lost = max(_letters(note) - kept, tokens.count(tokenizer.unk_token_id))
    return lost / max(kept + lost, 1)


def _letters(text: str) -> int:
    """Count the letters, in a way that a tokenizer's changes of case and accent do not move."""
    return len(_NOT_LETTERS.sub("", unicodedata.normalize("NFKD", text.casefold())))
