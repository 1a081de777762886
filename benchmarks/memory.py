"""The peak of one gateway under many requests at once, and how long a small request takes meanwhile."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx

from console import logged_in
from harness import CLIENT, Bench, Service, heading, post, require, row, seconds_text, serve, soap_request
from inputs import FIVE_YEARS, YEAR
from sushi_bridge.model.months import MonthRange

_PAUSE_SECONDS = 0.2
_erm = httpx.Client(
    auth=("erm", "benchmark"),
    headers={"Accept-Encoding": "identity"},
    timeout=600,
    limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
)

Work = Callable[[], None]


def ask(gateway: Service, provider: str, customer: str, months: MonthRange, titles: int) -> None:
    """The answer is counted as it comes, since a hundred would not fit in this process."""
    request, lines = soap_request(customer=customer, months=months), 0
    url = f"{gateway.url.partition('/sushi')[0]}/sushi/{provider}"
    with _erm.stream("POST", url, content=request) as response:
        for chunk in response.iter_raw():
            lines += chunk.count(b"\n")  # Each title has a line.
    require(titles <= lines < titles + 10, f"An answer has {lines} lines for {titles} titles.")


def compare_twice(browser: httpx.Client, report: Path) -> None:
    """The first comparison is still kept when the second is asked for."""
    token = browser.get("compare").text.partition('name="csrf" value="')[2].partition('"')[0]
    for _ in range(2):
        with report.open("rb") as first, report.open("rb") as second:
            files = {"first": first, "second": second}
            page = browser.post("compare", data={"csrf": token, "report": "JR1"}, files=files)
        require(page.status_code == 200 and page.url.path.endswith("comparison"), f"A comparison failed: {page}")


def measure(words: str, gateway: Service, work: Sequence[Work]) -> None:
    small_url, times = f"{gateway.url.partition('/sushi')[0]}/sushi/small", []
    post(small_url, soap_request())
    start = time.perf_counter()
    with ThreadPoolExecutor(len(work)) as pool:
        running = [pool.submit(piece) for piece in work]
        while not times or not all(piece.done() for piece in running):
            seconds, answer = post(small_url, soap_request())
            require(b"Count>" in answer[-1000:], "A small request got no report.")
            times.append(seconds)
            time.sleep(_PAUSE_SECONDS)
        for piece in running:
            piece.result()
    whole, peak = seconds_text(time.perf_counter() - start), f"{gateway.peak_megabytes():,.0f} MB"
    row(words, whole, peak, seconds_text(statistics.median(times)), seconds_text(max(times)))


def run(bench: Bench) -> None:
    heading("Many at once", "Work", "Time", "Peak", "A small request, median", "The slowest")
    medium, large, small = bench.scaled(2900), bench.scaled(100_000), bench.scaled(200)
    with (
        bench.provider("five-year JR1", medium) as medium_api,
        bench.provider("JR1", large) as large_api,
        bench.provider("JR1", small) as small_api,
    ):
        text = f"{CLIENT}[harvest]\nwait_seconds = 600\n"
        for name, api in (("medium", medium_api), ("large", large_api), ("small", small_api)):
            text += f'[providers.{name}]\nurl = "{api.url}"\nmin_interval_seconds = 0\nmax_calls = 64\n'
        config = bench.configure(text)
        with serve(config) as gateway:  # The providers prepare their replies.
            ask(gateway, "medium", "held", FIVE_YEARS, medium)
            ask(gateway, "large", "held", YEAR, large)

        for words, customers in (("held", ["held"] * 100), ("cold", [f"c{number}" for number in range(100)])):
            with serve(config) as gateway:
                work = [partial(ask, gateway, "medium", customer, FIVE_YEARS, medium) for customer in customers]
                measure(f"100 five-year JR1s of {medium:,} titles, {words}", gateway, work)

        compared = bench.reply("JR1", large)
        with serve(config) as gateway, logged_in(gateway) as browser:
            work = [partial(ask, gateway, "large", name, YEAR, large) for name in ("a", "b", "c", *["held"] * 3)]
            work += [partial(ask, gateway, "medium", "held", FIVE_YEARS, medium)] * 20
            work.append(partial(compare_twice, browser, compared))
            measure("The mix", gateway, work)
