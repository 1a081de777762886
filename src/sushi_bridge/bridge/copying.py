"""The copy of a response that goes into the record."""

import re
from collections.abc import Iterable

from isal import isal_zlib

from sushi_bridge.bridge.trail import Trail
from sushi_bridge.model.text import MASK, SHORT_SECRET
from sushi_bridge.sushi.escaping import escape

_REQUESTOR = re.compile(rb"<Requestor .*?</Requestor>")
_CUSTOMER_ID = re.compile(rb"(<(?:ID|Code|cust_ref)>)([^<]+)")
_TEXT = re.compile(rb">[^<]+<")


def gzip_compressor() -> "isal_zlib.Compress":
    return isal_zlib.compressobj(1, wbits=16 + isal_zlib.MAX_WBITS)


class Copy:
    """Masked, gzipped, and cut off at a size."""

    def __init__(self, trail: Trail, most_bytes: int) -> None:
        self._in_start = _masks([*trail.secrets, *trail.secrets_in_report])
        self._in_items = _masks(trail.secrets_in_report)
        self._ids = {escape(each).encode() for each in trail.secret_ids}
        self._most_bytes = most_bytes
        self._compressor = gzip_compressor()
        self._parts: list[bytes] = []
        self.size = 0
        self.is_whole = True

    def write(self, batch: bytes) -> None:
        is_first, self.size = not self.size, self.size + len(batch)
        if not is_first and self.size > self._most_bytes:
            self.is_whole = False
            return
        if self._ids:  # looked up, since a consortium may have thousands
            batch = _CUSTOMER_ID.sub(
                lambda found: found[1] + MASK.encode() if found[2] in self._ids else found[0], batch
            )
        start, tag, items = batch.partition(b"<ReportItems>") if is_first else (b"", b"", batch)
        start = _REQUESTOR.sub(lambda echo: _TEXT.sub(f">{MASK}<".encode(), echo[0]), start, count=1)
        self._parts.append(
            self._compressor.compress(_masked(start, self._in_start) + tag + _masked(items, self._in_items))
        )

    def finish(self) -> bytes:
        return b"".join([*self._parts, self._compressor.flush()])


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
