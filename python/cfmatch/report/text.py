"""Pages of sentences and tables, which the terminal, the notebook and the report all show."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import TextWrapper

import numpy as np

_WIDTH = 88
_TITLE = TextWrapper(_WIDTH, break_long_words=False, break_on_hyphens=False)
_SENTENCE = TextWrapper(_WIDTH, "  ", "    ", break_long_words=False, break_on_hyphens=False)


def number(value: float, precision: float) -> str:
    """`value`, to the digits that show `precision` with three figures."""
    if not (precision > 0 and math.isfinite(precision)):
        return f"{value:.4g}"
    places = 2 - math.floor(math.log10(precision))
    return f"{value:z,.{max(places, 0)}f}" if -10 < places < 8 else f"{value:.3e}"


def span(low: float, high: float, precision: float) -> str:
    return f"{number(low, precision)} to {number(high, precision)}"


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def p_cell(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def p_text(p_value: float) -> str:
    return f"p {'' if p_value < 0.001 else '= '}{p_cell(p_value)}"


def label(value: object) -> str:
    """An arm or an id as the user would write it: a column of floats still holds 0 and 1."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return f"{value:.0f}" if whole else str(value)


def have(count: float, noun: str = "unit") -> str:
    return f"1 {noun} has" if count == 1 else f"{count:,.0f} {noun}s have"


def sentence(text: str) -> str:
    return _SENTENCE.fill(text)


def aligned(cells: Sequence[Sequence[str]]) -> Iterator[str]:
    """Rows of a table: names to the left, the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for name, *rest in cells:
        yield "  " + "   ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip()


class Passage(str):
    """A cell that holds sentences."""


class Thumbnail(str):
    """A cell that HTML shows as a picture, which the text describes."""

    png: bytes


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    reported: int | None = None  # the row that the headline comes from
    caption: str = ""

    def __str__(self) -> str:
        header, *rows = aligned([self.header, *self.rows])
        rows = [row + "   <- reported" * (at == self.reported) for at, row in enumerate(rows)]
        return "\n".join([header, *rows])


@dataclass(frozen=True)
class Facts:
    """A few short phrases, side by side."""

    phrases: Sequence[str]

    def __str__(self) -> str:
        lines = [f"  {self.phrases[0]}"]
        for phrase in self.phrases[1:]:
            if len(lines[-1]) + 3 + len(phrase) > _WIDTH:
                lines.append(f"  {phrase}")
            else:
                lines[-1] += f"   {phrase}"
        return "\n".join(lines)


@dataclass(frozen=True)
class Figure:
    svg: bytes
    description: str


Block = str | Table | Facts | Figure


class Page:
    """A title, what follows it at once, and the sections that have something to say."""

    def __init__(
        self, title: str, lead: Iterable[Block], sections: Mapping[str, Iterable[Block]]
    ) -> None:
        self.title, self.lead = title, list(lead)
        listed = ((heading, list(blocks)) for heading, blocks in sections.items())
        self.sections = {heading: blocks for heading, blocks in listed if blocks}

    def __str__(self) -> str:
        def printed(heading: str, blocks: list[Block]) -> str:
            lines = [sentence(each) if isinstance(each, str) else str(each) for each in blocks]
            return "\n".join([_TITLE.fill(heading), *lines])

        parts = [(self.title, self.lead), *self.sections.items()]
        return "\n\n".join(printed(*part) for part in parts)


def effect_facts(
    estimate: float, error: float, limits: Sequence[float], p: float, level: float, kind: str = ""
) -> Facts:
    interval = f"{percent(level)} interval {span(limits[0], limits[1], error)}"
    value = f"{kind} {number(estimate, error)}".strip()
    return Facts([value, interval, f"standard error {number(error, error)}", p_text(p)])


def plain_answer(
    outcome: str,
    arms: tuple[str, str],
    estimate: float,
    error: float,
    limits: Sequence[float],
    interval: str,
    binary: bool,
) -> str:
    """A difference of the second arm from the first, as the end of a sentence."""
    scale, unit = (100, " percentage points") if binary else (1, "")
    precision = 10 * scale * error  # a sentence bears one digit less than a table
    size = number(scale * abs(estimate), precision)
    limits_text = span(scale * limits[0], scale * limits[1], precision)
    return (
        f"the {'risk' if binary else 'mean'} of {outcome} is an estimated {size}{unit} "
        f"{'lower' if estimate < 0 else 'higher'} with {arms[1]} than with {arms[0]} "
        f"({interval} for the difference: {limits_text})."
    )
