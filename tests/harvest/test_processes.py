"""Harvests across real processes, on SQLite and on PostgreSQL."""

import random
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from replies import COUNTS, exception, item51, report51, row
from support import as_bytes, eventually, held, http
from sushi_bridge.model.times import DAY, HOUR

GOOD = report51(item51())
QUICK = "[harvest]\nwait_seconds = 0.2"


def test_a_provider_that_is_busy_for_six_hours_is_harvested_unasked(site, provider):
    free_at = site() + 6 * HOUR
    provider.reply(lambda out: held(None, GOOD if site() > free_at else exception(1010))(out))
    site.configure(provider.url)
    gateway = site.serve()
    assert gateway.ask().error == 1010
    while site.last_harvest().state != "done":
        before = site.last_harvest()
        site.advance(before.due_at - site())
        eventually(lambda before=before: (now := site.last_harvest()).attempts > before.attempts and not now.lease)
        assert site.last_harvest().failures == 0
    calls = len(provider.seen)
    site.advance(DAY)
    response = gateway.ask()
    assert (response.by_month, response.numbers, len(provider.seen)) == (COUNTS, [], calls)
    assert calls == site.harvests()[0]["attempts"] == 10  # 1, 2, 4, ... 128 minutes, and then under four hours


def test_fifty_requests_at_two_gateways_make_one_call(site, provider):
    release = threading.Event()
    provider.reply(held(release, GOOD))
    site.configure(provider.url)
    gateways = [site.serve(), site.serve()]
    with ThreadPoolExecutor(50) as pool:
        asked = [pool.submit(gateways[number % 2].ask) for number in range(50)]
        eventually(lambda: provider.seen)
        time.sleep(0.5)
        release.set()
    assert [each.result().by_month for each in asked] == [COUNTS] * 50
    assert len(provider.seen) == 1


def test_two_gateways_share_one_call_at_a_time_and_one_finishes_the_others_work(site, provider):
    provider.reply(held(threading.Event(), GOOD))
    provider.reply(GOOD)
    site.configure(provider.url, QUICK)
    first = site.serve()
    assert first.ask().error == 1011
    second = site.serve()
    assert (second.ask(customer="other").error, len(provider.seen)) == (1011, 1)
    first.process.kill()
    first.process.wait()
    site.advance(16)
    eventually(lambda: {each["state"] for each in site.harvests()} == {"done"})
    assert second.ask().by_month == second.ask(customer="other").by_month == COUNTS
    assert len(provider.seen) == 3


def test_a_stop_hands_the_call_back_at_once(site, provider):
    provider.reply(held(threading.Event(), GOOD))
    site.configure(provider.url, QUICK)
    gateway = site.serve()
    gateway.ask()
    gateway.process.send_signal(signal.SIGTERM)
    assert (gateway.process.wait(30), site.last_harvest().state) == (0, "waiting")


