"""A consortium's month: each member asks each provider for two reports, at the default pace of one call a second.

A tenth of the first calls are busy, queued, slow or wrongly empty, and the gateway is killed half-way. The ERM asks
once. On the next day, which is a restart with a shifted clock, it asks again for what it did not get.
"""

import http.client
import random
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from lxml import etree
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from harness import CLIENT, Bench, Service, heading, post, require, row, seconds_text, service, soap_request
from sushi_bridge.mock.app import create_app
from sushi_bridge.mock.provider import MockProvider
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.times import DAY
from sushi_bridge.web.server import Server

START = datetime(2025, 6, 10, tzinfo=UTC)
MAY = MonthRange(Month(2025, 5), Month(2025, 5))
METRICS = {"JR1": {"ft_total"}, "DB1": {"search_reg", "search_fed", "record_view"}}  # that both sides define alike
TITLES = 200
TROUBLES = ['sequence = ["exception-1010", "demo"]', "queue_seconds = 3", 'sequence = ["slow-4", "demo"]']
TROUBLES += [f'sequence = ["empty-{way}", "demo"]' for way in ("no-exception", "catch-all", "custom")]
SHIFTED = "import sys, time; now, by = time.time, float(sys.argv[1]); time.time = lambda: now() + by\n"
SHIFTED += "from sushi_bridge.cli import main; main(sys.argv[2:])"

Job = tuple[str, str, str]  # provider, member, report


def mocks(bench: Bench, size: int) -> dict[str, MockProvider]:
    chance, made = random.Random(bench.seed), {}
    for number in range(size):
        troubled = chance.sample(range(1, size + 1), max(1, size // 10))
        path = bench.folder / f"scenarios-{number}.toml"
        path.write_text("".join(f"[scenarios.member-{each}]\n{chance.choice(TROUBLES)}\n" for each in troubled))
        made[f"p{number}"] = MockProvider(TITLES, size, bench.seed + number, path, START.date)
    return made


def cells(body: bytes, report: str) -> dict[tuple[str, str, str], int]:
    found = Counter()
    for instance in etree.fromstring(body).iter("{*}Instance"):
        performance, (metric, count) = instance.getparent(), instance
        if metric.text in METRICS[report]:
            found[performance.getparent().findtext("{*}ItemName"), performance[0][0].text[:7], metric.text] += int(
                count.text
            )
    return dict(+found)


class Run:
    def __init__(self, config: Path, stack: ExitStack) -> None:
        self._config, self._stack = config, stack
        self._offset = START.timestamp() - time.time()
        self.gateway: Service | None = None
        self.peak = 0.0
        self.reports: dict[Job, bytes] = {}
        self.answers = Counter()

    def restart(self, later: float = 0) -> None:
        if self.gateway:
            self.peak = max(self.peak, self.gateway.peak_megabytes())
            self.gateway.process.kill()
        self._offset += later
        command = [sys.executable, "-c", SHIFTED, self._offset, "serve", "--config", self._config, "--port", 0]
        self.gateway = self._stack.enter_context(service(*command))

    @property
    def root(self) -> str:
        return self.gateway.url.partition("/sushi/")[0]

    def ask(self, jobs: list[Job]) -> None:
        for job in jobs:
            provider, member, report = job
            try:
                body = post(f"{self.root}/sushi/{provider}", soap_request(report, "4", member, MAY))[1]
                answer = "".join(re.findall(r"<Number>(\d+)<", body[:3000].decode(errors="replace"))) or "report"
            except (OSError, http.client.HTTPException):
                answer = "no connection"
                time.sleep(2)
            self.answers[answer] += 1
            if answer == "report":
                self.reports[job] = body


def wait_until_quiet(calls: list[str]) -> None:
    before = -1
    while len(calls) > before:
        before = len(calls)
        time.sleep(6)  # longer than a first retry and a slow reply


def run(bench: Bench) -> None:
    size = max(2, round(50 * bench.scale))
    providers, calls = mocks(bench, size), []
    apps = DispatcherMiddleware(NotFound(), {f"/{name}": create_app(each) for name, each in providers.items()})
    jobs = [[(name, f"member-{n + 1}", report) for n in range(size) for report in METRICS] for name in providers]
    total = sum(map(len, jobs))

    def counting(environ, start_response):
        calls.append(environ["PATH_INFO"])
        return apps(environ, start_response)

    with ExitStack() as stack, ThreadPoolExecutor(size) as erm:
        api = stack.enter_context(Server(counting, "127.0.0.1", 0, threads=64).in_background())
        tables = (
            f'[providers.{name}]\nurl = "{api}/{name}/counter"\nrelease = "{"5" if number % 2 else "auto"}"\n'
            for number, name in enumerate(providers)
        )
        month = Run(
            bench.configure(f"{CLIENT}[harvest]\nwait_seconds = 3\nfirst_retry_seconds = 2\n{''.join(tables)}"), stack
        )
        month.restart()
        start = time.perf_counter()
        killing = threading.Timer(total / size / 2, month.restart)
        killing.start()
        list(erm.map(month.ask, jobs))
        killing.join()
        wait_until_quiet(calls)
        first_day = dict(month.answers.most_common())
        month.restart(later=DAY + 60)
        wait_until_quiet(calls)
        for _ in range(3):  # a request that met the killed gateway was never queued, and may now be troubled itself
            missing = [[job for job in own if job not in month.reports] for own in jobs]
            list(erm.map(month.ask, missing))
            if len(month.reports) < total:
                month.restart(later=DAY + 60)
                wait_until_quiet(calls)
        seconds = time.perf_counter() - start
        month.restart()

    def is_right(job: Job, body: bytes) -> bool:
        provider, member, report = job
        true = providers[provider].counts(member, report, str(MAY), str(MAY))
        return cells(body, report) == {key: count for key, count in true.items() if key[2] in METRICS[report]} != {}

    right = sum(is_right(*each) for each in month.reports.items())
    heading(
        "A consortium's month",
        "Right in the end",
        "Time",
        "Provider calls",
        "Requests",
        "Peak memory",
        "The first day's answers",
    )
    answers = ", ".join(f"{name}: {number:,}" for name, number in first_day.items())
    row(
        f"{right:,} of {total:,}",
        seconds_text(seconds),
        f"{len(calls):,}",
        f"{month.answers.total():,}",
        f"{month.peak:.0f} MB",
        answers,
    )
    require(right == total, "Reports are missing or wrong.")
