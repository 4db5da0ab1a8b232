"""Messages as an R user would write them. Quoted text is the user's own, and is left alone."""

import re
from collections.abc import Callable
from dataclasses import replace

from cfmatch.report.text import Block, Facts, Page, Table

# The last form is a value that `listed` cut short.
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:\\.|[^'\\])*'(?!\w)|"(?:\\.|[^"\\])*"(?!\w)|'[^']{59})""")
_HELD = "\0[0-9]+\0"  # stands for one quoted text while the rules run
_INSTALL = re.compile(r'In a clone of cfmatch, run: pip install "\.\[(\w+)\]"')
_FUNCTIONS = "analyze|by|diagnose|explain|matched_data|save|sensitivity|targeting|heterogeneity"

_PHRASES = {
    "pandas.to_numeric": "as.numeric(as.character(x))",  # a factor would give its codes
    "pandas.to_datetime or pandas.to_timedelta": "as.Date(), as.POSIXct() or as.difftime()",
    "pandas.cut": "cut()",
    "cfmatch.match": "cfmatch()",
    "cfmatch.design": "cf_design()",
    "cfmatch.pretrain": "cf_pretrain()",
    "given to pretrain": "given to cf_pretrain()",
    "use match_arms": "use cf_match_arms()",
    "in match_arms": "in cf_match_arms()",
    "Text, Image and Series": "cf_text(), cf_image() and cf_series()",
    "geometries=[...]": "geometries=c('auto', 'euclidean')",
    "It takes ax=, ": "It takes ",
    "or a Representation": "or the result of cf_pretrain()",
    "covariates= is empty. List": "The formula has no covariates. List",
    "Use explain(id)": "Use explain(fit, id)",
    "matched_data(table)": "matched_data(fit, data)",
    "data=table": "data=data",
    "array of row positions": "matrix of row numbers",
    "to use row positions": "to use row numbers",
    "one matplotlib Axes, or None": "ggplot2",
}

# The module of each model that a message suggests.
_MODELS = {
    "Ridge": "sklearn.linear_model",
    "LassoCV": "sklearn.linear_model",
    "LogisticRegression": "sklearn.linear_model",
    "RandomForestRegressor": "sklearn.ensemble",
    "ExtraTreesRegressor": "sklearn.ensemble",
    "CausalForest": "econml.grf",
    "CausalForestDML": "econml.dml",
    "LinearDML": "econml.dml",
}

Rule = tuple[str, str | Callable[[re.Match[str]], str]]


def _rows(found: re.Match[str]) -> str:
    rows = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), found[1])
    return f"at row {rows}" if rows.isdigit() else f"at rows {rows}"


def _vector(found: re.Match[str]) -> str:
    entries = found[1].replace(": ", " = ")
    return entries if re.fullmatch(_HELD, entries) else f"c({entries})"


def _recoding(found: re.Match[str]) -> str:
    """Write the code that takes the last level as the event. Blanks stay missing."""
    column, (*others, event) = f"data[[{found[1]}]]", re.findall(_HELD, found[2])
    codes = ", ".join([*(f"{level} = 0" for level in others), f"{event} = 1"])
    return f". For {event}, run:\n  {column} <- c({codes})[tolower(trimws({column}))]"


def _model(found: re.Match[str]) -> str:
    return f"reticulate::import({_MODELS[found[1]]!r})${found[1]}("


# Safe wherever a user's name may stand without quotes, as in a summary.
_EVERYWHERE: list[Rule] = [
    (rf": data\[({_HELD})\]\.str[\w.()]*\.map\(\{{({_HELD}.*?)\}}\)\.", _recoding),
    (rf"\bcolumn\.str\.decode\(({_HELD})\)", r"iconv(column, \1, 'UTF-8')"),
    (rf"\b(?:econml\.\w+\.)?({'|'.join(_MODELS)})\(", _model),
    (r"\bgeometry=PCA\(", "geometry = cf_geometry('pca', "),
    (r"\b(pixel_range=|such as )\(", r"\1c("),
    (r"\b([a-z_]+)=\.\.\.\)", r"\1 = \1)"),
    (rf"\bdata\[({_HELD})\](?!\])", r"data[[\1]]"),
    (rf"\bunits\[({_HELD})\]", r"fit$units[[\1]]"),
    (rf"\bCoordinates\(\[({_HELD})\]\)", r"cf_geometry('coordinates', columns = \1)"),
    (r"cfmatch\.geometry\.(\w+)\(\.\.\.\)", lambda m: f"cf_geometry({m[1].lower()!r})"),
    (r"\bat position (\d+(?:(?:, | and )\d+)*)", _rows),
    (r"\bcovariates=(?![\w\0])", "the formula"),
    (rf"(?<![\w.])({_FUNCTIONS})\((?=\)|fit)", r"cf_\1("),
    (rf"(?<![\w.])({_FUNCTIONS}|plot)\((?={_HELD}|\w+={_HELD})",
     lambda m: f"{'cf_' * (m[1] != 'plot')}{m[1]}(fit, "),
    (rf"(?<![\w\[])[\[{{]((?:{_HELD}|\.\.\.)[^\[\]{{}}]*)[\]}}]", _vector),
    (rf"\b([a-z_0-9]+)=(?={_HELD}|c\(|\.\.\.)", r"\1 = "),
    (r"\b([a-z_0-9]+)=(?=[\s.,;:?]|$)", r"`\1`"),
]  # fmt: skip
# In errors and warnings, names and values are always quoted.
_IN_MESSAGES: list[Rule] = [
    (r"\bTrue\b", "TRUE"),
    (r"\bFalse\b", "FALSE"),
    (r"\bNone\b(?! of )", "NULL"),
    (r"<NA>|\bnan\b|\bNaT\b", "NA"),
    (r"(?<![\w.])inf\b", "Inf"),
    (rf"\bTimestamp\(({_HELD})\)", r"as.POSIXct(\1, 'UTC')"),
    (r"\b([a-z_0-9]+)=(?=\S)", r"\1 = "),
    (r"\bis a (DataFrame|Series|ndarray|dict|str)\b", "is of another kind"),
]


def _respell(text: str, rules: list[Rule]) -> str:
    held: list[str] = []
    text = _INSTALL.sub(r"Run install_cfmatch('path/to/clone', extras = '\1').", text)

    def hold(found: re.Match[str]) -> str:
        held.append(found[0])
        return f"\0{len(held) - 1}\0"

    text = _QUOTED.sub(hold, text.replace("\0", ""))
    for python, r in _PHRASES.items():
        text = text.replace(python, r)
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return re.sub(_HELD, lambda found: held[int(found[0][1:-1])], text)


def message(text: str) -> str:
    """An error or a warning."""
    return _respell(text, _EVERYWHERE + _IN_MESSAGES)


def prose(text: str) -> str:
    """A sentence of a summary or a plot."""
    return _respell(text, _EVERYWHERE)


def _block(block: Block) -> Block:
    if isinstance(block, Table):
        return replace(block, caption=prose(block.caption))
    if isinstance(block, Facts):
        return Facts([*map(prose, block.phrases)])
    return prose(block) if isinstance(block, str) else block


def page(shown: Page, notes: list[str]) -> Page:
    """`notes` are R's own."""
    sections = {heading: [*map(_block, blocks)] for heading, blocks in shown.sections.items()}
    sections["Notes"] = [*sections.get("Notes", []), *notes]
    return Page(shown.title, map(_block, shown.lead), sections)
