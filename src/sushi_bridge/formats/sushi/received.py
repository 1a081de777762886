"""Reading the items of any service's report, in the vocabulary of Releases 3 and 4 or in that of 2004.

A report repeats the same few pieces of markup, with only the names and the counts changed. Once the XML parser has read
those pieces, `RepeatedItems` reads the items from their bytes, which is about five times as fast.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import Struct

from sushi_bridge.formats.sushi.parsing import Element, Unreadable, attribute, local_name, text
from sushi_bridge.model.months import Month, MonthRange, read_day
from sushi_bridge.model.text import clean

_PARTS = tuple(f"{{*}}{name}" for name in ("ItemPerformance", "Begin", "End", "Category", "MetricType", "Count"))
_METRICS_2004 = {"requests": "ft_total", "searches": "search_reg", "turnaways": "count", "sessions": "count"}
_DIGITS = 16
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_REFERENCE = re.compile(r"(&[^&;\t]*;?)")
_CHARACTER_NUMBER = re.compile(r"&#(?:([0-9]{1,7})|x([0-9a-fA-F]{1,5}));")
_LEARNED_BYTES = 2**24  # of the items whose markup is remembered


class Slot(NamedTuple):
    """What one count is of. `year` is "", "2005", "1990-1999", "to 1999" or "from 2020"."""

    first: Month
    last: Month
    metric: str
    year: str

    @property
    def period(self) -> MonthRange:
        return MonthRange(self.first, self.last)


class Owner(NamedTuple):
    """The report and the customer that an item stands under."""

    report: str
    id: str
    name: str


class ReceivedItem(Struct, gc=False):
    """Items with the same types of identifier, or the same slots, share one tuple of them."""

    owner: Owner
    name: str
    publisher: str
    platform: str
    id_types: tuple[str, ...]
    joined_ids: str  # The values have tabs between them, which takes a third of a tuple's memory.
    slots: tuple[Slot, ...]  # Each occurs once.
    counts: Sequence[int]

    @property
    def identifiers(self) -> Iterator[tuple[str, str]]:
        """As (type, value) pairs."""
        return zip(self.id_types, self.joined_ids.split("\t"), strict=False)


def received_item(
    owner: Owner, names: Sequence[str], ids: Sequence[str], slots: tuple[Slot, ...], counts: Sequence[int]
) -> ReceivedItem:
    """`names` are the item's, its publisher's and its platform's. In `ids`, each type is followed by its value."""
    name, publisher, platform = names
    if max(counts, default=0) < 256:
        counts = bytes(counts)  # This takes an eighth of the memory.
    id_types = _shared(tuple(ids[::2]))
    return ReceivedItem(
        owner, name, sys.intern(publisher), sys.intern(platform), id_types, "\t".join(ids[1::2]), slots, counts
    )


@lru_cache(maxsize=4096)
def _shared(value: tuple[Any, ...]) -> tuple[Any, ...]:
    """One copy of what many items of a report have in common."""
    return value


def read_item(item: Element, owner: Owner) -> ReceivedItem:
    ids = [text(each, part) for each in item.iterchildren("{*}ItemIdentifier") for part in ("Type", "Value")]
    names = [text(item, part) for part in ("ItemName", "ItemPublisher", "ItemPlatform")]
    return received_item(owner, names, ids, *_slots_and_counts(_cells(item)))


def read_item_2004(item: Element, owner: Owner) -> ReceivedItem:
    ids = []
    for kind in ("Print_ISSN", "Online_ISSN"):
        if value := attribute(item, kind.lower()):
            ids += [kind, value]
    name, publisher, platform = (attribute(item, part) for part in ("name", "publisher", "platform"))
    return received_item(owner, [name or platform, publisher, platform], ids, *_slots_and_counts(_cells_2004(item)))


def _slots_and_counts(cells: Iterable[tuple[Slot, int]]) -> tuple[tuple[Slot, ...], list[int]]:
    """A slot that the item lists twice has the sum of its counts."""
    listed = list(cells)
    counts = dict(listed)
    if len(counts) < len(listed):
        counts = Counter[Slot]()
        for slot, count in listed:
            counts[slot] += count
    return _shared(tuple(counts)), list(counts.values())


