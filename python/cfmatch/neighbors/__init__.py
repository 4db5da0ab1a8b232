"""Search under rules, and the choice of k."""

from cfmatch.neighbors.choice import Queries, Rules, find_neighbors
from cfmatch.neighbors.neighborhoods import Neighborhoods, Points

__all__ = ["Neighborhoods", "Points", "Queries", "Rules", "find_neighbors"]
