"""Reading a JSON document of any size, one value at a time."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any, NoReturn

import msgspec

from sushi_bridge.formats.sushi.contract.validation import PART_BYTES, TooLarge
from sushi_bridge.formats.sushi.parsing import Unreadable
from sushi_bridge.formats.sushi.results import CHUNK_BYTES

_SPACE = re.compile(r"[ \t\r\n]*")
_LOOKAHEAD = 32  # This is more than any word, number or escape that the end of the buffer may cut.
_MEMBERS = 1000  # An object that is read piece by piece may have this many.


def _refuse(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a number")


_DECODER = json.JSONDecoder(parse_constant=_refuse)


class JsonStream:
    """The caller reads each member's or element's value before it asks for the next."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        start = file.read(CHUNK_BYTES)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(start))()
        self._text = ""
        self._at = 0  # The next character is here.
        self._start = 0  # The last value began here.
        self._counted, self._line = 0, 1  # The lines have been counted up to this character, which is on this line.
        self._append(start)

    @property
    def line(self) -> int:
        """Where the last value began."""
        self._count_lines(self._start)
        return self._line

    def _count_lines(self, end: int) -> None:
        if end > self._counted:
            self._line += self._text.count("\n", self._counted, end)
            self._counted = end

    def _append(self, chunk: bytes) -> bool:
        try:
            more = self._decoder.decode(chunk, final=not chunk)
        except UnicodeError:
            raise Unreadable("The message is not text in UTF-8 or UTF-16.") from None
        self._count_lines(self._at)
        self._text = self._text[self._at :] + more
        self._at = self._start = self._counted = 0
        return bool(chunk)

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > PART_BYTES:
            raise TooLarge(f"One item, or a part outside the items, is over {PART_BYTES // 2**20} MiB.")
        return self._append(self._file.read(max(held, CHUNK_BYTES)))  # Doubling keeps the retries linear.

    def _fail(self, reason: str, at: int) -> NoReturn:
        self._start = at
        raise Unreadable(f"The message is cut off or is not JSON: {reason} at line {self.line}.") from None

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _take(self, *allowed: str) -> str:
        if (found := self.peek()) not in allowed:
            self._fail(f"expected {' or '.join(allowed) or 'nothing more'}", self._at)
        self._at += 1
        return found

    def end(self) -> None:
        self._take("")

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                distance = error.pos - self._at
                may_be_cut = error.pos + _LOOKAHEAD > len(self._text) or error.msg.startswith("Unterminated")
                if not (may_be_cut and self._read_more()):
                    self._fail(error.msg.lower().removesuffix(" at"), self._at + distance)
            except ValueError as error:
                self._fail(str(error).partition(":")[0], self._at)
            except RecursionError:
                raise TooLarge("The message is nested too deeply.") from None
            else:
                length = end - self._at
                if end + _LOOKAHEAD <= len(self._text) or not self._read_more():
                    self._start, self._at = self._at, self._at + length
                    return value

    def repeated_names(self, value: Any) -> list[str]:
        """The names that come twice within one object of the value that has just been read. It has kept only the last.

        Each member has a colon, so a value that has as many colons as its source has lost none, and is not read again.
        """
        source = self._text[self._start : self._at]
        with suppress(UnicodeError):
            if "\\u003" not in source and msgspec.json.encode(value).count(b":") == source.count(":"):
                return []
        repeated: list[str] = []

        def note_repeats(members: list[tuple[str, Any]]) -> None:
            repeated.extend(name for name, times in Counter(name for name, _ in members).items() if times > 1)

        json.loads(source, object_pairs_hook=note_repeats)
        return repeated

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() == closing:
            self._take(closing)
            return
        yield
        while self._take(",", closing) == ",":
            yield

    def elements(self) -> Iterator[int]:
        return (index for index, _ in enumerate(self._entries("[", "]")))

    def members(self) -> Iterator[str]:
        for number, _ in enumerate(self._entries("{", "}")):
            if number > _MEMBERS:
                raise TooLarge(f"An object has more than {_MEMBERS} members.")
            if self.peek() != '"':
                self._fail("expected a name in quotes", self._at)
            name = self.value()
            self._take(":")
            yield name
