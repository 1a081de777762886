"""A response, written in full before its first byte is sent: a failure in mid-stream would be a 200 with a cut body.

A large one waits gzipped, whatever the client takes. Packing and unpacking it is quicker than a file of its full size.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import IO, cast

from isal import igzip, isal_zlib

from sushi_bridge.bridge.copying import Copy
from sushi_bridge.sushi.responses import with_comment

_CHUNKS_IN_BATCH = 100
_IN_MEMORY_BYTES = 2**20
_WORTH_GZIP_BYTES = 2**13
_PIECE_BYTES = 2**18


@dataclass(frozen=True)
class Spooled:
    file: IO[bytes]
    length: int
    is_gzipped: bool


def spool(chunks: Iterator[bytes], comment: str, copy: Copy, *, may_gzip: bool) -> Spooled:
    batches = iter(lambda: b"".join(islice(chunks, _CHUNKS_IN_BATCH)), b"")
    start, length = [], 0
    for batch in chain([with_comment(next(batches), comment)], batches):
        copy.write(batch)
        start.append(batch)
        if (length := length + len(batch)) > (_WORTH_GZIP_BYTES if may_gzip else _IN_MEMORY_BYTES):
            break
    else:
        return Spooled(io.BytesIO(b"".join(start)), length, False)

    compressor = isal_zlib.compressobj(1, wbits=16 + isal_zlib.MAX_WBITS)
    file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (the server closes it)

    def pack(batch: bytes) -> bytes:
        # A full flush lets the block stand alone, so the copy need not compress it again.
        block = compressor.compress(batch) + compressor.flush(isal_zlib.Z_FULL_FLUSH)
        file.write(block)
        return block

    pack(b"".join(start))
    for batch in batches:
        copy.write(batch, pack(batch))
    file.write(compressor.flush())
    packed = file.tell()
    file.seek(0)
    if may_gzip:
        return Spooled(file, packed, True)
    return Spooled(cast(IO[bytes], _Unpacking(file, copy.size)), copy.size, False)


class _Unpacking(io.RawIOBase):
    """A gzip file's content, for a server that seeks back over what the socket did not take of its last read."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size = file, size
        self._content = igzip.IGzipFile(mode="rb", fileobj=file)  # type: ignore[no-untyped-call]
        self._piece, self._piece_start, self._position = b"", 0, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Never beyond the piece in hand, so no seek leads back out of it."""
        if self._position == self._piece_start + len(self._piece):
            self._piece, self._piece_start = self._content.read(_PIECE_BYTES), self._position
        offset = self._position - self._piece_start
        data = self._piece[offset : offset + size] if size >= 0 else self._piece[offset:]
        self._position += len(data)
        return data

    def close(self) -> None:
        self._file.close()
        super().close()
