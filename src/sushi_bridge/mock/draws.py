"""Counts that depend on a key and a month, and on nothing else."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from zlib import crc32

from sushi_bridge.model.months import Month

CLOSED = Month(2020, 4)  # nobody used anything

Metrics = Mapping[str, Callable[[int], int]]
"""How each metric follows from a drawn number."""


class Calendar:
    def __init__(self, months: Sequence[Month]) -> None:
        # August is a quarter as busy.
        self._months = [(str(m), str(m).encode(), 4 if m.number == 8 else 1) for m in months if m != CLOSED]

    def draw(self, key: str, scale: int) -> dict[str, int]:
        """Up to `scale` a month. Months without usage are left out, as the Code demands."""
        start = crc32(key.encode())
        # CRC is linear, so neighbouring months would differ by the same bits without the multiplication.
        return {
            month: count
            for month, text, quiet in self._months
            if (count := (crc32(text, start) * 2654435761 >> 24) % (scale + 1) // quiet)
        }


class Counts(Mapping[str, Mapping[str, int]]):
    """By metric and month. Drawn only when asked for, since most reports want one metric of a few rows."""

    def __init__(self, metrics: Metrics, calendar: Calendar, key: str, scale: int) -> None:
        self._metrics, self._calendar, self._key, self._scale = metrics, calendar, key, scale
        self._drawn: dict[str, int] | None = None

    def __getitem__(self, metric: str) -> dict[str, int]:
        follow = self._metrics[metric]
        if self._drawn is None:
            self._drawn = self._calendar.draw(self._key, self._scale)
        return {month: follow(count) for month, count in self._drawn.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)


def add(sums: dict[str, dict[str, int]], name: str, counts: Mapping[str, int]) -> None:
    """Adds counts by month to those under this name."""
    if total := sums.get(name):
        for month, count in counts.items():
            total[month] = total.get(month, 0) + count
    elif counts:
        sums[name] = dict(counts)


def add_all(sums: dict[str, dict[str, int]], counts: Mapping[str, Mapping[str, int]], wanted: Container[str]) -> None:
    for metric in counts:
        if metric in wanted:
            add(sums, metric, counts[metric])
