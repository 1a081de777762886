"""A response, written in full before its first byte is sent: a failure in mid-stream would be a 200 with a cut body."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import IO

from isal import isal_zlib

from sushi_bridge.model.text import MASK, SHORT_SECRET
from sushi_bridge.sushi.escaping import escape
from sushi_bridge.sushi.responses import with_comment

_IN_MEMORY_BYTES = 2**20
_WORTH_GZIP_BYTES = 2**13
_CHUNKS_IN_BATCH = 100
_GZIP = 16 + isal_zlib.MAX_WBITS
_REQUESTOR = re.compile(rb"<Requestor .*?</Requestor>")
_TEXT = re.compile(rb">[^<]+<")


@dataclass(frozen=True)
class Spooled:
    file: IO[bytes]
    length: int
    is_gzipped: bool


class Copy:
    """The masked and gzipped start of a response, for the record."""

    def __init__(self, secrets: Sequence[str], most_bytes: int) -> None:
        spelt = sorted({escape(secret).encode() for secret in secrets} - {b""}, key=len, reverse=True)
        # Beyond the echo, a short one can only be a customer's ID as well. Anything else that matches it is usage.
        self._masks = [
            (each, MASK.encode()) if len(each) >= SHORT_SECRET else (b"<ID>%b<" % each, f"<ID>{MASK}<".encode())
            for each in spelt
        ]
        self._most_bytes = most_bytes
        self._compressor = isal_zlib.compressobj(1, wbits=_GZIP)
        self._parts: list[bytes] = []
        self.size = 0
        self.is_whole = True

    def write(self, batch: bytes) -> None:
        is_first, self.size = not self.size, self.size + len(batch)
        if not is_first and self.size > self._most_bytes:
            self.is_whole = False
            return
        if is_first:
            batch = _REQUESTOR.sub(lambda echo: _TEXT.sub(f">{MASK}<".encode(), echo[0]), batch, count=1)
        for secret, masked in self._masks:
            batch = batch.replace(secret, masked)
        self._parts.append(self._compressor.compress(batch))

    def finish(self) -> bytes:
        return b"".join([*self._parts, self._compressor.flush()])


def spool(chunks: Iterator[bytes], comment: str, copy: Copy, *, may_gzip: bool) -> Spooled:
    batches = iter(lambda: b"".join(islice(chunks, _CHUNKS_IN_BATCH)), b"")
    first = with_comment(next(batches), comment)
    compressor = isal_zlib.compressobj(1, wbits=_GZIP) if may_gzip and len(first) > _WORTH_GZIP_BYTES else None
    file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (the server closes it)
    for batch in chain([first], batches):
        copy.write(batch)
        file.write(compressor.compress(batch) if compressor else batch)
    file.write(compressor.flush() if compressor else b"")
    length = file.tell()
    file.seek(0)
    return Spooled(file, length, bool(compressor))
