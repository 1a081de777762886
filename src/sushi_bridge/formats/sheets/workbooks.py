"""Opening a workbook with openpyxl, which by itself expands entities and spoils the escapes in shared strings."""

from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any
from xml.etree.ElementTree import iterparse
from xml.parsers import expat
from zipfile import ZipFile, ZipInfo

from lxml import etree
from openpyxl import Workbook
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from sushi_bridge.model import limits
from sushi_bridge.model.notices import Unusable

_PROLOG_BYTES = 2**16
_SHARED_STRING = f"{{{SHEET_MAIN_NS}}}si"


def load(file: IO[bytes], unescape: Callable[[str], str], *, with_formulas: bool) -> Workbook:
    """Raises Unusable, and the errors of zipfile, the XML parsers and openpyxl."""
    reader = _Reader(file, unescape, with_formulas=with_formulas)
    for part in reader.archive.infolist():
        _refuse_doctype(reader.archive, part)
    reader.read()
    return reader.wb


class _Archive(ZipFile):
    def read(self, name: str | ZipInfo, pwd: bytes | None = None) -> bytes:
        """What openpyxl reads whole, it parses into a tree of many times the size."""
        with self.open(name) as part:
            return _at_most(part, limits.WORKBOOK_TREE_BYTES)


def _at_most(part: IO[bytes], most_bytes: int) -> bytes:
    content = part.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise Unusable(f"expected at most {most_bytes // 2**20} MiB of styles or settings in one part")
    return content


class _Reader(ExcelReader):
    def __init__(self, file: IO[bytes], unescape: Callable[[str], str], *, with_formulas: bool) -> None:
        super().__init__(file, read_only=True, data_only=not with_formulas, keep_links=False)
        self.archive = _Archive(file)
        self._unescape = unescape

    def read_strings(self) -> None:
        """openpyxl's own drops every "x005F_", after which no escape can be told from text that looks like one."""
        listed = self.package.find(SHARED_STRINGS)  # type: ignore[no-untyped-call]
        if listed is None:
            return
        with self.archive.open(listed.PartName[1:]) as part:
            if self.archive.getinfo(part.name).file_size > limits.WORKBOOK_TEXT_BYTES:
                raise Unusable(f"expected at most {limits.WORKBOOK_TEXT_BYTES // 2**20} MiB of text once unpacked")
            events = iterparse(part, ("start", "end"))
            _, root = next(events)
            for event, element in events:
                if event == "end" and element.tag == _SHARED_STRING:
                    text: Any = Text.from_tree(element)
                    self.shared_strings.append(self._unescape(text.content))
                    root.clear()


class _RootReached(Exception):
    pass


class _Prolog:
    """A parser's target that stops it at the DOCTYPE, where alone entities can be declared, or else at the root."""

    def doctype(self, *_: object) -> None:
        raise Unusable("expected a workbook without a DOCTYPE or XML entities, which no spreadsheet program writes")

    def start(self, *_: object) -> None:
        raise _RootReached

    def close(self) -> None:
        pass


def _refuse_doctype(archive: ZipFile, part: ZipInfo) -> None:
    """openpyxl uses both expat and lxml, and each knows encodings that the other does not. A picture fails in both."""
    prolog: Any = _Prolog()
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler, parser.StartElementHandler = prolog.doctype, prolog.start
    with archive.open(part) as content, suppress(_RootReached, etree.XMLSyntaxError):
        start = content.read(_PROLOG_BYTES)
        try:
            parser.Parse(start, len(start) < _PROLOG_BYTES)
        except (expat.ExpatError, ValueError, LookupError):
            whole = start + content.read(limits.WORKBOOK_TREE_BYTES)
            etree.fromstring(whole, etree.XMLParser(target=prolog, resolve_entities=False))
        else:
            raise Unusable(f"expected the content of each part within its first {_PROLOG_BYTES // 2**10} KiB")
