"""Whose months the archive holds, and who gets them."""

import pytest

from replies import COUNTS, exception, item51, report51, report_list, row
from sushi_bridge.admin.upkeep import Upkeep
from sushi_bridge.model.times import DAY
from sushi_bridge.store.accounts import Choice

GOOD = report51(item51())
STALE = 2 * DAY + 60


def test_a_configured_accounts_months_outlive_a_new_key_and_url_for_any_requestor(start_account, provider):
    provider.reply(GOOD)
    gateway = start_account()
    gateway.ask(customer="LIB", requestor="")
    gateway.change(api_key="key-two-2", url=f"{provider.url}/moved")
    assert (gateway.ask(customer="LIB", requestor="any").by_month, len(provider.seen)) == (COUNTS, 1)


def test_an_empty_reply_to_a_wrong_key_is_no_zero_once_the_key_is_corrected(start_account, provider):
    provider.reply(report_list("2024-01", "2025-05"), path="/r51/reports")
    provider.reply(report51())
    gateway = start_account()
    assert gateway.ask(customer="LIB").error == 3030
    gateway.change(api_key="key-two-2")
    provider.replace(GOOD)
    assert gateway.ask(customer="LIB").by_month == COUNTS
    gateway.core.recorder.flush()
    restated = Upkeep(gateway.core.archive, gateway.core.config(), Choice()).restatements()
    assert [(str(each.copy.month), each.recipients) for each in restated] == [
        (each, "this machine (JR1)") for each in COUNTS
    ]


def test_a_zero_outlives_a_key_that_has_since_brought_usage(start_account, provider):
    provider.reply(report_list("2024-01", "2025-05"), path="/r51/reports")
    provider.reply(report51(filters={"Begin_Date": "2024-12-01", "End_Date": "2024-12-31"}))
    gateway = start_account()
    assert gateway.ask(customer="LIB", begin="2024-12", end="2024-12").error == 3030
    provider.replace(GOOD)
    gateway.ask(customer="LIB")
    gateway.change(api_key="key-two-2")
    calls = len(provider.seen)
    assert gateway.ask(customer="LIB", begin="2024-12").by_month == {"2024-12": 0, **COUNTS}
    assert len(provider.seen) == calls


@pytest.mark.parametrize("change", [{"customer_id": "C-2"}, {"platform": "other"}])
def test_an_account_that_is_pointed_elsewhere_leaves_its_months_behind(start_account, provider, change):
    provider.reply(GOOD)
    provider.reply(exception(1010))
    gateway = start_account()
    gateway.ask(customer="LIB")
    assert gateway.ask(customer="C-1").error == 1010
    gateway.change(**change)
    assert gateway.ask(customer="LIB").error == 1010
    gateway.change()
    assert gateway.ask(customer="LIB").by_month == COUNTS


@pytest.mark.parametrize("other", [{"customer": "Demo"}, {"requestor": "req-2"}, {"requestor": ""}])
@pytest.mark.parametrize("reply", [exception(1010), report51()])
def test_a_requests_own_months_are_only_for_its_credentials(gateway, provider, other, reply):
    provider.reply(GOOD)
    provider.reply(reply)
    assert gateway.ask().items and gateway.ask(**other).error


def test_a_refusal_withholds_a_requests_own_months_until_usage_comes_again(gateway, provider):
    provider.reply(GOOD)
    gateway.ask()
    april = {"begin": "2025-04", "end": "2025-04"}
    provider.replace(exception(2010))
    assert gateway.ask(**april).error == gateway.ask().error == 2010
    for reply in (exception(1030), report51()):
        provider.replace(reply)
        gateway.core.clock.advance(200)
        assert not gateway.ask().items
    provider.replace(report51(item51(row({"2025-04": 1})), filters={"End_Date": "2025-04"}))
    assert gateway.ask(**april).items
    provider.replace(exception(1010))
    assert gateway.ask().by_month == COUNTS


def test_a_key_for_the_whole_provider_can_be_rotated_but_not_removed(start_account, provider):
    provider.reply(GOOD)
    provider.reply(exception(1010))
    gateway = start_account()
    gateway.ask()
    gateway.change(api_key="key-two-2")
    assert (gateway.ask().by_month, len(provider.seen)) == (COUNTS, 1)
    gateway.change(api_key="")
    assert gateway.ask().error == 1010


def test_members_follow_the_credentials_that_listed_them(gateway, provider):
    provider.reply([{"Customer_ID": "a"}], path="/r51/members")
    provider.reply(GOOD)
    provider.reply(exception(1010))
    assert gateway.ask("CR1", customer="union").items
    assert gateway.ask("CR1", customer="other union").error == gateway.ask(customer="a").error == 1010


def test_a_secret_that_the_provider_echoes_is_not_kept_for_later_keys(start_account, provider):
    echo = {"Title": "Acta key-one-1", "Item_ID": {"DOI": "10.1/key-one-1"}}
    provider.reply(report51(item51(**echo), exceptions=[exception(7, "key-one-1")], Institution_Name="key-one-1"))
    gateway = start_account()
    gateway.ask(customer="LIB")
    gateway.change(api_key="key-two-2")
    later = gateway.ask(customer="LIB")
    assert (later.total_by(0), later.numbers) == ({"Acta ***": 15}, [7]) and b"key-one" not in later.body


def test_a_requestor_id_that_is_an_ordinary_word_does_not_spoil_titles(gateway, provider):
    provider.reply(report51(item51(Title="Stanford Law Review")))
    assert list(gateway.ask(requestor="Stanford").total_by(0)) == ["Stanford Law Review"]
