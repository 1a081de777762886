"""Joining a provider's Release 5 and Release 5.1."""

import logging
import re
from collections import Counter

import pytest

from replies import COUNTS, exception, item5, item51, report5, report51, report_list, row
from support import TODAY, ScriptedProvider
from sushi_bridge.model.times import DAY, HOUR
from sushi_bridge.testing import mock_server

R5, R51, LIST = "/reports/tr", "/r51/reports/tr", "/r51/reports"
OLDER = report5(item5({"2025-01": 3, "2025-02": 5}))
NEWER = report51(item51(row({"2025-03": 7})), exceptions=[exception(3032)])


@pytest.fixture(scope="module")
def mock():
    with mock_server(today=TODAY, titles=10) as running:
        yield running


@pytest.fixture
def elsewhere():
    with ScriptedProvider() as scripted:
        yield scripted


def outcome(response):
    return response.by_month, response.numbers


@pytest.mark.parametrize(
    ("customer", "base"),
    [
        ("switched-3032", "/counter"),
        ("switched-silent", "/counter"),
        ("switched-overstated", "/counter"),
        ("release-5-at-r5", "/beside"),
        ("release-5-at-r5", "/beside/r51"),
        ("release-5-at-r5", "/beside/r5"),
    ],
)
def test_older_months_come_from_release_5_and_each_title_comes_once(mock, start_gateway, customer, base):
    gateway = start_gateway(mock.url + base)
    # The first range has no month of Release 5.1, and the last is made from the archive and a further call.
    for report, begin, end in [
        ("JR1", "2024-10", "2024-11"),
        ("JR1", "2025-01", "2025-05"),
        ("BR1", "2024-09", "2025-04"),
    ]:
        response = gateway.ask(report, begin, end, customer)
        true = {key: n for key, n in mock.counts(customer, report, begin, end).items() if "ft_total" in key}
        assert (+Counter(response.cells), response.numbers) == (true, [])
        assert len(response.items) == len({name for name, _, _ in true})


def test_a_3030_from_release_51_does_not_hide_release_5(gateway, provider):
    provider.reply(report51(exceptions=[exception(3030)]))
    provider.reply(report5(item5()), path=R5)
    assert outcome(gateway.ask()) == (COUNTS, [])


@pytest.mark.parametrize("beside", ["/R5", "/v5"])
def test_release_5_is_found_under_its_other_names(gateway, provider, beside):
    provider.reply(NEWER)
    provider.reply(OLDER, path=beside + R5)
    assert outcome(gateway.ask()) == (COUNTS, [])


def test_release_5_is_asked_only_for_the_months_before_the_first_usage_of_51(gateway, provider):
    provider.reply(NEWER)
    provider.reply(report5(item5(COUNTS | {"2025-03": 100})), path=R5)
    assert outcome(gateway.ask()) == (COUNTS, [])
    (asked,) = [seen.query for seen in provider.seen if seen.path == R5]
    assert (asked["begin_date"], asked["end_date"]) == ("2025-01-01", "2025-02-28")


def test_a_title_whose_identifiers_changed_with_the_release_is_one_item(gateway, provider):
    ids = {"Print_ISSN": "1234-567X", "DOI": "10.1/acta"}
    provider.reply(report51(item51(row({"2025-03": 7}), Item_ID=ids)))
    provider.reply(OLDER, path=R5)
    response = gateway.ask()
    assert (len(response.items), response.by_month, response.identifiers()) == (1, COUNTS, list(ids.items()))


def test_only_the_empty_months_between_release_5s_usage_are_zero(gateway, provider):
    dates = {"Begin_Date": "2024-10-01"}
    provider.reply(report51(item51(row({"2025-03": 7})), exceptions=[exception(3032)], filters=dates))
    provider.reply(report5(item5({"2024-11": 1, "2025-01": 3}), filters=dates), path=R5)
    expected = {"2024-11": 1, "2024-12": 0, "2025-01": 3, "2025-03": 7}
    assert outcome(gateway.ask(begin="2024-10")) == (expected, [3032])


@pytest.mark.parametrize("retired", [report5(), report5(exceptions=[exception(3031)])], ids=["empty", "3031"])
def test_a_retired_release_5_leaves_the_verdict_of_51(gateway, provider, retired):
    provider.reply(NEWER)
    provider.reply(retired, path=R5)
    assert outcome(gateway.ask()) == ({"2025-03": 7}, [3032])
    assert R5 in provider.paths


def test_a_busy_release_5_is_waited_for(gateway, provider):
    provider.reply(NEWER)
    provider.reply(exception(1011), 202, path=R5)
    provider.reply(OLDER, path=R5)
    assert gateway.ask().error == 1011
    gateway.next_attempt()
    assert outcome(gateway.ask()) == (COUNTS, [])


