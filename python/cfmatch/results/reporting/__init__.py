"""How results show themselves: in a terminal, in a notebook, and in a report for a reviewer."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from cfmatch._checks import require_flag
from cfmatch._files import PathLike, as_path, replacing
from cfmatch.errors import InputError
from cfmatch.learn import serial_blas
from cfmatch.report import html
from cfmatch.report.text import Page


class Shown(ABC):
    @abstractmethod
    def _page(self) -> Page: ...

    @serial_blas()
    def __repr__(self) -> str:
        return str(self._page())

    @serial_blas()
    def _repr_html_(self) -> str:
        return html.view(self._page())


class Reported(Shown):
    @abstractmethod
    def _report(self, units: bool) -> Page: ...

    def report(self, path: PathLike, units: bool = False) -> Path:
        """Write one HTML file that needs no network and prints well, and return its path.

        Args:
            path: The file to write. One that exists is replaced only by a whole report.
            units: Add the least supported units beside their neighbours. Without it, the
                report holds no identifiers and no rows, and shows no group of under five people.

        Returns:
            The absolute path of the file.

        Examples:
            >>> path = fit.report("study.html")
        """
        return self._write(path, units, lambda page: page)

    @serial_blas()
    def _write(self, path: PathLike, units: bool, spelled: Callable[[Page], Page]) -> Path:
        require_flag("units", units)
        suffix = as_path(path).suffix.lower()
        if suffix[1:].isalpha() and suffix not in (".html", ".htm"):
            raise InputError(
                f"A report is written as HTML, not as {suffix!r}. End the name in '.html'; a "
                "browser can print the report to PDF, and a word processor can open it."
            )
        with replacing(path) as file:
            file.write(html.document(spelled(self._report(units))))
        return as_path(path)
