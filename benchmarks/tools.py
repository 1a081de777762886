"""Whole commands, start-up included, and the mock, each on a 12-month JR1 at three sizes."""

import os
import subprocess
import time
from collections.abc import Iterator
from urllib.request import urlopen

from harness import COMMAND, Bench, heading, post, require, row, seconds_text, service, soap_request
from inputs import YEAR, prepared

CONVERT = "`convert`, Release 5.1"
CONFORMING_QUERY = {"data_type": "Journal", "access_method": "Regular", "metric_type": "Total_Item_Requests"}


def command(*arguments: object, exits: int = 0) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    require(os.waitstatus_to_exitcode(status) == exits, f"{arguments[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def measure(bench: Bench, titles: int) -> Iterator[tuple[str, tuple[float, float]]]:
    new, old, soap = bench.reply("JR1", titles), bench.reply("Release 5 JR1", titles), bench.folder / "soap.xml"
    yield CONVERT, command("convert", new, "--report", "JR1", "-o", soap)
    yield "`convert`, Release 5", command("convert", old, "--report", "JR1")
    yield "`compare`, all counts equal", command("compare", soap, new)
    other = bench.reply("JR1", titles, bench.seed + 1)
    yield "`compare` to HTML, most counts different", command("compare", soap, other, "--format", "html", exits=1)
    yield "`compare`, two JSON reports", command("compare", new, other, exits=1)
    # The other replies show Data_Type for the baselines, which Release 5.1 does not allow in a request.
    conforming = prepared(bench.replies, "JR1", titles, bench.seed, CONFORMING_QUERY)
    yield "`validate`, XML", command("validate", soap)
    yield "`validate`, JSON", command("validate", conforming)
    with bench.provider("JR1", titles) as api, bench.gateway(api.url) as gateway:
        url = gateway.url.replace("//", "//erm:benchmark@")
        fetch = ["fetch", url, "--report", "JR1", "--begin", YEAR.first, "--end", YEAR.last, "--customer-id", "demo"]
        command(*fetch, "--format", "xml")  # The gateway fetches the report, and then serves it from its archive.
        yield "`fetch` to XML", command(*fetch, "--format", "xml")
        yield "`fetch` to TSV", command(*fetch, "--format", "tsv")
        yield "`fetch` to a table for the terminal", command(*fetch)
    with service(*COMMAND, "mock", "--port", 0, "--titles", titles) as mock:
        post(f"{mock.url}sushi", soap_request("none"))  # the first request compiles the schemas
        start = time.perf_counter()
        with urlopen(f"{mock.url}sushi", soap_request()) as response:
            size = sum(map(len, iter(lambda: response.read(2**20), b"")))
        yield "The mock, JR1 over SOAP", (time.perf_counter() - start, mock.peak_megabytes())
        start = time.perf_counter()
        with urlopen(
            f"{mock.url}counter/r51/reports/tr?customer_id=demo&begin_date={YEAR.first}&end_date={YEAR.last}"
        ) as response:
            size = min(size, sum(map(len, iter(lambda: response.read(2**20), b""))))
        yield "The mock, a whole TR", (time.perf_counter() - start, mock.peak_megabytes())
        require(size > 300 * titles, "The mock sent too little.")


def run(bench: Bench) -> None:
    sizes = list(map(bench.scaled, (200, 10_000, 100_000)))
    columns = [f"{titles:,} titles" for titles in sizes]
    heading("Commands and the mock", "Work", *columns, "Last against middle", "Last against `convert`")
    results = [dict(measure(bench, titles)) for titles in sizes]
    _, middle, last = results
    for name, (seconds, _) in last.items():
        cells = [f"{seconds_text(each[name][0])}, {each[name][1]:.0f} MB" for each in results]
        row(name, *cells, f"{seconds / middle[name][0]:.1f}", f"{seconds / last[CONVERT][0]:.1f}")
    row("`--help`", seconds_text(min(command("--help")[0] for _ in range(3))), "", "", "", "")
