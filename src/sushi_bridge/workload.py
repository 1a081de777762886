"""Bounding the memory that large reports take together."""

import ctypes
import platform
import threading
from contextlib import AbstractContextManager, nullcontext

_LARGE_AT_ONCE = 2  # The interpreter runs one thread at a time, so more would only take more memory.
_M_ARENA_MAX = -8

_taking_in = threading.BoundedSemaphore(_LARGE_AT_ONCE)
_writing = threading.BoundedSemaphore(_LARGE_AT_ONCE)


def limit_heaps() -> None:
    """By default glibc gives threads many heaps, and each keeps what the largest report in it once took."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def turn_to_take_in(*, is_large: bool) -> AbstractContextManager[object]:
    return _taking_in if is_large else nullcontext()


def turn_to_write(*, is_large: bool) -> AbstractContextManager[object]:
    return _writing if is_large else nullcontext()
