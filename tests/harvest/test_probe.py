"""The connection test, which must fail wherever a harvest would."""

import socket

import pytest

from replies import exception, item5, report5, report51, report_list
from sushi_bridge.accounts import Requester
from sushi_bridge.admin.attention.advice import with_advice
from sushi_bridge.admin.probe import Probe
from sushi_bridge.model.times import DAY
from sushi_bridge.store import tables
from watching import GOOD, Watched

ACCOUNT = '[providers.p.accounts.LIB]\ncustomer_id = "C-1"\napi_key = "sesame-key"\n'
ACTIVE = [{"Service_Active": True}]


@pytest.fixture
def watched(tmp_path, provider):
    with Watched(tmp_path, provider.url).running() as running:
        running.configure(ACCOUNT)
        yield running


def try_it(watched, customer="LIB"):
    result = Probe(watched.core.archive, watched.config, watched.clock, "p", Requester(customer)).run()
    words = with_advice(result, watched.config, "p", customer)
    assert "sesame" not in words
    return result.outcome, words


def test_it_asks_for_a_report_with_the_accounts_credentials_and_keeps_no_month(watched, provider):
    provider.reply(GOOD), provider.reply(report_list("2021-01", "2025-04"), path="/r51/reports")
    assert try_it(watched) == ("ok", "Release 5.1 accepts the account, and holds 2021-01 to 2025-04.")
    assert {(each.query["customer_id"], each.query["api_key"]) for each in provider.asked} == {("C-1", "sesame-key")}
    with watched.core.database.reading() as connection:
        assert connection.execute(tables.copies.select()).all() == []


def test_a_key_that_only_the_report_refuses_fails_and_a_success_ends_the_entry(watched, provider):
    provider.reply(ACTIVE, path="/r51/status"), provider.reply(report_list("2021-01", "2025-04"), path="/r51/reports")
    provider.replace(exception(2020, "sesame-key"))
    outcome, words = try_it(watched)
    assert outcome == "failed" and words.startswith("2020") and "set in `[providers.p.accounts.LIB]`" in words
    assert watched.ask(customer="LIB").error == 2020 and watched.causes() == ["refused"]
    provider.replace(GOOD)
    assert try_it(watched)[0] == "ok" and watched.entries() == []


def test_release_5_does_not_cover_for_a_refusal_of_5_1_but_may_be_the_only_one(watched, provider):
    provider.reply(report5(item5()), path="/reports/tr")
    assert try_it(watched) == ("ok", "Release 5 accepts the account.")
    provider.reply(exception(2020))
    outcome, words = try_it(watched)
    assert outcome == "failed" and "Release 5.1 fails" in words and "2020 APIKey Invalid" in words
    assert watched.causes() == ["refused"]
    provider.replace(GOOD)
    assert try_it(watched)[0] == "ok" and watched.entries() == []


def test_release_5_is_not_sent_a_secret_that_it_goes_without(watched, provider):
    watched.configure(f'{ACCOUNT}requestor_id = "r"\n[providers.p.release_5]\nwithout = ["api_key"]')
    provider.reply(GOOD), provider.reply(report5(item5()), path="/reports/tr")
    assert try_it(watched)[0] == "ok"
    sent = {
        (each.path.startswith("/r51"), "api_key" in each.query, each.query["requestor_id"]) for each in provider.seen
    }
    assert sent == {(True, True, "r"), (False, False, "r")}


def test_an_empty_report_still_shows_that_the_provider_is_up(watched, provider):
    provider.replace(exception(1000))
    watched.ask(customer="LIB")
    with watched.core.database.writing() as connection:
        connection.execute(tables.harvests.delete())
    watched.clock.advance(2 * DAY)
    assert watched.causes() == ["down"]
    provider.replace(report51())
    assert try_it(watched)[0] == "unsure" and watched.entries() == []


def test_the_own_key_of_release_5_is_tried_too(watched, provider):
    watched.configure(f'{ACCOUNT}release_5 = {{ api_key = "sesame-old" }}')
    provider.reply(GOOD), provider.reply(exception(2020), path="/reports/tr")
    outcome, words = try_it(watched)
    assert outcome == "failed" and "Release 5 fails" in words and "`[providers.p.accounts.LIB.release_5]`" in words


@pytest.mark.parametrize("reply", [report51(), exception(1011)])
def test_an_empty_or_queued_report_proves_nothing(watched, provider, reply):
    provider.reply(reply)
    assert try_it(watched)[0] == "unsure"


@pytest.mark.parametrize(
    ("settings", "status", "reports", "outcome"),
    [
        ("", ACTIVE, None, "unsure"),
        ("", exception(1030), None, "unsure"),
        ("", exception(2020), None, "failed"),
        ("", [exception(2030)], None, "failed"),
        ("", [{"Service_Active": False}], None, "failed"),
        ('api_key_from = "email"', exception(2020), None, "unsure"),
        ('api_key = "sesame-key"', exception(2020), None, "failed"),
        ('api_key = "sesame-key"', ACTIVE, exception(2020), "failed"),
        ('api_key = "sesame-key"', ACTIVE, exception(1030), "unsure"),
        ('requestor_id = "sesame-id"', exception(2000), None, "failed"),
    ],
)
def test_without_an_account_it_is_never_ok(watched, provider, settings, status, reports, outcome):
    watched.configure(settings)
    provider.reply(status, path="/r51/status"), provider.reply(reports, path="/r51/reports")
    provider.reply(ACTIVE, path="/status")
    assert try_it(watched, "")[0] == outcome


@pytest.mark.parametrize("customer", ["", "LIB"])
def test_a_mistyped_url_and_a_provider_that_is_down_are_told_in_plain_words(watched, mock_url, customer):
    watched.url = mock_url.replace("counter", "conter")
    watched.configure(ACCOUNT)
    outcome, words = try_it(watched, customer)
    assert outcome == "failed" and words.startswith(f"There is no COUNTER API at {watched.url}.")
    assert "The URL is set in `[providers.p]`" in words and "Not Supported" not in words
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        watched.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        watched.configure(ACCOUNT)
        outcome, words = try_it(watched, customer)
    assert outcome == "failed" and "does not answer" in words and "Connection refused" in words and "Errno" not in words


@pytest.mark.parametrize(
    "customer",
    [
        "demo",
        "only-views",
        "only-release-5",
        "comma-lists",
        "full-dates-3020",
        "totals",
        "switched-3032",
        "list-500",
        "empty-parameter",
        "firewall",
        "cut",
        "html-page",
        "other-report",
        "needs-platform",
        "needs-address",
        "status-200",
        "only-ir",
    ],
)
def test_it_passes_exactly_where_a_harvest_gives_a_report(watched, mock_url, customer):
    watched.url = mock_url
    watched.configure(f"[providers.p.accounts.{customer}]")
    outcome, words = try_it(watched, customer)
    assert (outcome == "ok") == bool(watched.ask("JR1", "2025-02", "2025-04", customer, "").items), words
