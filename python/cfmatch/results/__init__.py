"""The classes that users hold."""

from cfmatch.results.arms_result import ArmsResult
from cfmatch.results.design import Design
from cfmatch.results.representation import Representation
from cfmatch.results.result import Result
from cfmatch.results.saving import consistency, migration, substitutes  # noqa: F401 (they register)
from cfmatch.results.trial_result import TrialResult

__all__ = ["ArmsResult", "Design", "Representation", "Result", "TrialResult"]
