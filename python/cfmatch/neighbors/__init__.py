"""Search under rules, and the choice of k."""

from cfmatch.neighbors.assignment import assign
from cfmatch.neighbors.choice import Queries, find_neighbors
from cfmatch.neighbors.neighborhoods import Neighborhoods, Points
from cfmatch.neighbors.rules import Limits, Rules

__all__ = ["Limits", "Neighborhoods", "Points", "Queries", "Rules", "assign", "find_neighbors"]
