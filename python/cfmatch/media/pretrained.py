"""A column that goes through a pretrained encoder. torch is loaded only to embed."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partialmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cfmatch._checks import require_whole
from cfmatch._imports import check_device, import_extra
from cfmatch.errors import CfmatchError, InputError
from cfmatch.media.base import Media, in_batches

SAFELY = {"trust_remote_code": False, "local_files_only": True}
_RECIPE = b"1"  # changes with the way in which a value becomes a vector
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]


def setting(path: Path, name: str) -> Any:
    """From one of a model's JSON files, which it need not have."""
    return json.loads(path.read_bytes()).get(name) if path.is_file() else None


@dataclass(frozen=True)
class Pretrained(Media):
    model: str
    device: str = field(default="cpu", kw_only=True)
    batch_size: int = field(default=32, kw_only=True)
    cache: str | None = field(default=None, kw_only=True)

    extra: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("batch_size", self.batch_size, 1)
        wanted = {
            "model": "a model's name on the hub, or its folder",
            "device": "'cpu', or a name such as 'cuda'",
            "cache": "a folder, or None",
        }
        for name, way in wanted.items():
            value = getattr(self, name)
            if isinstance(value, os.PathLike):
                object.__setattr__(self, name, os.path.abspath(os.path.expanduser(value)))
            elif not (isinstance(value, str) and value) and (name, value) != ("cache", None):
                raise InputError(f"{name} is {value!r:.60}. Use {way}.")

    def library(self, name: str) -> Any:
        return import_extra(name, f"Embedding column {self.column!r}", self.extra)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (CfmatchError, MemoryError):
            raise
        except Exception as error:  # the hub, the file readers and torch each have their own
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"The model {self.model!r} for column {self.column!r} cannot be used "
                f"({reason:.300}). Give the hub name or the folder of a transformers "
                f"{self.extra} encoder with safetensors weights and no code of its own."
            ) from error

    def folder(self) -> Path:
        """Where the model's files are. Only settings and safetensors weights are fetched."""
        if (given := Path(self.model).expanduser()).is_dir():
            return given
        hub = self.library("huggingface_hub")
        with self._loading():
            name, _, revision = self.model.partition("@")
            found = hub.snapshot_download(
                name, revision=revision or None, allow_patterns=_FILES, tqdm_class=_slow_bar()
            )
        return Path(found)

    def pinned_to(self, folder: Path) -> "Pretrained":
        """The hub names a model's folder after its commit."""
        if folder == Path(self.model).expanduser():
            return self
        return replace(self, model=f"{self.model.partition('@')[0]}@{folder.name}")

    def load(self, folder: Path) -> Any:
        """The network, on its device."""
        with self._loading():
            if setting(folder / "config.json", "transformers_weights"):  # it may name a pickle
                raise ValueError("its config.json names a weights file of its own")
        check_device(self.library("torch"), self.device)
        transformers = self.library("transformers")
        with self._loading(), _quiet(transformers.logging):
            network, report = transformers.AutoModel.from_pretrained(
                folder,
                use_safetensors=True,
                dtype="float32",
                attn_implementation="eager",  # a model's own choice may name code on the hub
                output_loading_info=True,
                **SAFELY,
            )
            # transformers fills what is lacking with random numbers. The pooler is not used.
            if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
                raise ValueError(f"its weights lack {lacking[0]}")
            return network.to(self.device).eval()

    def run(
        self,
        forward: Callable[[Any], Any],
        batches: Sequence[Sequence[Any]],
        threads: int | None,
        progress: bool,
    ) -> np.ndarray:
        torch = self.library("torch")

        def work(batch: Any) -> np.ndarray:
            torch.set_num_threads(1)  # so that no sum depends on the number of cores
            with self._loading(), torch.inference_mode():
                vectors = forward(batch).cpu().numpy()
                if not np.isfinite(vectors).all():
                    raise ValueError("it gives numbers that are not finite")
                return vectors

        before = torch.get_num_threads()
        try:
            workers = threads if self.device == "cpu" else 2  # one prepares while one runs
            return in_batches(work, batches, f"Embedding {self.column}", workers, progress)
        finally:
            torch.set_num_threads(before)

    def remembered(
        self, folder: Path, digests: list[bytes], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """A vector for each digest. `compute` gets the positions that the cache does not hold."""
        if self.cache is None:
            return compute(list(range(len(digests))))
        path = Path(self.cache).expanduser() / f"{self.extra}-{_fingerprint(folder)}.sqlite"
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            with closing(sqlite3.connect(path, timeout=60)) as store, store:
                store.execute("create table if not exists vectors (digest primary key, vector)")
                ask = "select vector from vectors where digest = ?"
                found = [(store.execute(ask, [key]).fetchone() or [None])[0] for key in digests]
                if new := [i for i, vector in enumerate(found) if vector is None]:
                    for i, vector in zip(new, compute(new), strict=True):
                        found[i] = vector.astype("<f4").tobytes()
                    rows = [(digests[i], found[i]) for i in new]
                    store.executemany("insert or replace into vectors values (?, ?)", rows)
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"The cache {str(path)!r} cannot be used ({error}). Delete it, or give another "
                "folder as cache."
            ) from error
        return np.stack([np.frombuffer(vector, "<f4") for vector in found])


def _fingerprint(folder: Path) -> str:
    """By content: a model that is retrained in place must not meet its old vectors."""
    whole = hashlib.sha256(_RECIPE)
    for path in sorted(path for pattern in _FILES for path in folder.rglob(pattern)):
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]


def _slow_bar() -> type:
    """A bar for a real download, and none for files that are there already."""
    from huggingface_hub.utils import tqdm

    return type("Bar", (tqdm,), {"__init__": partialmethod(tqdm.__init__, delay=2)})


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Loading prints a bar, and a table of the task heads that are left out."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
