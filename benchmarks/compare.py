"""`compare` as a whole command on a 12-month JR1: against its own JSON, and against one where most counts differ."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from harness import GATEWAY, journal_report

CASES = [("same", "text"), ("same in Release 5", "html"), ("other", "tsv"), ("other in Release 5", "html")]


def measure(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes. Linux only."""
    start = time.perf_counter()
    process = subprocess.Popen([*GATEWAY, *map(str, arguments)], stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def write_json(path: Path, *order: object) -> None:
    path.write_bytes(journal_report(*order))


def main(titles: int, folder: Path) -> None:
    for name in {name for name, _ in CASES}:
        seed, release = 2 if "same" in name else 3, "5" if "Release 5" in name else "5.1"
        # In a process of its own: a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_json, folder / name, titles, seed, release).result()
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
