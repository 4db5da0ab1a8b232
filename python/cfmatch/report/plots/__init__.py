"""Plots as plain values. Only `draw` and `text`, which are not imported here, load matplotlib."""

from cfmatch.report.plots.chart import Axis, Chart, Layer, layer, short

__all__ = ["Axis", "Chart", "Layer", "layer", "short"]