def _cells(item: Element) -> Iterator[tuple[Slot, int]]:
    """One flat pass in the schema's order is several times as fast as finding children."""
    begin = end = category = metric = year = ""
    has_counts = False
    for node in item.iter(*_PARTS):
        part = local_name(node)
        if part == "Count":
            yield _cell(node, _slot(begin, end, category, metric, year))
            metric, has_counts = "", True
        elif part == "MetricType":
            metric = node.text or ""
        elif part == "Begin":
            begin = node.text or ""
        elif part == "End":
            end = node.text or ""
        elif part == "Category":
            category = node.text or ""
            if has_counts and _is_sessions(category):  # The counts before it have been taken for searches.
                raise Unreadable(f"Line {node.sourceline}: expected a Category before its counts.")
        else:
            begin = end = category = ""
            year, has_counts = _year(node), False


def _is_sessions(category: str) -> bool:
    return clean(category).lower() == "sessions"


def _cells_2004(item: Element) -> Iterator[tuple[Slot, int]]:
    for node in item.iterchildren(*(f"{{*}}{name}" for name in _METRICS_2004)):
        category = local_name(node)
        metric = node.get("type") or _METRICS_2004[category]
        yield _cell(node, _slot(node.get("start", ""), node.get("end", ""), category, metric, ""))


def _cell(node: Element, slot: Slot | None) -> tuple[Slot, int]:
    digits = (node.text or "").strip().removeprefix("+")
    if not (slot and digits.isdecimal() and len(digits) <= _DIGITS) or len(node):
        raise Unreadable(f"Line {node.sourceline}: expected a date, a MetricType and a whole Count.")
    return slot, int(digits)


def _year(performance: Element) -> str:
    if not performance.keys():
        return ""
    return _years(performance.get("PubYr", ""), performance.get("PubYrFrom", ""), performance.get("PubYrTo", ""))


@lru_cache(maxsize=1024)
def _years(*attributes: str) -> str:
    year, first, last = map(clean, attributes)
    if first and last and first != last:
        return f"{first}-{last}"
    if first and last:
        return first
    if year or not (first or last):
        return year
    if first:
        return f"from {first}"
    return f"to {last}"


@lru_cache(maxsize=2**14)
def _slot(begin: str, end: str, category: str, metric: str, year: str) -> Slot | None:
    first, metric = Month.read(begin), clean(metric)
    if not (first and metric):
        return None
    last = first
    if last_day := read_day(end or begin, month_end=True):
        ends_as_next_begins = last_day.day == 1 and Month.of(last_day) == first.plus(1)
        if not ends_as_next_begins:
            last = max(first, Month.of(last_day))
    if _is_sessions(category):
        metric += " (sessions)"  # Before Release 4, sessions were counted under the same MetricTypes as searches.
    return Slot(first, last, metric, year)


