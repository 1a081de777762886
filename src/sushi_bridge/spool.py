"""Keeping large data out of memory while it is worked on."""

import threading
import weakref
from collections.abc import Iterable, Sequence
from tempfile import SpooledTemporaryFile

from isal import isal_zlib

_IN_MEMORY_BYTES = 2**19


class Spool(Sequence[bytes]):
    """A list of byte strings that lies compressed in an unnamed temporary file. Adding may raise OSError."""

    def __init__(self, pieces: Iterable[bytes] = ()) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (It is closed with the spool.)
        self._offsets = [0]
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)
        for piece in pieces:
            self.append(piece)

    def append(self, piece: bytes) -> None:
        # ISA-L is several times as fast as zlib, and shrinks a report about eightfold.
        compressed = isal_zlib.compress(piece, 1)
        with self._lock:
            self._file.seek(self._offsets[-1])
            self._file.write(compressed)
            self._offsets.append(self._file.tell())

    @property
    def size(self) -> int:
        """As compressed."""
        return self._offsets[-1]

    def compressed(self, number: int) -> bytes:
        start, end = self._offsets[number], self._offsets[number + 1]
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)

    def __getitem__(self, number: int) -> bytes:  # type: ignore[override]
        return isal_zlib.decompress(self.compressed(number), bufsize=2**19)

    def __len__(self) -> int:
        return len(self._offsets) - 1
