"""Pairing the items of the two sides. Each rule sees only what the rules before it left."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from sushi_bridge.model.usage import Item
from sushi_bridge.sushi.payload import ID_TYPES
from sushi_bridge.translation.options import _comparable

_PLACEHOLDER = re.compile(r"0*|n/?a|none|null|unknown|\W*")


class Pair(NamedTuple):
    soap: Sequence[Item]
    json: Sequence[Item]
    matched_by: str = ""


def identifiers(item: Item) -> list[tuple[str, str]]:
    fields = [*((field, getattr(item, field)) for field in ID_TYPES), *item.more_ids]
    return [(field, value) for field, value in fields if value]


def _ids(item: Item) -> list[tuple[str, str]]:
    """Print and online ISSNs are one kind, since vendors mix them up."""
    found = [(field.rpartition("_")[2], _comparable(value)) for field, value in identifiers(item)]
    return [(kind, value) for kind, value in dict.fromkeys(found) if not _PLACEHOLDER.fullmatch(value)]


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[\w+#]+", unicodedata.normalize("NFKC", text).casefold())) or text


class Rule(NamedTuple):
    matched_by: str
    keys: Callable[[Item], Iterable[Hashable]]
    sums: bool  # whether several items of a side may share the key, and are then summed


_RULES = (
    Rule("identifier", lambda i: product(_ids(i), [(i.name, i.publisher, i.platform)]), True),
    Rule("identifier", lambda i: product(_ids(i), [_plain(i.name)]), True),
    Rule("identifier", _ids, False),
    Rule("name", lambda i: [(i.name, i.publisher, i.platform)], True),
    Rule("name", lambda i: [(_plain(i.name), _plain(i.publisher))], False),
    Rule("name", lambda i: [_plain(i.name)], False),
)
_PLATFORM_RULES = (
    Rule("platform", lambda i: [_plain(i.platform)], True),
    Rule("being the only platform", lambda i: [""], False),
)


def match(
    soap: Collection[Item], carried: Collection[Item], left_out: Collection[Item], *, by_platform: bool
) -> Iterator[Pair]:
    """Every item of both sides is in exactly one pair. JSON items with usage for the report are tried first."""
    old, pools = dict.fromkeys(soap), [dict.fromkeys(carried), dict.fromkeys(left_out)]
    for new in pools:
        for item in [item for item in old if item in new]:
            del old[item], new[item]
            same = (item,)
            yield Pair(same, same, "identifier" if identifiers(item) else "name")
    for rule in _RULES + (_PLATFORM_RULES if by_platform else ()):
        for new in pools:
            yield from _apply(rule, old, new) if old and new else ()
    yield from (Pair((item,), ()) for item in old)
    yield from (Pair((), (item,)) for new in pools for item in new)


def _apply(rule: Rule, old: dict[Item, None], new: dict[Item, None]) -> Iterator[Pair]:
    groups = defaultdict[Hashable, tuple[list[Item], list[Item]]](lambda: ([], []))
    for item in old:
        for key in rule.keys(item):
            groups[key][0].append(item)
    for item in new:
        for key in groups.keys() & rule.keys(item):
            groups[key][1].append(item)
    for soap, json in groups.values():
        soap, json = [item for item in soap if item in old], [item for item in json if item in new]
        if not (soap and json) or (len(soap) + len(json) > 2 and not rule.sums):
            continue
        if rule.matched_by == "name" and _contradict([*soap, *json]):
            continue
        for side, items in ((old, soap), (new, json)):
            for item in items:
                del side[item]
        yield Pair(soap, json, rule.matched_by)


def _contradict(items: Sequence[Item]) -> bool:
    """Two titles that only share a name stay apart. ISBNs prove nothing, as each format has its own."""
    return any(
        len({_comparable(value) for item in items if (value := getattr(item, field))}) > 1
        for field in ("print_issn", "online_issn", "doi")
    )
