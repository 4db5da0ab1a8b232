"""The sweep and the priced search behind optimal matching."""

from cfmatch._core import best_offers, match_on_line

__all__ = ["best_offers", "match_on_line"]
