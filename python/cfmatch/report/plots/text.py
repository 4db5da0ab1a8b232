"""Fonts that hold a chart's letters, and lines that fit its width."""

from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

_FAMILY = "DejaVu Sans"  # ships with matplotlib


@lru_cache(maxsize=64)
def families(letters: frozenset[str]) -> tuple[str, ...]:
    """The usual family, then installed ones for the letters that it lacks."""
    regular = {f.name for f in fontManager.ttflist if f.style == "normal" and f.weight == 400}
    # Last Resort has a placeholder for every letter, so it would hide the fonts after it.
    others = sorted(regular - {_FAMILY}, key=lambda n: ("Last Resort" in n, "Sans" not in n, n))
    chosen, lacking = [], set(map(ord, letters))
    for name in (_FAMILY, *others):
        font = get_font(findfont(FontProperties(family=[name])))
        held = {code for code in lacking if font.get_char_index(code)}
        if held or name == _FAMILY:
            chosen.append(name)
        if not (lacking := lacking - held):
            break
    return tuple(chosen)


def inches(text: str, font: FontProperties) -> float:
    return float(text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]) / 72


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
