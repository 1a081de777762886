"""The copy of a response that goes into the record."""

import re
from collections.abc import Iterable

from isal import isal_zlib

from sushi_bridge.bridge.trail import Trail
from sushi_bridge.model.text import MASK, SHORT_SECRET
from sushi_bridge.sushi.escaping import escape

_DEFLATE = -isal_zlib.MAX_WBITS  # with no header
_REQUESTOR = re.compile(rb"<Requestor .*?</Requestor>")
_CUSTOMER_ID = re.compile(rb"(<(?:ID|Code|cust_ref)>)([^<]+)")
_TEXT = re.compile(rb">[^<]+<")


class Copy:
    """Masked, cut off at a size, and kept as deflate blocks that each stand alone."""

    def __init__(self, trail: Trail, most_bytes: int) -> None:
        self._in_start = _masks(trail.secrets)
        self._in_items = _masks(trail.secrets_in_report)
        self._ids = {escape(each).encode() for each in trail.secret_ids}
        self._most_bytes = most_bytes
        self.blocks: list[bytes] = []
        self.size = 0
        self.is_whole = True

    def write(self, batch: bytes, deflated: bytes = b"") -> None:
        """`deflated` is the batch as such a block, where that is at hand."""
        is_first, self.size = not self.size, self.size + len(batch)
        if not is_first and self.size > self._most_bytes:
            self.is_whole = False
            return
        masked = _masked(self._without_ids(batch), self._in_items)
        if is_first:
            start, tag, items = masked.partition(b"<ReportItems>")
            start = _REQUESTOR.sub(lambda echo: _TEXT.sub(f">{MASK}<".encode(), echo[0]), start, count=1)
            masked = _masked(start, self._in_start) + tag + items
        self.blocks.append(deflated if deflated and masked is batch else isal_zlib.compress(masked, 1, _DEFLATE))

    def _without_ids(self, batch: bytes) -> bytes:
        """Looked up, since a consortium may have thousands."""
        if not self._ids:
            return batch
        return _CUSTOMER_ID.sub(lambda found: found[1] + MASK.encode() if found[2] in self._ids else found[0], batch)


def inflate(block: bytes) -> bytes:
    return isal_zlib.decompressobj(_DEFLATE).decompress(block)


def _masks(secrets: Iterable[str]) -> list[tuple[bytes, bytes]]:
    """Beyond the echo, a short secret can only be a customer's ID as well. Anything else that matches it is usage."""
    spelt = sorted({escape(secret).encode() for secret in secrets if secret}, key=len, reverse=True)
    return [
        (each, MASK.encode()) if len(each) >= SHORT_SECRET else (b"<ID>%b<" % each, f"<ID>{MASK}<".encode())
        for each in spelt
    ]


def _masked(text: bytes, masks: Iterable[tuple[bytes, bytes]]) -> bytes:
    for secret, masked in masks:
        text = text.replace(secret, masked)
    return text