class RepeatedItems:
    """Reads ReportItems elements in UTF-8 that consist of markup which the XML parser has read before.

    An item is given from the end of the item before it up to its own end tag. It has a head with its names, and then
    counts with pieces of markup around them. The piece before a count tells its slot. Whatever is at all unusual is
    left to the parser, which therefore reports every error.
    """

    def __init__(self, prefix: bytes) -> None:
        """`prefix` is that of the items' namespace, with its colon."""
        self._head = _head_pattern(prefix.decode())
        self._new_period = b"<%bItemPerformance" % prefix
        self._after_digits = b"</" + prefix
        self._count = lru_cache(maxsize=2**14)(self._read_count)
        self._first_pieces: dict[bytes, Slot] = {}
        # A piece that starts no new period tells its slot only together with the slot before it.
        self._middle_pieces: dict[bytes | tuple[Slot, bytes], Slot] = {}
        self._last_pieces: set[bytes] = set()
        self._learned_bytes = 0
        # Most items have the same pieces as the one before.
        self._pieces: list[bytes] = []
        self._slots: tuple[Slot, ...] = ()
        self._line_breaks_in_pieces = 0
        self._line_breaks = 0  # in the items that the parser has not seen

    def take_line_breaks(self) -> bytes:
        """Fed to the parser in place of the items, they keep the line numbers in its errors right."""
        count, self._line_breaks = self._line_breaks, 0
        return b"\n" * count

    def learn(self, source: bytes, parsed: ReceivedItem) -> None:
        """Remembers the pieces of an item, if reading its bytes gives what the parser has given."""
        head = self._head.match(source)
        if not head or not parsed.slots or self._learned_bytes > _LEARNED_BYTES:
            return
        if b"<!" in source or b"<?" in source:  # Within these, text may look like markup.
            return
        parts = source[head.end() :].split(b"Count>")
        if len(parts) != 2 * len(parsed.slots) + 1 or self._item(head, parts, parsed.owner, parsed.slots) != parsed:
            return
        first, *middle, last = parts[::2]
        self._first_pieces[first] = parsed.slots[0]
        self._last_pieces.add(last)
        for piece, (before, slot) in zip(middle, pairwise(parsed.slots), strict=True):
            if self._new_period in piece:
                self._middle_pieces[piece] = slot
            else:
                self._middle_pieces[before, piece] = slot
        self._learned_bytes += len(source)

    def read(self, source: bytes, owner: Owner) -> ReceivedItem | None:
        """None where the parser must read the item. This runs for every item of a large report."""
        head = self._head.match(source)
        if not head:
            return None
        parts = source[head.end() :].split(b"Count>")
        pieces = parts[::2]
        if pieces != self._pieces:
            slots = self._slots_of(pieces)
            if not slots:
                return None
            self._pieces, self._slots = pieces, slots
            self._line_breaks_in_pieces = source.count(b"\n", head.end())
        item = self._item(head, parts, owner, self._slots)
        if item:
            self._line_breaks += source.count(b"\n", 0, head.end()) + self._line_breaks_in_pieces
        return item

    def _slots_of(self, pieces: list[bytes]) -> tuple[Slot, ...]:
        """Empty where a piece is new, or a slot comes twice."""
        if len(pieces) < 2 or pieces[0] not in self._first_pieces or pieces[-1] not in self._last_pieces:
            return ()
        slots, find = [self._first_pieces[pieces[0]]], self._middle_pieces.get
        for piece in pieces[1:-1]:
            slot = find(piece) or find((slots[-1], piece))
            if not slot:
                return ()
            slots.append(slot)
        if len(set(slots)) < len(slots):
            return ()
        return _shared(tuple(slots))

    def _item(
        self, head: re.Match[bytes], parts: list[bytes], owner: Owner, slots: tuple[Slot, ...]
    ) -> ReceivedItem | None:
        try:
            counts = list(map(self._count, parts[1::2]))
            *ids, platform, publisher, name = _texts(head)
        except ValueError:
            return None
        if len(counts) != len(slots):
            return None
        return received_item(owner, (name, publisher, platform), ids, slots, counts)

    def _read_count(self, source: bytes) -> int:
        digits = source.removesuffix(self._after_digits)
        if not digits.isdigit() or digits == source or len(digits) > _DIGITS:
            raise ValueError
        return int(digits)


def _head_pattern(prefix: str) -> re.Pattern[bytes]:
    """All that comes before an item's counts. The groups are up to six identifiers and then the three names."""
    space, words = r"[ \t\r\n]*+", r"([^<>\t]*+)"

    def element(name: str, content: str) -> str:
        tag = re.escape(prefix + name)
        return f"<{tag}>{content}</{tag}>{space}"

    identifier = element("ItemIdentifier", space + element("Type", words) + element("Value", words))
    no_publisher = f"<{re.escape(prefix)}ItemPublisher ?/>{space}"
    parts = [
        f"{space}<{re.escape(prefix)}ReportItems>{space}",
        f"(?:{identifier}|)" * 6,
        element("ItemPlatform", words),
        f"(?:{element('ItemPublisher', words)}|(?:{no_publisher})?())",
        element("ItemName", words),
        element("ItemDataType", "[A-Za-z]*+"),
    ]
    return re.compile("".join(parts).encode())


def _texts(head: re.Match[bytes]) -> list[str]:
    """Raises ValueError for any text but the plainest."""
    joined = b"\t".join([group for group in head.groups() if group is not None]).decode()
    if "&" in joined:
        parts = _REFERENCE.split(joined)
        parts[1::2] = map(_character, parts[1::2])
        joined = "".join(parts)
    texts = joined.split("\t")
    if not "".join(texts).isprintable():
        raise ValueError
    return list(map(str.strip, texts))


@lru_cache(maxsize=1024)
def _character(reference: str) -> str:
    """What a reference such as &amp; or &#58; stands for. Raises ValueError."""
    if number := _CHARACTER_NUMBER.fullmatch(reference):
        character = chr(int(number[1])) if number[1] else chr(int(number[2], 16))
        if character.isprintable():
            return character
    elif reference.endswith(";") and reference[1:-1] in _ENTITIES:
        return _ENTITIES[reference[1:-1]]
    raise ValueError