def test_kills_at_any_point_lose_nothing_and_serve_nothing_partial(site, provider):
    titles = 3000
    body = as_bytes(report51(*(item51(Title=f"Title {number}") for number in range(titles))))

    def in_halves(out):
        out.write(b"HTTP/1.0 200 OK\r\n\r\n" + body[: len(body) // 2])
        time.sleep(0.02)
        out.write(body[len(body) // 2 :])

    provider.reply(in_halves)
    site.configure(provider.url, "[harvest]\nwait_seconds = 0.001")
    promised, chance = [], random.Random(5)
    for round_number in range(5):
        gateway = site.serve()
        site.advance(16)
        threading.Timer(chance.uniform(0.1, 0.5), gateway.process.kill).start()
        with suppress(httpx.TransportError):
            for customer in (f"c{round_number}-{number}" for number in range(4)):
                assert gateway.ask(customer=customer).error == 1011
                promised.append(customer)
        gateway.process.wait()
    gateway = site.serve()
    site.advance(16)
    eventually(lambda: {each["state"] for each in site.harvests()} == {"done"}, 60)
    calls = len(provider.seen)
    assert promised and {each["failures"] for each in site.harvests()} == {0}
    assert {gateway.post_for(customer).count(b"<Count>7<") for customer in promised} == {titles}
    assert len(provider.seen) == calls


def test_a_full_disk_gives_the_report_directly_or_1000(local_site, provider):
    for reply in (GOOD, GOOD, exception(1011), GOOD):
        provider.reply(reply)
    local_site.configure(provider.url)
    gateway = local_site.serve()
    assert gateway.ask(customer="stored").items
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    assert gateway.ask(customer="stored").by_month == gateway.ask().by_month == COUNTS
    queued = gateway.ask()
    assert queued.error == 1000 and "store cannot be used" in queued.data and b"Report Queued" not in queued.body
    assert len(provider.seen) == 3 and "The store cannot be used" in local_site.log
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert gateway.ask().items and gateway.ask().items and len(provider.seen) == 4


def test_a_state_folder_that_cannot_be_made_does_not_stop_the_gateway(local_site, provider):
    provider.reply(GOOD)
    local_site.configure(provider.url, server='state_dir = "gateway.toml/state"')
    assert local_site.serve().ask().by_month == COUNTS
    assert "called directly" in local_site.log


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_database_that_is_away_gives_the_report_directly_and_loses_no_harvest(site, provider, administer):
    for reply in (exception(1010), GOOD, exception(1020), GOOD):
        provider.reply(reply)
    site.configure(provider.url)
    gateway = site.serve()
    assert gateway.ask(customer="waiting").error == 1010
    name = site.database_url.rpartition("/")[2]
    administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    administer(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'")
    assert gateway.ask().by_month == COUNTS
    queued = site.serve().ask()
    assert queued.error == 1000 and b"Report Queued" not in queued.body
    assert http.get(f"{gateway.root}/healthz").status_code == 200
    administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    site.advance(100)
    eventually(lambda: site.last_harvest().state == "done")


def test_a_hundred_calls_waiting_on_a_stuck_provider_delay_nobody(local_site, provider, mock_url):
    release = threading.Event()
    provider.reply(held(release, GOOD))
    local_site.configure(provider.url, f'[providers.q]\nurl = "{mock_url}"')
    gateway = local_site.serve()
    with ThreadPoolExecutor(100) as pool:
        asked = [pool.submit(gateway.ask, customer=f"c{number}") for number in range(100)]
        eventually(lambda: len(local_site.harvests()) == 100)
        assert gateway.ask(url=f"{gateway.root}/sushi/q").items
        assert http.get(f"{gateway.root}/healthz").text == "ok\n"
        assert not any(each.done() for each in asked)
        release.set()
    assert all(each.result().items for each in asked)


@pytest.mark.parametrize(
    ("words", "times", "is_new"),
    [
        ("INSERT INTO deliveries", 1, False),
        ("INSERT INTO blocks", 2, False),
        ("INSERT INTO copies", 1, False),
        ("UPDATE harvests SET id", 1, False),
        ("DELETE FROM heartbeats", 1, True),
    ],
)
def test_after_a_kill_each_month_is_wholly_its_old_copy_or_wholly_its_new_one(site, provider, words, times, is_new):
    titles = 60_000 if words == "INSERT INTO blocks" else 2500  # The larger takes two transactions of blocks.

    def reply(count):
        return report51(*(item51(row(dict.fromkeys(COUNTS, count)), Title=f"T{n}") for n in range(titles)))

    arguments = ["harvest", "--begin", "2025-01", "--end", "2025-03"]
    site.configure(provider.url, "accounts.demo = {}")
    provider.reply(reply(1))
    assert site.run(*arguments).returncode == 0
    site.advance(DAY + 60)
    provider.replace(reply(2))
    site.run_until_killed(words, times, *arguments)
    provider.replace(exception(1010))
    answer = site.serve().post_for("demo")
    assert (answer.count(b"<Count>"), answer.count(b"<Count>2<" if is_new else b"<Count>1<")) == (3 * titles,) * 2
