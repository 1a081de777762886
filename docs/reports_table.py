"""Rewrites the table in reports.md from the recipes."""

import re
from pathlib import Path

from sushi_bridge.translation.catalogue import NO_SOURCE, RECIPES
from sushi_bridge.translation.caveats import BOOK_SESSIONS, CHAPTERS, FEDERATED, OPEN, SAME_VIEWS
from sushi_bridge.translation.recipes import Part, Recipe

PAGE = Path(__file__).with_name("reports.md")

_NO_FORMATS = "No PDF or HTML counts"
DIFFERENCES = {
    "JR1": _NO_FORMATS,
    "JR1GOA": f"{_NO_FORMATS}. {OPEN}",
    "JR1a": f"{_NO_FORMATS}. The archive is every known year up to `archive_until`",
    "JR5": "Single years, with 0001 for unknown and 9999 for in press",
    "BR1": BOOK_SESSIONS,
    "BR2": CHAPTERS,
    "BR7": "The same as BR1",
    "TR1": "As JR1 and BR2",
    "DB1": SAME_VIEWS,
    "PR1": f"{SAME_VIEWS}. {FEDERATED}",
    "MR2": "Release 5 has no media types, so everything is `other` and the rest is left out",
    "CR1": "As JR1 and BR2",
    "CR2": SAME_VIEWS,
}


def _rows(part: Part) -> str:
    tests = [
        f"{name} {', '.join(sorted(value or 'absent' for value in values))}"
        for name, values in part.filters.items()
        if name != "Access_Method"
    ]
    return "; ".join(tests) or "all"


def _holds(part: Part) -> str:
    return "; ".join(f"{metric} ← {' + '.join(sorted(sources))}" for metric, sources in part.measures.items())


def _line(releases: str, recipe: Recipe) -> str:
    per = [
        " or ".join(dict.fromkeys(part.data_type.lower() for part in recipe.parts)),
        *(["year"] if recipe.by_year else []),
        *(["member"] if recipe.by_member else []),
    ]
    cells = (
        recipe.name,
        releases.replace(" ", ", "),
        f"{recipe.source}: {'<br>'.join(map(_rows, recipe.parts))}",
        "<br>".join(dict.fromkeys(map(_holds, recipe.parts))),
        " and ".join(per),
        DIFFERENCES.get(recipe.name, "") if "4" in releases else "",
    )
    return f"| {' | '.join(cells)} |"


def updated_page() -> str:
    lines = [
        "| Report | Release | Source and rows | Holds | Per | Unlike a native Release 4 report |",
        "| --- " * 6 + "|",
        *(_line(*row) for row in RECIPES),
        *(f"| {name} | none | | | | 3000. {reason} |" for name, reason in NO_SOURCE.items()),
    ]
    table = "\n".join(lines)
    return re.sub(r"(?m)^\| Report \| Release \|.*(\n\|.*)*", lambda _: table, PAGE.read_text(encoding="utf-8"))


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
