"""Pages as HTML: a report in one file, and a notebook's view."""

from base64 import b64encode
from functools import cache
from io import BytesIO
from typing import Any

from cfmatch.report.plots import Chart
from cfmatch.report.text import Figure, Page


@cache
def _templates() -> Any:
    import jinja2

    loader = jinja2.PackageLoader(__name__)
    templates = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    templates.filters["base64"] = lambda data: b64encode(data).decode()
    return templates


def figure(chart: Chart) -> Figure:
    """Letters are outlines, so the reader's fonts cannot move them. Equal charts, equal bytes."""
    from matplotlib import style

    from cfmatch.report.plots.draw import draw

    with style.context(["default", {"svg.hashsalt": "cfmatch"}]):
        draw(chart).savefig(picture := BytesIO(), format="svg", metadata={"Date": None})
    return Figure(picture.getvalue(), f"{chart.title}. {chart.subtitle}")


def document(page: Page) -> bytes:
    """A whole file. The first block of the page's lead is its answer."""
    html = _templates().get_template("report.html").render(page=page)
    return html.encode(errors="replace")


def view(page: Page) -> str:
    """A fragment whose styles reach nothing outside it."""
    return _templates().get_template("view.html").render(page=page)
