"""The console's pages over a small store and a large one, made of copies of one real exchange and harvest."""

import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import httpx
from msgspec.structs import replace

from harness import CLIENT, Bench, heading, post, provider, row, seconds_text, serve, soap_request
from sushi_bridge.store import exchanges, harvests
from sushi_bridge.store.database import Database


def multiply(state: Path, size: int) -> str:
    """As many exchanges, and half as many harvests, for 2,500 accounts. Gives the real exchange's ID."""
    with closing(Database(state)) as database, database.writing() as connection:
        exchange, details = exchanges.get(connection, database.keys, exchanges.find(connection, limit=1)[0].id)
        (harvest,) = harvests.find(connection)
        for number in range(1, size):
            own = {"id": f"{number:016x}", "account": f"library-{number % 2500}"}
            exchanges.add(connection, database.keys, [(replace(exchange, at=exchange.at - number, **own), details)])
            if number % 2:
                harvests.save(connection, replace(harvest, updated_at=harvest.updated_at - number, **own))
    return exchange.id


def measure(bench: Bench, size: int) -> Iterator[tuple[str, float]]:
    with provider(bench.reply("JR1", 20)) as api:
        config = bench.configure(f'{CLIENT}[providers.p]\nurl = "{api.url}"')
        with serve(config) as gateway, httpx.Client(follow_redirects=True) as browser:
            post(gateway.url, soap_request())
            console = browser.get(gateway.process.stdout.readline().strip()).url
            pages = {
                "Overview": "",
                "Harvests, with the grid": "harvests?until=2024-12",
                "Exchanges": "exchanges",
                "Exchanges, a search that finds nothing": "exchanges?words=nowhere",
                "One exchange": f"exchange?id={multiply(config.parent / 'state', size)}",
                "`/metrics`": "../metrics",
            }
            for name, page in pages.items():
                times = []
                for _ in range(5):
                    start = time.perf_counter()
                    browser.get(console.join(page)).raise_for_status()
                    times.append(time.perf_counter() - start)
                yield name, statistics.median(times)


def run(bench: Bench) -> None:
    sizes = list(map(bench.scaled, (100, 10_000, 100_000)))
    heading("The console", "Page", *(f"{size:,} exchanges" for size in sizes))
    results = [dict(measure(bench, size)) for size in sizes]
    for name in results[0]:
        row(name, *(seconds_text(each[name]) for each in results))
