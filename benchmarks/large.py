"""One report through the HTTP port: the first request to a new process, and the second, from its archive."""

import statistics
import subprocess
import sys
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from harness import (
    HERE,
    Bench,
    Service,
    baseline,
    counts_in,
    heading,
    post,
    require,
    row,
    seconds_text,
    soap_request,
)

# The words for it, the kind of reply, and the report and release that are asked for.
KINDS = [
    ("JR1 from Release 5", "Release 5 JR1", "JR1", "4"),
    ("JR5", "JR5", "JR5", "4"),
    ("BR2", "BR2", "BR2", "4"),
    ("DB1", "DB1", "DB1", "4"),
    ("JR1 as Release 3", "JR1", "JR1", "3"),
    ("JR1, every item untidy", "untidy JR1", "JR1", "4"),
]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    counts: tuple[int, int]
    again: float = 0  # the seconds of a second request

    def __str__(self) -> str:
        return f"{seconds_text(self.seconds)}, {self.megabytes:,.0f} MB"


def cold(starting: AbstractContextManager[Service], request: bytes, buffer: bytearray, *, twice: bool = True) -> Cost:
    with starting as running:
        seconds, answer = post(running.url, request, buffer)
        counts, size, again = counts_in(answer), len(answer), 0.0
        if twice:
            again, answer = post(running.url, request, buffer)
            require(len(answer) == size, "The second answer is not the first.")
        return Cost(seconds, running.peak_megabytes(), counts, again)


def median(costs: list[Cost]) -> Cost:
    require(len({cost.counts for cost in costs}) == 1 and costs[0].counts[0], "The rounds disagree, or are empty.")
    seconds, megabytes, counts, again = zip(*costs, strict=True)
    return Cost(statistics.median(seconds), max(megabytes), counts[0], statistics.median(again))


def against(bench: Bench, name: str, words: str, kind: str, titles: int, request: bytes, rounds: int = 1) -> Cost:
    """The gateway runs before, between and after the baseline's rounds, since the machine's speed drifts."""
    buffer = bytearray(b" ") * (9000 * titles)
    bench.reply(kind, titles)
    with bench.provider(kind, titles) as api:
        start_gateway = partial(bench.gateway, api.url, 'release = "5"' if "Release 5" in kind else "")
        cold(start_gateway(), request, buffer, twice=False)  # The provider prepares its reply.
        ours, theirs = [cold(start_gateway(), request, buffer)], []
        for _ in range(rounds):
            theirs.append(cold(baseline(name, api.url), request, buffer, twice=False))
            ours += [cold(start_gateway(), request, buffer) for _ in range(2)]
    gateway, other = median(ours), median(theirs)
    require(gateway.counts == other.counts, f"{words}: the gateway and {name} disagree.")
    ratios = (f"{other.seconds / seconds:.1f}" for seconds in (gateway.seconds, gateway.again))
    row(words, f"{titles:,}", gateway, seconds_text(gateway.again), name.replace("_", " "), other, *ratios)
    return gateway


def run(bench: Bench) -> None:
    titles, jr1 = bench.scaled(100_000), soap_request()
    columns = "Work", "Titles", "Cold", "From the archive", "Baseline", "Its cost"
    heading("Large reports", *columns, "Times as fast, cold", "From the archive")
    gateway = against(bench, "plain_bridge", "JR1 from Release 5.1", "JR1", titles, jr1, bench.rounds)
    reading = [sys.executable, HERE / "baselines/nigiri_reading.py", bench.reply("JR1", titles)]
    runs = [subprocess.check_output(reading, text=True).split() for _ in range(bench.rounds)]
    require(int(runs[0][1]) == gateway.counts[1], "The gateway and celus-nigiri disagree.")
    seconds = statistics.median(float(each) for each, _ in runs)
    row(
        "The same",
        f"{titles:,}",
        gateway,
        "",
        "celus-nigiri, reading",
        seconds_text(seconds),
        f"{seconds / gateway.seconds:.1f}",
        "",
    )
    for words, kind, report, release in KINDS:
        against(bench, "plain_bridge", words, kind, titles, soap_request(report, release))
    against(bench, "plain_spyne", "JR1", "JR1", bench.scaled(10_000), jr1, bench.rounds)
    against(bench, "plain_bridge", "JR1", "JR1", bench.scaled(200), jr1, bench.rounds)


def run_growth(bench: Bench) -> None:
    heading("Growth", "Titles", "Cold", "From the archive", "Time against the first row")
    first = 0.0
    for titles in map(bench.scaled, (100_000, 1_000_000)):
        buffer = bytearray(b" ") * (3200 * titles)
        with bench.provider("JR1", titles) as api:
            cold(bench.gateway(api.url), soap_request(), buffer, twice=False)  # The provider prepares its reply.
            cost = median([cold(bench.gateway(api.url), soap_request(), buffer) for _ in range(bench.rounds)])
        require(cost.counts[0] == 12 * titles, "Counts are missing.")
        first = first or cost.seconds
        row(f"{titles:,}", cost, seconds_text(cost.again), f"{cost.seconds / first:.1f}")
