"""The pages that map the papers and the design to the code must follow the code."""

import pkgutil
import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["equations.md", "architecture.md"])
def test_every_name_on_the_page_exists(page):
    names = re.findall(r"`(cfmatch\.[\w.]+)`", (DOCS / page).read_text(encoding="utf-8"))
    assert names
    for name in names:
        pkgutil.resolve_name(name)


def test_every_equation_of_both_papers_has_one_row_with_code():
    papers = (DOCS / "equations.md").read_text(encoding="utf-8").split("\n## ")[1:]
    for text, last in zip(papers, (19, 7), strict=True):
        labels = " ".join(re.findall(r"^\|([^|]+)\|[^|]+\| `cfmatch\.", text, re.MULTILINE))
        assert sorted(map(int, re.findall(r"Eq\. (\d+)", labels))) == list(range(1, last + 1))
