"""A cold 12-month JR1 through the HTTP port: the gateway against json plus an lxml tree.

Each measurement is the first request to a new process. The two take turns, and must give the same counts.
"""

import argparse
import re
import statistics
import sys
import tempfile
from pathlib import Path

from harness import gateway_command, journal_report, peak_megabytes, post, provider, service, soap_request


def measure(command: list[str]) -> tuple[float, float, list[bytes]]:
    with service(command) as (url, pid):
        seconds, chunks = post(url, soap_request())
        return seconds, peak_megabytes(pid), re.findall(rb"<Count>(\d+)<", b"".join(chunks))


def compare(titles: int, rounds: int, seed: int) -> str:
    reply = journal_report(titles, seed)
    with provider(reply) as url, tempfile.TemporaryDirectory() as folder:
        plain_command = [sys.executable, str(Path(__file__).with_name("plain_bridge.py")), url]
        ours, plain = [], []
        for _ in range(rounds):
            *our_cost, our_counts = measure(gateway_command(Path(folder), url))
            *plain_cost, plain_counts = measure(plain_command)
            if our_counts != plain_counts or len(our_counts) != 12 * titles:
                sys.exit("The two bridges disagree.")
            ours.append(our_cost)
            plain.append(plain_cost)
    seconds, memory = map(statistics.median, zip(*ours, strict=True))
    plain_seconds, plain_memory = map(statistics.median, zip(*plain, strict=True))
    return (
        f"| {titles:,} | {len(reply) / 1e6:.1f} MB | {seconds:.3f} s, {memory:.0f} MB "
        f"| {plain_seconds:.3f} s, {plain_memory:,.0f} MB "
        f"| {plain_seconds / seconds:.1f} | {memory / plain_memory:.2f} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("titles", nargs="*", type=int, default=[200, 30_000, 100_000])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    print("| Titles | JSON | Gateway | Plain bridge | Times as fast | Share of the memory |\n" + "| --- " * 6 + "|")
    for titles in options.titles:
        print(compare(titles, options.rounds, options.seed), flush=True)
