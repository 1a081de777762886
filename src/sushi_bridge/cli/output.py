"""Where commands put their results."""

import codecs
import json
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from sushi_bridge.cli import Unusable, progress
from sushi_bridge.model.vocabulary import words

_FORMATS = words("xml json html tsv csv xlsx xls xlsm xlsb ods pdf doc docx odt rtf zip gz")


def names_a_format(out: Path) -> bool:
    return _ending(out) in (*_FORMATS, "txt")


def _ending(out: Path | None) -> str:
    return out.suffix.lower().lstrip(".") if out else ""


def format_of(given: str | None, out: Path | None, endings: Sequence[str], otherwise: str) -> str:
    """`endings` are those of the formats that the command can write. --format goes before OUT's ending."""
    ending = _ending(out)
    if ending in _FORMATS and ending not in endings:
        own = ", ".join(f".{each}" for each in endings if each in _FORMATS)
        raise Unusable(f"{out}: this command cannot write {ending.upper()}. The endings of its formats are {own}")
    if given and (given == "xlsx") != (ending == "xlsx") and ending in _FORMATS:
        raise Unusable(f"{out}: no program would open {given} under this ending")
    form = given or (ending if ending in endings else otherwise)
    if form == "xlsx" and not out and sys.stdout.isatty():
        raise Unusable("a workbook cannot be shown; name a file with -o")
    return form


def keep_input(source: Path, target: Path | None) -> None:
    if target and target.resolve() == source.resolve():
        raise Unusable(f"{target}: the output would replace the input")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unusable(f"{path}: {error.strerror}") from None


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """An input file. A pipe is copied first, since a spreadsheet is read more than once."""
    with naming(path), path.open("rb") as file:
        if file.seekable():
            with progress.of_file(file, printable(path.name), path.stat().st_size) as watched:
                yield watched
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield copy


def for_spreadsheet(parts: Iterable[str], path: Path | None) -> Iterator[bytes]:
    # Excel reads a file as UTF-8 only if it has the byte-order mark.
    return codecs.iterencode(parts, "utf-8-sig" if path else "utf-8")


def write(chunks: Iterable[bytes], path: Path | None) -> None:
    if path or not sys.stdout.isatty():
        chunks = progress.of_bytes(chunks, "Writing")
    if path is None:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
        return
    # A file is replaced whole or not at all. A device or a pipe cannot be replaced.
    in_place = path.exists() and not path.is_file()
    target = path if in_place else path.resolve()
    draft = target if in_place else target.with_name(f"{target.name}.part")
    try:
        with naming(path):
            with draft.open("wb", buffering=2**18) as file:
                if target.is_file():
                    draft.chmod(target.stat().st_mode)
                file.writelines(chunks)
            if not in_place:
                draft.replace(target)
    finally:
        if not in_place and draft.is_file():
            draft.unlink()


def write_failure(chunks: Iterable[bytes], path: Path | None) -> None:
    """A response without a report never replaces a file, which may hold last month's."""
    if path and path.is_file() and path.stat().st_size:
        print(f"{path} is left as it was.", file=sys.stderr)
    else:
        write(chunks, path)


def printable(text: str) -> str:
    """Other people's text must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def print_rows(rows: Sequence[Mapping[str, object]], form: str, if_none: str) -> None:
    """As JSON, or as a table with the keys for its headings."""
    if form == "json":
        write([json.dumps(rows, indent=2, ensure_ascii=False).encode(), b"\n"], None)
    elif not rows:
        print(if_none, file=sys.stderr)
    else:
        table = [[name.replace("_", " ").upper() for name in rows[0]], *([*map(str, row.values())] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            print(printable("  ".join(map(str.ljust, line, widths)).rstrip()))


def print_counts(outcomes: Counter[str]) -> None:
    for outcome, number in outcomes.most_common():
        print(f"{number:6}  {outcome}")


def tell(severity: str, number: object, message: str, data: str) -> None:
    print(printable(f"{severity} {number}: {message}. {data}"), file=sys.stderr)
