"""Progress on standard error, where that is a terminal. A short run shows none, and never loads tqdm."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")

_FEW_ITEMS = 5000
_FEW_BYTES = 2**22


def of_items(items: Iterable[T], label: str) -> Iterable[T]:
    return _counted_items(iter(items), label) if sys.stderr.isatty() else items


def _counted_items(items: Iterator[T], label: str) -> Iterator[T]:
    yield from islice(items, _FEW_ITEMS)
    if more := list(islice(items, 1)):
        from tqdm import tqdm

        yield from tqdm(chain(more, items), label, initial=_FEW_ITEMS, unit=" items", unit_scale=True, leave=False)


def of_bytes(chunks: Iterable[bytes], label: str, total: int | None = None) -> Iterable[bytes]:
    return _counted_bytes(iter(chunks), label, total) if sys.stderr.isatty() else chunks


def _counted_bytes(chunks: Iterator[bytes], label: str, total: int | None) -> Iterator[bytes]:
    done = 0
    for chunk in chunks:
        yield chunk
        if (done := done + len(chunk)) > _FEW_BYTES:
            from tqdm import tqdm

            with tqdm(desc=label, total=total, initial=done, unit="B", unit_scale=True, leave=False) as bar:
                for chunk in chunks:
                    bar.update(len(chunk))
                    yield chunk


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
