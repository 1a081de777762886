"""`convert` and `fetch` as whole commands, start-up included, on a 12-month JR1."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import GATEWAY, YEAR, gateway_command, journal_report, provider, service


def seconds(*arguments: object) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run([*GATEWAY, *map(str, arguments), "--report", "JR1"], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(titles: int, folder: Path) -> list[float]:
    new, old = folder / "r51.json", folder / "r5.json"
    new.write_bytes(journal_report(titles, seed=2))
    old.write_bytes(journal_report(titles, seed=2, release="5"))
    with provider(new.read_bytes()) as api, service(gateway_command(folder, api)) as (url, _):
        fetch = ["fetch", url, "--begin", YEAR.first, "--end", YEAR.last, "--customer-id", "demo", "--format"]
        fetched = [seconds(*fetch, form) for form in ("xml", "tsv", "table")]
    return [seconds("convert", new), seconds("convert", old), *fetched]


if __name__ == "__main__":
    print("| Titles | convert 5.1 | convert 5 | fetch XML | fetch TSV | fetch table |\n" + "| --- " * 6 + "|")
    for titles in map(int, sys.argv[1:] or [200, 30_000]):
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {titles:,} |", *(f"{each:.2f} s |" for each in measure(titles, Path(folder))), flush=True)
