"""Pairing the items of the two sides. Each rule sees only what the rules before it left."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from sushi_bridge.model.usage import Item
from sushi_bridge.sushi.payload import ID_TYPES
from sushi_bridge.translation.rows import comparable

_KINDS = ("issn", "isbn", "doi", "proprietary")
_PLACEHOLDER = re.compile(r"0*|n/?a|none|null|unknown|\W*")


class Pair(NamedTuple):
    soap: Sequence[Item]
    json: Sequence[Item]
    matched_by: str = ""


def identifiers(item: Item) -> list[tuple[str, str]]:
    fields = [*((field, getattr(item, field)) for field in ID_TYPES), *item.more_ids]
    return [(field, value) for field, value in fields if value]


def _ids(item: Item, kind: str) -> list[str]:
    """Print and online ISSNs are one kind, since vendors mix them up."""
    values = dict.fromkeys(comparable(value) for field, value in identifiers(item) if field.endswith(kind))
    return [value for value in values if not _PLACEHOLDER.fullmatch(value)]


def _ids_with_name(item: Item, kind: str) -> list[str]:
    name = _plain(item.name)
    return [f"{value}\n{name}" for value in _ids(item, kind)]  # half the memory of a tuple and its parts


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[\w+#]+", unicodedata.normalize("NFKC", text).casefold())) or text


class Rule(NamedTuple):
    matched_by: str
    keys: Callable[[Item], Iterable[Hashable]]
    sums: bool  # whether several items of a side may share the key, and are then summed


_RULES = (
    *(Rule("identifier", partial(_ids_with_name, kind=kind), True) for kind in _KINDS),
    *(Rule("identifier", partial(_ids, kind=kind), False) for kind in _KINDS),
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
    groups = _grouped(old, rule.keys)
    for item in new:
        for key in filter(groups.__contains__, rule.keys(item)):
            groups[key].append(item)
    for group in groups.values():
        soap, json = [item for item in group if item in old], [item for item in group if item in new]
        if not (soap and json) or (len(soap) + len(json) > 2 and not rule.sums):
            continue
        if rule.matched_by == "name" and _contradict([*soap, *json]):
            continue
        for side, items in ((old, soap), (new, json)):
            for item in items:
                del side[item]
        yield from _by_origin(Pair(tuple(soap), tuple(json), rule.matched_by))


def _grouped(items: Iterable[Item], keys: Callable[[Item], Iterable[Hashable]]) -> dict[Hashable, list[Item]]:
    groups = defaultdict[Hashable, list[Item]](list)
    for item in items:
        for key in keys(item):
            groups[key].append(item)
    return groups


def _by_origin(pair: Pair) -> list[Pair]:
    """A title that both sides list under the same publishers and platforms is compared under each."""
    if len(pair.soap) == 1:
        return [pair]
    soap, json = (_grouped(side, lambda item: [(item.publisher, item.platform)]) for side in (pair.soap, pair.json))
    return [Pair(soap[key], json[key], pair.matched_by) for key in soap] if soap.keys() == json.keys() else [pair]


def _contradict(items: Sequence[Item]) -> bool:
    """Two titles that only share a name stay apart. ISBNs prove nothing, as each format has its own."""
    return any(
        len({comparable(value) for item in items if (value := getattr(item, field))}) > 1
        for field in ("print_issn", "online_issn", "doi")
    )
