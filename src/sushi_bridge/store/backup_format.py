"""The file that holds a backup. Every later version must read it, so a change needs a new first line.

The first line is followed by frames. The first frame is the header, as JSON. Each later frame is a batch of rows as
MessagePack, compressed with zlib, and the last one is empty. These later frames are sealed with the store's key and
bound to the header and to their place, so none can be changed, moved or left out unnoticed.

A frame is its length in four bytes, their CRC-32, its content, and the content's CRC-32. The checksums tell a damaged
file from a wrong key, and keep a damaged length from being believed.
"""

import hashlib
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import msgspec
from cryptography.exceptions import InvalidTag
from isal import isal_zlib
from msgspec import Struct

from sushi_bridge.store.keys import Keys

_NAME = b"sushi-bridge backup "
_FIRST_LINE = _NAME + b"1\n"
_NUMBER_BYTES = 4

_CUT = "the backup is cut short"
_DAMAGED = "the backup is damaged"
LATER_VERSION = "the backup was made by a later version of sushi-bridge than this one"


class BackupError(Exception):
    """The file cannot be restored. The message says why."""


class BackupHeader(Struct, frozen=True):
    id: str
    made_at: float
    revision: str  # of the schema that the rows have
    fingerprint: str  # of the key


class RowBatch(Struct, frozen=True):
    table: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


def write_backup(header: BackupHeader, batches: Iterable[RowBatch], keys: Keys) -> Iterator[bytes]:
    yield _FIRST_LINE
    header_frame = msgspec.json.encode(header)
    yield from _framed(header_frame)
    place = 0
    for batch in batches:
        packed = isal_zlib.compress(msgspec.msgpack.encode(batch), 1)
        yield from _framed(keys.seal(packed, _owner(header_frame, place)))
        place += 1
    yield from _framed(keys.seal(b"", _owner(header_frame, place)))


def _framed(content: bytes) -> Iterator[bytes]:
    for part in (len(content).to_bytes(_NUMBER_BYTES), content):
        yield part
        yield _checksum(part)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_NUMBER_BYTES)


def _owner(header_frame: bytes, place: int) -> str:
    return f"backup/{hashlib.sha256(header_frame).hexdigest()}/{place}"


def is_backup(file: BinaryIO) -> bool:
    """Of any version, and whole or not."""
    is_named = file.read(len(_NAME)) == _NAME
    file.seek(0)
    return is_named


class BackupReader:
    """Whatever is wrong with the file raises BackupError."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._check_first_line()
        self._header_frame = self._frame()
        self._start = file.tell()
        try:
            self.header = msgspec.json.decode(self._header_frame, type=BackupHeader)
        except msgspec.DecodeError:
            raise BackupError(_DAMAGED) from None

    def frames(self) -> Iterator[bytes]:
        """Those after the header, from the start each time."""
        self._file.seek(self._start)
        while self._read(1):
            self._file.seek(self._file.tell() - 1)
            yield self._frame()

    def verify(self, frames: Iterable[bytes], keys: Keys) -> None:
        for _ in self._opened(frames, keys):
            pass

    def batches(self, frames: Iterable[bytes], keys: Keys) -> Iterator[RowBatch]:
        for packed in self._opened(frames, keys):
            yield msgspec.msgpack.decode(isal_zlib.decompress(packed), type=RowBatch)

    def _opened(self, frames: Iterable[bytes], keys: Keys) -> Iterator[bytes]:
        has_ended = False
        for place, frame in enumerate(frames):
            try:
                packed = keys.open(frame, _owner(self._header_frame, place))
            except (InvalidTag, ValueError):
                raise BackupError(_DAMAGED) from None
            has_ended = not packed
            if packed:
                yield packed
        if not has_ended:
            raise BackupError(_CUT)

    def _check_first_line(self) -> None:
        line = self._read(len(_FIRST_LINE))
        if line == _FIRST_LINE:
            return
        if _FIRST_LINE.startswith(line):
            raise BackupError(_CUT)
        if not line.startswith(_NAME):
            raise BackupError("expected a file that `sushi-bridge backup` wrote")
        if line.startswith(_FIRST_LINE.strip()):  # A transfer as text changes the ends of lines.
            raise BackupError(_DAMAGED)
        raise BackupError(LATER_VERSION)

    def _frame(self) -> bytes:
        length = int.from_bytes(self._checked(_NUMBER_BYTES))
        return self._checked(length)

    def _checked(self, size: int) -> bytes:
        data = self._read(size)
        checksum = self._read(_NUMBER_BYTES)
        if len(checksum) < _NUMBER_BYTES:
            raise BackupError(_CUT)
        if checksum != _checksum(data):
            raise BackupError(_DAMAGED)
        return data

    def _read(self, size: int) -> bytes:
        """During a restore, an OSError would be taken for a failure of the store."""
        try:
            return self._file.read(size)
        except OSError as error:
            raise BackupError(error.strerror) from None
