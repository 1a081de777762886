"""The mock's 12-month reports over HTTP, and `validate` on what it sent."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

from harness import GATEWAY, YEAR, peak_megabytes, service, soap_request

QUERY = f"customer_id=demo&begin_date={YEAR.first}&end_date={YEAR.last}"
REPORTS = {
    "SOAP JR1": ("sushi", soap_request()),
    "5.1 TR": (f"counter/r51/reports/tr?{QUERY}", None),
    "5 TR_J1": (f"counter/reports/tr_j1?{QUERY}", None),
}


def download(request: Request, path: Path) -> tuple[float, float]:
    """The seconds until the first byte, and until the last."""
    start = time.perf_counter()
    with urlopen(request) as response, path.open("wb") as file:
        first = time.perf_counter() - start
        shutil.copyfileobj(response, file, 2**20)
    return first, time.perf_counter() - start


def validate(path: Path) -> tuple[float, float]:
    """The seconds, start-up included, and the peak megabytes. Linux only."""
    start = time.perf_counter()
    process = subprocess.Popen([*GATEWAY, "validate", path], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The mock's report is not valid.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def measure(titles: int, path: Path) -> None:
    with service([*GATEWAY, "mock", "--port", "0", "--titles", str(titles)]) as (first_line, pid):
        url = first_line.split()[0]
        download(Request(f"{url}sushi", soap_request("none")), path)  # the first request compiles the schemas
        for name, (where, body) in REPORTS.items():
            first, last = download(Request(url + where, body), path)
            seconds, megabytes = validate(path)
            print(
                f"| {titles:,} | {name} | {path.stat().st_size / 1e6:.2f} MB | {first:.3f} s | {last:.3f} s"
                f" | {peak_megabytes(pid):.0f} MB | {seconds:.2f} s | {megabytes:.0f} MB |",
                flush=True,
            )


if __name__ == "__main__":
    print("| Titles | Report | Size | First byte | Last byte | Mock's peak | validate | Its peak |")
    print("| --- " * 8 + "|")
    for titles in map(int, sys.argv[1:] or [20, 30_000]):
        with tempfile.TemporaryDirectory() as folder:
            measure(titles, Path(folder) / "report")
