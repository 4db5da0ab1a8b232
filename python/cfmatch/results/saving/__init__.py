"""`save` and `load`, and the same as bytes."""

from functools import singledispatch
from typing import Any

from cfmatch import store
from cfmatch._files import PathLike, as_path, replacing
from cfmatch.errors import InputError
from cfmatch.store.container import SIGNATURE_BYTES, Parts, require_signature


@singledispatch
def plain(value: Any) -> Any:
    """What is saved in place of `value`. The cases are in `substitutes`."""
    return value


@singledispatch
def check(record: Any) -> None:
    """Raise ValueError at a loaded object that cannot be right. The cases are in `consistency`."""


class Saveable:
    def save(self, path: PathLike) -> None:
        """Write one file that `cfmatch.load` reads. It holds no code.

        A representation's file holds no rows of the history. Every other file holds each analysed
        unit's values in the columns that were used, so guard it as you would the table.

        Args:
            path: The file to write. One that exists is replaced only by a whole file.

        Examples:
            >>> fit.save("study.cfmatch")
        """
        with replacing(path) as file:
            file.writelines(saved_parts(self))


def saved_parts(saved: Saveable) -> Parts:
    return store.encode(saved, plain)


def dumps(saved: Saveable) -> bytes:
    """The bytes that `save` writes."""
    return b"".join(saved_parts(saved))


def loads(data: bytes) -> Any:
    """The object in `data`, whose memory its arrays share."""
    loaded = store.decode(bytes(data), check)
    if not isinstance(loaded, Saveable):
        raise InputError("It holds no result, design or representation.")
    return loaded


def load(path: PathLike) -> Any:
    """Read the result, design or representation that `save` wrote. No code in a file is run.

    Args:
        path: The file to read.

    Returns:
        An object of the class that was saved.

    Examples:
        >>> fit.save("study.cfmatch")
        >>> loaded = cfmatch.load("study.cfmatch")
    """
    source = as_path(path)
    try:
        if not source.is_file():
            raise InputError("It is not a file." if source.exists() else "There is no such file.")
        with source.open("rb", buffering=0) as file:
            require_signature(file.read(SIGNATURE_BYTES))  # before reading a large foreign file
            file.seek(0)
            return loads(file.readall())
    except InputError as error:
        raise InputError(f"Cannot load {str(path)!r}. {error}") from error.__cause__
