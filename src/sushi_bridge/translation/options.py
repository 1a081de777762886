"""SUSHI 1.7's Filters and ReportAttributes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.request import Option
from sushi_bridge.model.text import fold
from sushi_bridge.model.usage import Item, Line
from sushi_bridge.translation.recipes import Recipe

_TRUE, _FALSE = ("true", "yes", "y", "1"), ("false", "no", "n", "0")
# As in journal:issn:1234-5678. Both prefixes are optional.
_ID_PREFIX = re.compile(
    r"((journal|book|title|database|collection):)?(((print|online)_?)?e?is[sb]n:|doi:|proprietary:)?", re.IGNORECASE
)


@dataclass
class Options:
    platforms: set[str] = field(default_factory=set)
    identifiers: set[str] = field(default_factory=set)
    without_zeros: bool = False
    unapplied: list[Option] = field(default_factory=list)

    def notices(self) -> list[Notice]:
        names = ", ".join(f'{option.element} "{option.name}"' for option in self.unapplied)
        return [Notice(3050, f"Not applied: {names}.")] if names else []

    def apply(self, lines: Sequence[Line]) -> Sequence[Line]:
        if self.platforms and lines:
            present = {line.item.platform for line in lines}
            lines = [line for line in lines if line.item.platform.casefold() in self.platforms]
            if not lines:  # more likely another spelling than a platform with no usage
                raise Refusal(3060, f"No usage has that Platform. The provider names: {', '.join(sorted(present))}.")
        if self.identifiers:
            lines = [line for line in lines if not self.identifiers.isdisjoint(_identifiers(line.item))]
        if self.without_zeros:
            lines = [line.without_zeros() for line in lines]
        return lines


def read_options(given: Sequence[Option], recipe: Recipe) -> Options:
    """By name alone: clients also send ExcludeZeroUsage as a Filter."""
    options = Options()
    for option in given:
        name, values = fold(option.name), [value.strip() for value in option.value.split("|") if value.strip()]
        if name == "platform":
            options.platforms.update(value.casefold() for value in values)
        elif name == "itemidentifier" and not recipe.by_platform:
            bare = [_ID_PREFIX.sub("", value, count=1) for value in values]
            options.identifiers.update(map(comparable, [*values, *bare]))
        elif name == "excludezerousage" and option.value.lower() in _TRUE + _FALSE:
            options.without_zeros = option.value.lower() in _TRUE
        else:
            options.unapplied.append(option)
    return options


def _identifiers(item: Item) -> list[str]:
    values = (item.print_issn, item.online_issn, item.isbn, item.doi, item.proprietary)
    return [comparable(value) for value in (*values, *(value for _, value in item.more_ids)) if value]


def comparable(identifier: str) -> str:
    """Hyphens mean nothing in an ISSN or ISBN, but may in anything else."""
    identifier = identifier.casefold()
    bare = identifier.replace("-", "")
    return bare if re.fullmatch(r"(\d{7}|\d{9}|\d{12})[\dx]", bare) else identifier
