"""What grows with the store: a request, `status`, `backup`, `restore`, and the upgrade of a store of version 0.2.0."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from harness import CLIENT, COMMAND, HERE, Bench, heading, post, require, row, seconds_text, serve, soap_request
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.times import utc_today
from tools import command

RELEASED = "c9c867d"  # This commit is version 0.2.0.


def request_seconds(config: Path, accounts: int) -> float:
    """The median of a year's JR1 for 50 accounts. That year is too old to be asked for again."""
    year = utc_today().year - 3
    months = MonthRange(Month(year, 1), Month(year, 12))
    with serve(config) as gateway:
        url, times = gateway.url.partition("/sushi/")[0] + "/sushi/acme", []
        for number in range(50):
            seconds, answer = post(url, soap_request(customer=f"member-{1 + number % (accounts // 5)}", months=months))
            require(b"Count>" in answer, "A request got no report.")
            times.append(seconds)
    return statistics.median(times)


def released_store(bench: Bench, accounts: int) -> Path:
    """Version 0.2.0 itself fetches a JR1 of 200 titles for each account. This needs the project's history."""
    source = Path(tempfile.mkdtemp(dir=bench.folder))
    packed = subprocess.check_output(["git", "archive", RELEASED, "src"], cwd=HERE.parent)
    subprocess.run(["tar", "-x", "-C", source], input=packed, check=True)
    with bench.provider("JR1", 200) as api, patch.dict(os.environ, PYTHONPATH=str(source / "src")):
        provider = f'[providers.p]\nurl = "{api.url}"\nmin_interval_seconds = 0\n[providers.p.accounts]\n'
        tables = [f'c{number} = {{ requestor_id = "requestor-{number}" }}\n' for number in range(accounts)]
        config = bench.configure(CLIENT + provider + "".join(tables))
        with serve(config) as gateway:
            for number in range(accounts):
                require(b"Count>" in post(gateway.url, soap_request(customer=f"c{number}"))[1], "0.2.0 gave no report.")
    return config


def measure(bench: Bench, accounts: int) -> Iterator[tuple[str, float]]:
    config = bench.large_archive(accounts)
    yield "A request", request_seconds(config, accounts)
    yield "`status`", min(command("status", "--config", config, exits=1)[0] for _ in range(3))
    backup = config.with_name("store.backup")
    yield "`backup`", command("backup", "--config", config, "-o", backup)[0]
    elsewhere = Path(tempfile.mkdtemp(dir=bench.folder)) / "copy"
    shutil.copytree(config.parent, elsewhere, ignore=shutil.ignore_patterns("store.*"))
    yield "`restore`", command("restore", "--config", elsewhere / config.name, backup)[0]
    old = released_store(bench, accounts)
    start = time.perf_counter()
    listed = subprocess.check_output([*COMMAND, "archive", "--config", old], text=True, stderr=subprocess.DEVNULL)
    yield "The upgrade from 0.2.0", time.perf_counter() - start
    require(f"c{accounts - 1}" in listed, "The upgrade lost an account.")


def run(bench: Bench) -> None:
    sizes = [bench.scaled(250), bench.scaled(2500)]
    heading("A large archive", "Work", *(f"{accounts:,} accounts" for accounts in sizes), "Last against first")
    small, large = (dict(measure(bench, accounts)) for accounts in sizes)
    for name in small:
        row(name, seconds_text(small[name]), seconds_text(large[name]), f"{large[name] / small[name]:.1f}")
    files = [bench.large_archive(accounts).parent / "state/store.sqlite3" for accounts in sizes]
    megabytes = [each.stat().st_size / 1e6 for each in files]
    row("On disk", *(f"{each:,.0f} MB" for each in megabytes), f"{megabytes[1] / megabytes[0]:.1f}")
