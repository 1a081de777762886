"""`compare` as a whole command on a 12-month JR1: against its own JSON, and against one where most counts differ."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import GATEWAY, journal_report

CASES = [("same", "text"), ("same", "html"), ("other", "html"), ("other", "tsv")]


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes. Linux only."""
    start = time.perf_counter()
    process = subprocess.Popen([*GATEWAY, *map(str, arguments)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main(titles: int, folder: Path) -> None:
    for seed, name in enumerate(("same", "other"), 2):
        (folder / name).write_bytes(journal_report(titles, seed))
    measure("convert", folder / "same", "--report", "JR1", "-o", folder / "soap")
    for name, form in CASES:
        seconds, peak = measure("compare", folder / "soap", folder / name, "--format", form, "-o", folder / "out")
        written = (folder / "out").stat().st_size / 1e6
        print(f"| {titles:,} | {name} | {form} | {seconds:.2f} s | {peak:.0f} MB | {written:.2f} MB |", flush=True)


if __name__ == "__main__":
    print("| Titles | JSON | Format | Time | Peak memory | Output |\n" + "| --- " * 6 + "|")
    for titles in map(int, sys.argv[1:] or [200, 100_000]):
        with tempfile.TemporaryDirectory() as folder:
            main(titles, Path(folder))
