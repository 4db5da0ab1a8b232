"""Writing a file whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cfmatch.errors import InputError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}. Give a file's name, as text or a Path.")
    return Path(os.path.realpath(os.path.expanduser(path)))


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    target = as_path(path)
    if target.exists() and not target.is_file():
        what = "a folder" if target.is_dir() else "not an ordinary file"
        raise InputError(f"{str(path)!r} is {what}. Give the name of a file.")
    if not target.parent.is_dir():
        raise InputError(f"The folder {str(target.parent)!r} does not exist. Create it first.")
    draft = target.with_name(f".cfmatch-{os.urandom(8).hex()}.tmp")
    mode = 0o600 if target.exists() else 0o666  # nobody may open it before it has its permissions
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if target.exists():
                _keep_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft), draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _keep_access(target: Path, draft: Path) -> None:
    """Let those read `draft` who could read `target`, and nobody else."""
    if not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "The file is read-only")
    old, new = target.stat(), draft.stat()
    if old.st_gid != new.st_gid:
        os.chown(draft, -1, old.st_gid)
    shutil.copystat(target, draft)
    if old.st_uid != new.st_uid:
        with suppress(PermissionError):  # only an administrator can give a file away
            os.chown(draft, old.st_uid, -1)
