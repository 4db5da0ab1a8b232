"""`match` and `design` on a Dask table. Nothing here holds an entry for every row."""

from cfmatch.distributed.results import DaskDesign, DaskResult

__all__ = ["DaskDesign", "DaskResult"]
