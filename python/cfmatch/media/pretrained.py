"""A column that goes through a pretrained encoder. torch is loaded only to embed."""

import copy
import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field, fields
from functools import partialmethod
from pathlib import Path
from threading import Semaphore
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cfmatch._checks import require_whole
from cfmatch._imports import check_device, import_extra
from cfmatch.errors import CfmatchError, InputError
from cfmatch.media.base import Mapper, Media, Vectors, in_batches

SAFELY = {"trust_remote_code": False, "local_files_only": True}
WEIGHTS = {
    "use_safetensors": True,
    "dtype": "float32",
    "attn_implementation": "eager",  # a model's own choice may name code on the hub
}
FIRST_RECIPE, _RECIPE = 1, 2  # a recipe is the way in which a value becomes a vector
_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors", "*/model*.safetensors"]
# Without these, tokenizers and the loading of weights each start a pool of threads of their own.
_NO_POOLS = {"TOKENIZERS_PARALLELISM": "false", "HF_DEACTIVATE_ASYNC_LOAD": "1"}
_ROUNDING = 1e-4  # of a vector's largest number; an accelerator's sums vary from run to run


def setting(path: Path, name: str) -> Any:
    """From one of a model's JSON files, which it need not have."""
    return json.loads(path.read_bytes()).get(name) if path.is_file() else None


@dataclass(frozen=True)
class Pretrained(Media):
    model: str
    device: str = field(default="cpu", kw_only=True)
    batch_size: int = field(default=32, kw_only=True)
    cache: str | None = field(default=None, kw_only=True)
    # A saved fit must meet new rows with the recipe that it learned on. Loading runs no
    # constructor, so a file without this field takes the default, and a new object the latest.
    recipe: int = field(default=FIRST_RECIPE, init=False, repr=False)

    extra: ClassVar[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "recipe", _RECIPE)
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

    def as_given(self, values: pd.Series) -> Vectors:
        """Return the column's ready-made vectors, on which no option of an encoder could act."""
        options = [each for each in fields(self) if each.init and each.name != "column"]
        given = [f"{each.name}=" for each in options if getattr(self, each.name) != each.default]
        if given and self.recipe != FIRST_RECIPE:
            raise InputError(
                f"Column {self.column!r} holds ready-made vectors, so no encoder runs and "
                f"{', '.join(given)} would have no effect. Use "
                f"{type(self).__name__}({self.column!r}) alone, or give the values to be embedded."
            )
        return super().as_given(values)

    def library(self, name: str) -> Any:
        return import_extra(name, f"Embedding column {self.column!r}", self.extra)

    @contextmanager
    def blaming_model(self) -> Iterator[None]:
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
        with self.blaming_model():
            name, _, revision = self.model.partition("@")
            found = hub.snapshot_download(
                name,
                revision=revision or None,
                allow_patterns=_FILES,
                max_workers=1,
                tqdm_class=_slow_bar(),
            )
        return Path(found)

    def pinned_to(self, folder: Path, **learned: Any) -> Self:
        """Return a copy that names the model's commit, and holds what the fit has `learned`."""
        pinned = copy.copy(self)  # the constructor would move it to the latest recipe
        vars(pinned).update(learned)
        if folder != Path(self.model).expanduser():  # the hub names a folder after its commit
            vars(pinned)["model"] = f"{self.model.partition('@')[0]}@{folder.name}"
        return pinned

    @contextmanager
    def confined(self) -> Iterator[None]:
        """Keep the libraries quiet, and each to the thread that calls it."""
        torch = self.library("torch")
        threads, environment = torch.get_num_threads(), {n: os.environ.get(n) for n in _NO_POOLS}
        try:
            torch.set_num_threads(1)
            os.environ.update(_NO_POOLS)
            check_device(torch, self.device)
            with _quiet(self.library("transformers").logging):
                yield
        finally:
            torch.set_num_threads(threads)
            for name, value in environment.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value

    def load(self, folder: Path) -> Any:
        """Return the network, on its device and with dropout off."""
        with self.blaming_model():
            refuse_named_weights(folder)
            network = complete(self.library("transformers").AutoModel, folder)
            return network.to(self.device).eval()

    def run(
        self,
        forward: Callable[[Any], Any],
        batches: Sequence[Sequence[Any]],
        jobs: Mapper,
        progress: bool,
    ) -> np.ndarray:
        """Return the batches' vectors, once the encoder has shown that it repeats itself."""
        torch = self.library("torch")
        # An accelerator's memory holds two batches: one is prepared while one runs.
        turn = nullcontext() if torch.device(self.device).type == "cpu" else Semaphore(2)

        def work(batch: Any) -> np.ndarray:
            torch.set_num_threads(1)  # each thread has a limit of its own
            with turn, self.blaming_model(), torch.inference_mode():
                vectors = forward(batch).cpu().numpy()
                if not np.isfinite(vectors).all():
                    raise ValueError("it gives numbers that are not finite")
                return vectors

        # The last note is the longest, and some encoders draw at random only on long ones.
        once, again = (work(batches[-1][-1:]) for _ in range(2))
        if np.abs(once - again).max() > _ROUNDING * np.abs(once).max():
            raise InputError(
                f"The model {self.model!r} for column {self.column!r} draws at random: one value "
                "gets a different vector each time. Fit with another model, or turn off the "
                "masking or sampling in its config.json."
            )
        return in_batches(work, batches, f"Embedding {self.column}", jobs, progress)

    def remembered(
        self, folder: Path, digests: list[bytes], compute: Callable[[list[int]], np.ndarray]
    ) -> np.ndarray:
        """A vector for each digest. `compute` gets the positions that the cache does not hold."""
        if self.cache is None:
            return compute(list(range(len(digests))))
        if self.device != "cpu":  # a full cache must not hide a device that is not there
            check_device(self.library("torch"), self.device)
        fingerprint = _fingerprint(folder, self.recipe)
        path = Path(self.cache).expanduser() / f"{self.extra}-{fingerprint}.sqlite"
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


def refuse_named_weights(folder: Path) -> None:
    """Raise if the settings choose the weights file, which could then be a pickle."""
    if setting(folder / "config.json", "transformers_weights"):
        raise ValueError("its config.json names a weights file of its own")


def complete(kind: Any, folder: Path, **options: Any) -> Any:
    """Load a network, or raise if transformers would fill some weights with random numbers."""
    network, report = kind.from_pretrained(
        folder, output_loading_info=True, **WEIGHTS, **SAFELY, **options
    )
    if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):  # not used
        raise ValueError(f"its weights lack {lacking[0]}")
    return network


def _fingerprint(folder: Path, recipe: int) -> str:
    """By content: a model that is retrained in place must not meet its old vectors."""
    whole = hashlib.sha256(f"recipe {recipe}".encode())
    for path in sorted({path for pattern in _FILES for path in folder.rglob(pattern)}):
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
