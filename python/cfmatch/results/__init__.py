"""The classes that users hold."""

from cfmatch.results.result import Result

__all__ = ["Result"]
