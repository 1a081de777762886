"""How many reports are worked on at once. Large ones are limited for memory, and small ones for speed."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

_LARGE_AT_ONCE = 2  # The interpreter runs one thread at a time, so more would only take more memory.
_LARGE_REPLY_BYTES = 2**21
_SMALL_WAIT_SECONDS = 0.25
_M_ARENA_MAX = -8

_large_intakes = threading.BoundedSemaphore(_LARGE_AT_ONCE)
_large_answers = threading.BoundedSemaphore(_LARGE_AT_ONCE)
_small_work = threading.Lock()


def limit_heaps() -> None:
    """By default glibc gives threads many heaps, and each keeps what the largest report in it once took."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def intake_slot(size: int) -> AbstractContextManager[object]:
    """`size` is that of the reply or file, in bytes."""
    return _large_intakes if size > _LARGE_REPLY_BYTES else _small_slot()


def writing_slot(*, is_large: bool) -> AbstractContextManager[object]:
    return _large_answers if is_large else _small_slot()


@contextmanager
def _small_slot() -> Iterator[None]:
    """Threads that work side by side lose much time in handing the interpreter over.

    The lock serves only speed, so a thread that has waited long goes on without it.
    """
    is_held = _small_work.acquire(timeout=_SMALL_WAIT_SECONDS)
    try:
        yield
    finally:
        if is_held:
            _small_work.release()
