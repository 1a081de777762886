"""Rewrites the tables of reports in reports.md from the recipes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from sushi_bridge.reports.catalogue import BOOK_SESSIONS, CHAPTERS, FEDERATED, NO_SOURCE, OPEN, RECIPES, SAME_VIEWS
from sushi_bridge.reports.recipes import Part, Recipe

PAGE = Path(__file__).with_name("reports.md")

_NO_FORMATS = "It has no PDF or HTML counts"
_AS_JR1_AND_BR2 = "Its journals are as in JR1, and its books as in BR2"
DIFFERENCES = {
    "JR1": _NO_FORMATS,
    "JR1GOA": f"{_NO_FORMATS}. {OPEN}",
    "JR1a": f"{_NO_FORMATS}. It counts every known year of publication up to the provider's `archive_until`",
    "JR5": "It has single years and no ranges. The year 0001 means unknown, and 9999 means in press",
    "BR1": f"It {BOOK_SESSIONS.lower()}",
    "BR2": CHAPTERS,
    "BR7": "It is the same as BR1",
    "TR1": _AS_JR1_AND_BR2,
    "DB1": SAME_VIEWS,
    "DB3": FEDERATED,
    "PR1": f"{SAME_VIEWS}. {FEDERATED}",
    "MR2": "Release 5 does not tell kinds of media apart, so its usage is all `other`, and the rest is left out",
    "CR1": _AS_JR1_AND_BR2,
    "CR2": SAME_VIEWS,
}

Row = Sequence[str]


def _offered() -> Iterator[Row]:
    releases_of = defaultdict[tuple[str, str], list[str]](list)
    for releases, recipe in RECIPES:
        releases_of[recipe.name, recipe.title] += releases.split()
    for (name, title), own in releases_of.items():
        yield name, title, ", ".join(own), DIFFERENCES.get(name, "")


def _not_offered() -> Iterator[Row]:
    names_of = defaultdict[str, list[str]](list)
    for name, reason in NO_SOURCE.items():
        names_of[reason].append(name)
    for reason, names in names_of.items():
        yield ", ".join(names), reason.removesuffix(".")


def _recipes() -> Iterator[Row]:
    for releases, recipe in RECIPES:
        rows = "<br>".join(map(_rows_taken, recipe.parts))
        metrics = "<br>".join(dict.fromkeys(map(_metrics, recipe.parts)))
        yield recipe.name, releases.replace(" ", ", "), f"{recipe.source}: {rows}", metrics, _line_for_each(recipe)


def _rows_taken(part: Part) -> str:
    tests = [
        f"{name} {', '.join(sorted(value or 'absent' for value in values))}"
        for name, values in part.filters.items()
        if name != "Access_Method"
    ]
    return "; ".join(tests) or "all rows"


def _metrics(part: Part) -> str:
    return "; ".join(f"{metric} ← {' + '.join(sorted(sources))}" for metric, sources in part.measures.items())


def _line_for_each(recipe: Recipe) -> str:
    words = " or ".join(dict.fromkeys(part.data_type.lower() for part in recipe.parts))
    if recipe.by_year:
        words += " and year"
    if recipe.by_member:
        words += ", for each member"
    return words


def _with_table(page: str, headings: Row, rows: Iterator[Row]) -> str:
    """Replaces the table that has these headings."""
    lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)]
    page, found = re.subn(rf"(?m)^{re.escape(lines[0])}(\n\|.*)*", lambda _: "\n".join(lines), page)
    if found != 1:
        raise ValueError(f"{PAGE.name} must have one table that starts with {lines[0]}")
    return page


def updated_page() -> str:
    page = PAGE.read_text(encoding="utf-8")
    page = _with_table(page, ["Report", "Title", "Releases", "How it differs from a provider's own"], _offered())
    page = _with_table(page, ["Report", "Why it cannot be made"], _not_offered())
    return _with_table(page, ["Report", "Releases", "Source and rows", "Metrics", "A line for each"], _recipes())


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
