"""`to_r`: a result as the R package's own object, in the R that rpy2 embeds."""

import atexit
import ctypes
import platform
import shlex
import signal
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from cfmatch.errors import CfmatchError
from cfmatch.results.saving import Saveable, dumps


class SentToR(Saveable):
    def to_r(self) -> Any:
        """This object as R's `cf_load` would read it, for R's `print`, `summary`, `coef` or `tidy`.

        It needs rpy2, R and the R package. Like a saved file, it holds only the used columns.
        """
        robjects = _load_r()
        if not robjects.r('nzchar(system.file(package = "cfmatch"))')[0]:
            raise CfmatchError(
                f"The R in {robjects.r('R.home()')[0]} lacks the cfmatch package. In that R, run: "
                'install.packages("path/to/clone/r-wrapper", repos = NULL, type = "source")'
            )
        _prevent_hang_at_exit()
        on_interrupt = signal.getsignal(signal.SIGINT)
        try:
            # A pandas converter, if the user has one on, would strip the object's class.
            with robjects.default_converter.context():
                robjects.r("reticulate::py_config()")  # attaches to this very Python
                return robjects.r("cfmatch:::from_state")(robjects.vectors.ByteVector(dumps(self)))
        finally:
            # reticulate takes Ctrl-C as it starts. Only the main thread may take it back.
            with suppress(ValueError, TypeError):
                signal.signal(signal.SIGINT, on_interrupt)


@cache
def _prevent_hang_at_exit() -> None:
    """reticulate's exit finalizer takes the GIL and keeps it, so rpy2 would wait for it forever.

    Run R's finalizers before rpy2 does, through `PyDLL`, which holds the GIL throughout.
    """
    situation = import_module("rpy2.situation")
    library = situation.get_rlib_path(situation.get_r_home(), platform.system())
    atexit.register(ctypes.PyDLL(library).R_RunExitFinalizers)


def _load_r() -> Any:
    try:
        home = import_module("rpy2.situation").get_r_home()
    except ImportError as error:
        raise CfmatchError(
            'to_r needs rpy2. In a clone of cfmatch, run: RPY2_CFFI_MODE=ABI pip install ".[r]"'
        ) from error
    if home is None or not Path(home).is_dir():
        raise CfmatchError(
            "to_r needs R, and found none. Before starting Python, put R on the PATH, or set "
            "R_HOME to what `R RHOME` prints."
        )
    try:
        return import_module("rpy2.robjects")
    except (ImportError, OSError) as error:
        if "CXXABI_" in str(error) or "GLIBCXX_" in str(error):
            remedy = (
                "Python has already loaded an older C++ library than this R needs. Restart Python "
                "and run `import rpy2.robjects` before any other import, or start it with "
                f"LD_LIBRARY_PATH={shlex.quote(str(Path(home).parent))}."
            )
        else:
            remedy = "Check R_HOME, and start Python with RPY2_CFFI_MODE=ABI."
        raise CfmatchError(f"Cannot start the R in {home}. {remedy}\n{error}") from error
