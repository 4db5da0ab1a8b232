"""Fonts that hold a chart's letters, and lines that fit its width."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, findSystemFonts, fontManager, get_font
from matplotlib.textpath import text_to_path

_FAMILY = "DejaVu Sans"  # ships with matplotlib
_HINTING = 1.04  # letters fitted to pixels run a little wider


def _installed() -> Iterator[str]:
    """Each regular family, the usual one first. The rest are looked up only when needed."""
    yield _FAMILY
    # matplotlib's cached list never learns of a font that was installed later.
    for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # not every font file can be read
            fontManager.addfont(path)
    names = {f.name for f in fontManager.ttflist if f.style == "normal" and f.weight == 400}
    # Last Resort holds a placeholder for every letter.
    yield from sorted(
        (n for n in names if "Last Resort" not in n), key=lambda n: ("Sans" not in n, n)
    )


@lru_cache(maxsize=64)
def families(letters: frozenset[str]) -> tuple[str, ...]:
    """The usual family, then installed ones for the letters that it lacks."""
    chosen: list[str] = []
    lacking = set(map(ord, letters))
    for name in _installed():
        font = get_font(findfont(FontProperties(family=[name])))
        held = {code for code in lacking if font.get_char_index(code)}
        if held or not chosen:
            chosen.append(name)
        if not (lacking := lacking - held):
            break
    return tuple(chosen)


def inches(text: str, font: FontProperties) -> float:
    points = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
    return _HINTING * float(points) / 72


def wrapped(text: str, font: FontProperties, width: float) -> str:
    lines: list[str] = []
    room, space = 0.0, font.get_size_in_points() / 72 / 3
    for word in text.split():
        if (needed := inches(word, font) + space) > room:
            lines.append(word)
            room = width - needed
        else:
            lines[-1] += f" {word}"
            room -= needed
    return "\n".join(lines)
