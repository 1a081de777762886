"""No clock, hung call, refusal or crash holds a provider's other harvests up."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from replies import COUNTS, exception, item51, report51
from support import Clock, ScriptedProvider, eventually, held
from sushi_bridge.harvest import queue, states
from sushi_bridge.model.cache import Cache
from sushi_bridge.model.times import HOUR

GOOD = report51(item51())
QUICK = "[harvest]\nwait_seconds = 0.2"


def customers(provider):
    return [seen.query["customer_id"] for seen in provider.asked]


def test_a_clock_that_was_fast_for_one_call_costs_no_more_than_the_interval(start_gateway, provider):
    provider.reply(GOOD)
    gateway = start_gateway(provider.url, min_interval_seconds=0.1)
    gateway.core.clock.advance(HOUR)
    gateway.ask(customer="first")
    gateway.core.clock.advance(-HOUR)
    assert gateway.ask().by_month == COUNTS


def test_a_clock_that_was_fast_keeps_nothing_in_mind_for_longer():
    clock = Clock()
    cache = Cache(60, clock)
    clock.advance(HOUR)
    cache.put("under the fast clock", 1)
    clock.advance(-HOUR)
    cache.put("afterwards", 2)
    assert (cache.get("under the fast clock"), cache.get("afterwards")) == (None, 2)
    clock.advance(60)
    assert cache.get("afterwards") is None


@pytest.mark.parametrize("restarts", [False, True])
def test_a_mistyped_interval_ends_when_it_is_corrected(local_site, provider, restarts):
    provider.reply(GOOD)
    local_site.configure(provider.url, QUICK)
    path = local_site.folder / "gateway.toml"
    right = path.read_text()
    path.write_text(right.replace("min_interval_seconds = 0", "min_interval_seconds = 3000"))
    gateway = local_site.serve()
    eventually(lambda: gateway.ask(customer="first").items)
    assert gateway.ask().error == 1011
    path.write_text(right)
    if restarts:
        gateway.process.terminate()
        gateway.process.wait()
        gateway = local_site.serve()
    eventually(lambda: gateway.ask().items)
    assert customers(provider) == ["first", "demo"]


@pytest.fixture
def never():
    gate = threading.Event()
    yield held(gate, GOOD)
    gate.set()


def test_hung_calls_stop_holding_the_others_up_after_two_minutes_within_a_limit(start_gateway, provider, never):
    provider.reply(never)
    provider.reply(GOOD, customer="well")
    gateway = start_gateway(provider.url, harvest={"wait_seconds": 0.3})
    assert gateway.ask(customer="hung-0").error == gateway.ask(customer="well").error == 1011
    assert customers(provider) == ["hung-0"]
    gateway.core.clock.advance(queue.HUNG_SECONDS)
    eventually(lambda: gateway.ask(customer="well").items)
    for number in range(1, 7):
        gateway.ask(customer=f"hung-{number}")
        gateway.core.clock.advance(queue.HUNG_SECONDS)
    assert customers(provider) == ["hung-0", "well", "hung-1", "hung-2", "hung-3"]


def test_forget_ends_a_hung_call(local_site, provider):
    hung_up = threading.Event()

    def until_hung_up(out):
        out._sock.recv(1)
        hung_up.set()

    provider.reply(until_hung_up, customer="hung")
    provider.reply(GOOD)
    local_site.configure(provider.url, QUICK)
    gateway = local_site.serve()
    assert gateway.ask(customer="hung").error == gateway.ask().error == 1011
    assert local_site.run("harvests", "forget", "--account", "hung").stdout == "Forgotten: 1\n"
    eventually(lambda: gateway.ask().items)
    assert hung_up.wait(30)


def test_a_corrected_url_ends_a_hung_call(local_site, provider, never):
    provider.reply(never)
    local_site.configure(provider.url, QUICK)
    gateway = local_site.serve()
    assert gateway.ask().error == gateway.ask(customer="other").error == 1011
    with ScriptedProvider() as right:
        right.reply(GOOD)
        local_site.configure(right.url, QUICK)
        eventually(lambda: gateway.ask().items and gateway.ask(customer="other").items)
    assert len(provider.seen) == 1


def test_retry_after_holds_for_the_accounts_other_harvests_and_no_other_account(gateway, provider):
    provider.reply(b"", 429, {"Retry-After": "600"}, customer="demo")
    provider.reply(GOOD, customer="demo")
    provider.reply(GOOD)
    assert [gateway.ask(begin=f"{year}-01", end=f"{year}-03").error for year in (2025, 2024, 2023)] == [1020] * 3
    assert gateway.ask(customer="other").by_month == COUNTS
    assert customers(provider) == ["demo", "other"]
    assert min(each.due_at for each in gateway.harvests() if each.account == "demo") > gateway.core.clock() + 550


def test_repeated_refusals_pause_every_provider_with_that_url(start_toml, provider):
    gate = threading.Event()
    provider.reply(held(gate, exception(1020)))
    table = f'url = "{provider.url}"\nmin_interval_seconds = 0\n'
    gateway = start_toml(f"[harvest]\nwait_seconds = 0.01\n[providers.p]\n{table}[providers.q]\n{table}")
    for number in range(40):
        gateway.ask(customer=f"c{number}", url=f"{gateway.root}/sushi/{'pq'[number % 2]}")
    eventually(lambda: provider.seen)
    assert len(provider.seen) == 1
    gate.set()
    eventually(lambda: all(each.number == 1020 for each in gateway.harvests()))
    assert len(provider.seen) == 3
    provider.replace(GOOD)
    gateway.core.clock.advance(HOUR)
    eventually(lambda: all(each.state == "done" for each in gateway.harvests()))
    assert len(provider.seen) == 43


def test_a_harvest_that_kills_the_gateway_is_set_aside_alone(local_site, provider):
    gateways, ended = [], {"p": "failed", "q": "done"}
    provider.reply(lambda out: threading.Timer(0.3, gateways[-1].process.kill).run())
    with ScriptedProvider() as other, ThreadPoolExecutor() as pool:
        other.reply(lambda out: threading.Timer(1, held(None, GOOD), [out]).run())
        local_site.configure(provider.url, f'[providers.q]\nurl = "{other.url}"\n[harvest]\nwait_seconds = 0.01')
        gateways.append(local_site.serve())
        gateways[0].ask(url=f"{gateways[0].root}/sushi/q")
        pool.submit(gateways[0].post_for, "demo")
        for _ in range(states.INTERRUPTIONS):
            gateways[-1].process.wait(30)
            local_site.advance(states.LONGEST_LEASE)
            gateways.append(local_site.serve())
        eventually(lambda: {each["provider"]: each["state"] for each in local_site.harvests()} == ended)
    assert (len(provider.seen), gateways[-1].process.poll()) == (states.INTERRUPTIONS, None)
