"""Estimates of the memory that one report takes in a comparison, made before it is read.

A file's size says little, since an item of XML is twenty times as long as one of TSV. So items and counts are counted.
"""

from collections.abc import Iterable
from typing import IO

from sushi_bridge.formats.sheets.cells import SEPARATORS, TEXT_BYTES_PER_BYTE, Format, format_of, unpacked_sizes
from sushi_bridge.formats.sushi.results import in_chunks
from sushi_bridge.model.blocks import ITEMS_IN_BLOCK
from sushi_bridge.model.delivery import Delivery
from sushi_bridge.workload import MIB

WORKING_BYTES = 48 * MIB  # beside both reports, while they are compared

_LEAST_SHOWING_BYTES = 16 * MIB
_ITEM_BYTES = 500
_COUNT_BYTES = 10
# For each format, what occurs about once in each item, and about once for each count.
_MARKS = {
    Format.XML: ([b"platform>"], [b"count>"]),
    Format.JSON: ([b'"performance"'], [b'"20']),
    Format.SEPARATED: ([b"\n"], [separator.encode() for separator in SEPARATORS]),
}


def of_file(file: IO[bytes]) -> int:
    found = format_of(file)
    if found is not Format.WORKBOOK:
        return of_text(in_chunks(file), found)
    sheets, text = unpacked_sizes(file)
    return sheets + text * TEXT_BYTES_PER_BYTE


def of_text(chunks: Iterable[bytes], found: Format) -> int:
    item_marks, count_marks = _MARKS[found]
    memory = 0
    for chunk in chunks:
        text = chunk.replace(b"\0", b"").lower()  # Without its zeros, UTF-16 has the same marks.
        memory += sum(map(text.count, item_marks)) * _ITEM_BYTES + sum(map(text.count, count_marks)) * _COUNT_BYTES
    if found is Format.XML:
        return memory // 2  # Its marks are in the start tags and in the end tags.
    return memory


def of_delivery(delivery: Delivery) -> int:
    """Of one of its months."""
    return sum(summary.blocks for summary in delivery.summaries) * ITEMS_IN_BLOCK * _ITEM_BYTES


def of_kept(memory: int) -> int:
    """Of a finished comparison whose reports took this much, since it no longer has them as they were read."""
    return memory * 2 // 3


def of_showing(memory: int) -> int:
    """Of a page or an export, beside the `memory` that the comparison holds."""
    return min(_LEAST_SHOWING_BYTES + memory, WORKING_BYTES)
