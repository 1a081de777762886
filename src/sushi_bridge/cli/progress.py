"""Progress on standard error, where that is a terminal. A short run shows none, and never loads tqdm."""

import sys
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import IO, TypeVar, cast

T = TypeVar("T", bound=Sized)

_FEW_ITEMS = 5000
_FEW_BYTES = 2**22


def of_batches(batches: Iterable[T], label: str) -> Iterable[T]:
    return _counted(iter(batches), label, _FEW_ITEMS, " items") if sys.stderr.isatty() else batches


def of_bytes(chunks: Iterable[bytes], label: str, total: int | None = None) -> Iterable[bytes]:
    return _counted(iter(chunks), label, _FEW_BYTES, "B", total) if sys.stderr.isatty() else chunks


def _counted(chunks: Iterator[T], label: str, few: int, unit: str, total: int | None = None) -> Iterator[T]:
    done = 0
    for chunk in chunks:
        yield chunk
        if (done := done + len(chunk)) > few:
            from tqdm import tqdm

            with tqdm(desc=label, total=total, initial=done, unit=unit, unit_scale=True, leave=False) as bar:
                for chunk in chunks:
                    bar.update(len(chunk))
                    yield chunk


@contextmanager
def of_file(file: IO[bytes], label: str, size: int) -> Iterator[IO[bytes]]:
    if size < _FEW_BYTES or not sys.stderr.isatty():
        yield file
        return
    from tqdm import tqdm

    with tqdm.wrapattr(file, "read", size, desc=label, leave=False) as watched:
        yield cast(IO[bytes], watched)


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """For a step with nothing to count. The line is wiped when it ends."""
    if not sys.stderr.isatty():
        yield
        return
    print(f"{label}...", end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        print(" " * len(f"{label}..."), end="\r", file=sys.stderr, flush=True)
