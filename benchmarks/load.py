"""Small reports for 16 clients at once. A cold request is for a customer that has not been asked for."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from harness import Bench, baseline, heading, post, require, row, seconds_text, soap_request

CLIENTS = 16
TITLES = 200


def drive(url: str, customer: Callable[[], str], seconds: float) -> tuple[float, float, float]:
    """Requests a second, and the median and 99th percentile of their times."""
    post(url, soap_request())
    start = time.perf_counter()

    def client(_: int) -> list[float]:
        times = []
        while not times or time.perf_counter() < start + seconds:
            taken, answer = post(url, soap_request(customer=customer()))
            require(b"Count>" in answer[-1000:] and b"Exception" not in answer[:3000], "A request got no report.")
            times.append(taken)
        return times

    with ThreadPoolExecutor(CLIENTS) as pool:
        times = [each for own in pool.map(client, range(CLIENTS)) for each in own]
    percentiles = statistics.quantiles(times, n=100, method="inclusive")
    return len(times) / (time.perf_counter() - start), percentiles[49], percentiles[98]


def run(bench: Bench) -> None:
    heading(
        f"{TITLES} titles, {CLIENTS} clients",
        "Service",
        "Requests a second",
        "p50",
        "p99",
        "Times the plain bridge",
        "Times plain spyne",
    )
    numbers = count()
    cold, stored = lambda: f"c{next(numbers)}", lambda: "demo"
    with bench.provider("JR1", bench.scaled(TITLES)) as api:
        cases = {
            "Plain bridge": (lambda: baseline("plain_bridge", api.url), cold),
            "Plain spyne service": (lambda: baseline("plain_spyne", api.url), cold),
            "Gateway, cold": (lambda: bench.gateway(api.url), cold),
            f"Gateway, cold, `max_calls = {CLIENTS}`": (lambda: bench.gateway(api.url, f"max_calls = {CLIENTS}"), cold),
            "Gateway, from the archive": (lambda: bench.gateway(api.url), stored),
        }
        results = {name: [] for name in cases}
        for _ in range(bench.rounds):
            for name, (start, customer) in cases.items():
                with start() as running:
                    results[name].append(drive(running.url, customer, 6 * bench.scale))
    medians = {name: list(map(statistics.median, zip(*each, strict=True))) for name, each in results.items()}
    plain, spyne = medians["Plain bridge"][0], medians["Plain spyne service"][0]
    for name, (rate, p50, p99) in medians.items():
        row(name, f"{rate:.1f}", seconds_text(p50), seconds_text(p99), f"{rate / plain:.1f}", f"{rate / spyne:.1f}")
