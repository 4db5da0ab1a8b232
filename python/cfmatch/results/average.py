"""What every result says of its average effect."""

from abc import ABC, abstractmethod

from cfmatch.inference.variance import Estimate


class AverageEffect(ABC):
    @property
    @abstractmethod
    def _headline(self) -> tuple[Estimate, float]:
        """The estimate, and the level of its interval."""

    @property
    def estimate(self) -> float:
        """The mean effect in the population that the result names."""
        return self._headline[0].value

    @property
    def std_error(self) -> float:
        """Sampling error only: it allows for no hidden confounding."""
        return self._headline[0].std_error

    @property
    def conf_int(self) -> tuple[float, float]:
        """The lower and upper limits, at the `level` that was asked for."""
        effect, level = self._headline
        return effect.interval(level)

    @property
    def p_value(self) -> float:
        """Two-sided, against no mean effect."""
        return self._headline[0].p_value
