"""`plot`, for each class that users hold. The modules here build a `Chart` for each kind."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import TYPE_CHECKING, Any, ClassVar

from cfmatch._checks import require_choice, require_flag
from cfmatch.errors import InputError
from cfmatch.learn import serial_blas
from cfmatch.report.plots import Chart
from cfmatch.results.charts import averages, balance, effects, geometry, overlap, support, trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Plots:
    _CHARTS: ClassVar[Mapping[str, Callable[..., Chart]]]
    _PLOTS: ClassVar[tuple[str, ...]]  # the kinds, the default first

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._PLOTS = tuple(cls._CHARTS)

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> "Figure":
        """Draw one plot, on `ax` or on a new figure, and return the matplotlib figure.

        Args:
            kind: For a result: `"balance"`, `"overlap"`, `"geometry"`, `"effects"`, `"support"`,
                `"sensitivity"` or `"unit"`. For a design: `"balance"` or `"overlap"`. For several
                arms: `"contrasts"`, `"balance"` or `"overlap"`. For a trial: `"effects"`,
                `"targeting"`, `"overlap"` or `"training"`. For a representation: `"training"` or
                `"overlap"`. The first of each is the default.
            ax: The matplotlib axes to draw on.
            options: `id=` for `"unit"`, `trial=` for a representation's `"overlap"`, `rho=` and
                `benchmarks=` for `"sensitivity"`, and `rows=False` to name or draw no group of
                under five units.

        Returns:
            The figure that was drawn on.

        Examples:
            >>> fit.plot("overlap").savefig("overlap.png")
        """
        chart = self._chart(kind, **options)

        from cfmatch.report.plots.draw import draw

        return draw(chart, ax)

    @serial_blas()
    def _chart(self, kind: str | None = None, *, rows: bool = True, **options: Any) -> Chart:
        """What `plot` draws. With `rows=False` it holds no identifier and no single unit."""
        kind = self._PLOTS[0] if kind is None else kind
        require_choice("kind", kind, self._PLOTS)
        require_flag("rows", rows)
        build = self._CHARTS[kind]
        taken = {
            p.name: p for p in signature(build).parameters.values() if p.kind == p.KEYWORD_ONLY
        }
        if unknown := [name for name in options if name not in taken]:
            known = ", ".join(f"{name}=" for name in dict.fromkeys(["ax", "rows", *taken]))
            raise InputError(f"The {kind!r} plot takes no {unknown[0]}=. It takes {known}.")
        options |= {"rows": rows} if "rows" in taken else {}
        for name, parameter in taken.items():
            if parameter.default is parameter.empty and name not in options:
                raise InputError(f"The {kind!r} plot needs {name}=: plot({kind!r}, {name}=...).")
        return build(self, **options)


class ResultPlots(Plots):
    _CHARTS: ClassVar = {
        "balance": balance.of_two_arms,
        "overlap": overlap.of_result,
        "geometry": geometry.surfaces,
        "effects": effects.of_result,
        "support": support.error_curve,
        "sensitivity": averages.sensitivity,
        "unit": support.unit,
    }


class DesignPlots(Plots):
    _CHARTS: ClassVar = {"balance": balance.of_two_arms, "overlap": overlap.of_design}


class ArmsPlots(Plots):
    _CHARTS: ClassVar = {
        "contrasts": averages.contrasts,
        "balance": balance.of_arms,
        "overlap": overlap.of_arms,
    }


class TrialPlots(Plots):
    _CHARTS: ClassVar = {
        "effects": effects.of_trial,
        "targeting": trial.targeting,
        "overlap": trial.overlap_of_result,
        "training": trial.training_of_result,
    }


class RepresentationPlots(Plots):
    _CHARTS: ClassVar = {"training": trial.training, "overlap": trial.overlap}