@pytest.mark.parametrize(("body", "status"), [(b"", 500), (exception(2020), 401)])
def test_another_failure_of_release_5_leaves_the_verdict_of_51_for_a_day(gateway, provider, body, status):
    provider.reply(NEWER)
    provider.reply(body, status, path=R5)
    assert outcome(gateway.ask()) == ({"2025-03": 7}, [3032])
    provider.replace(OLDER, path=R5)
    wider = {"Begin_Date": "2024-12-01", "End_Date": "2025-04-30"}
    provider.replace(report51(item51(row({"2025-03": 7, "2025-04": 1})), exceptions=[exception(3032)], filters=wider))
    calls = provider.paths.count(R5)
    assert outcome(gateway.ask(begin="2024-12", end="2025-04")) == ({"2025-03": 7, "2025-04": 1}, [3032])
    assert provider.paths.count(R5) == calls > 0
    gateway.core.clock.advance(2 * DAY + HOUR)
    assert outcome(gateway.ask()) == (COUNTS, [])


@pytest.mark.parametrize(("body", "status"), [(b"", 500), (exception(2020), 401)])
def test_until_51_has_answered_release_5s_usage_is_served_but_not_its_zeros(gateway, provider, body, status):
    provider.reply(body, status)
    provider.reply(OLDER, path=R5)
    assert outcome(gateway.ask()) == ({"2025-01": 3, "2025-02": 5}, [3031])


def test_release_5s_quiet_month_is_zero_once_51_has_been_absent_for_an_hour(gateway, provider):
    provider.reply(OLDER, path=R5)
    assert outcome(gateway.ask()) == ({"2025-01": 3, "2025-02": 5}, [3031])
    gateway.core.clock.advance(HOUR + 1)
    assert outcome(gateway.ask(customer="other")) == (COUNTS | {"2025-03": 0}, [])


def test_a_configured_release_51_is_never_joined(start_gateway, provider):
    provider.reply(NEWER)
    provider.reply(OLDER, path=R5)
    provider.reply(report_list("2025-03", "2025-05"), path=LIST)
    assert outcome(start_gateway(provider.url, release="5.1").ask()) == ({"2025-03": 7}, [3032])
    assert R5 not in provider.paths


@pytest.fixture
def two_hosts(start_toml, provider, elsewhere):
    provider.reply(NEWER)
    return start_toml(
        f"""
        [providers.p]
        url = "{provider.url}"
        min_interval_seconds = 0
        api_key = "key-of-newer"
        platform = "Site"

        [providers.p.release_5]
        url = "{elsewhere.url}/old"
        api_key = "sesame-of-provider"

        [providers.p.accounts.PLAIN]
        customer_id = "C-1"

        [providers.p.accounts.OWN]
        customer_id = "C-2"

        [providers.p.accounts.OWN.release_5]
        url = "{elsewhere.url}/own"
        customer_id = "OLD-2"
        requestor_id = "sesame-requestor"
        api_key = "sesame-of-account"
        """
    )


def credentials(scripted):
    names = ("customer_id", "requestor_id", "api_key", "platform")
    return {tuple(seen.query[name] for name in names) for seen in scripted.seen}


@pytest.mark.parametrize(
    ("account", "base", "newer_id", "older"),
    [
        ("PLAIN", "/old", "C-1", ("C-1", "req-1", "sesame-of-provider", "Site")),
        ("OWN", "/own", "C-2", ("OLD-2", "sesame-requestor", "sesame-of-account", "Site")),
    ],
)
def test_release_5_has_its_own_url_and_credentials(two_hosts, provider, elsewhere, account, base, newer_id, older):
    elsewhere.reply(OLDER, path=base + R5)
    assert outcome(two_hosts.ask(customer=account)) == (COUNTS, [])
    assert (elsewhere.paths, credentials(elsewhere)) == ([base + R5], {older})
    assert credentials(provider) == {(newer_id, "req-1", "key-of-newer", "Site")}
    assert R5 not in provider.paths


@pytest.mark.parametrize("code", [7, 2020])
@pytest.mark.parametrize(
    ("account", "base", "echo"),
    [("PLAIN", "/old", "sesame-of-provider"), ("OWN", "/own", "sesame-of-account sesame-requestor")],
)
def test_release_5s_secrets_reach_no_answer_log_or_page(
    two_hosts, provider, elsewhere, caplog, account, base, echo, code
):
    caplog.set_level(logging.DEBUG)
    provider.replace(b"", 404)
    elsewhere.reply(report5(item5(), exceptions=[exception(code, f"You sent {echo}")]), path=base + R5)
    response = two_hosts.ask(customer=account)
    assert response.numbers == [code]
    assert "You sent ***" in response.data
    with two_hosts.console(two_hosts.token) as console:
        (exchange,) = set(re.findall(r"exchange\?id=([\w-]+)", console.get("exchanges").text))
        pages = ["", "harvests", f"exchange?id={exchange}", f"download?id={exchange}&part=calls"]
        shown = [console.get(page).raise_for_status().text for page in pages]
    assert f"{base}{R5}" in shown[-1]
    for text in (response.body.decode(), caplog.text, *shown):
        assert "sesame" not in text
