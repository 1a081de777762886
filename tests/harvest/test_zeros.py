"""A zero needs evidence. Unless a test says otherwise, the provider has 7 requests in every month that it holds."""

import pytest

from replies import COUNTS, item5, item51, report5, report51, report_list, row
from support import TODAY
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.times import DAY, HOUR
from sushi_bridge.store import harvests
from sushi_bridge.tools.mock.app import create_app
from sushi_bridge.tools.mock.provider import MockProvider
from sushi_bridge.tools.mock.usage import Usage, UsedItem

LIST = "/r51/reports"
FAILING_LISTS = ["list-500", "list-403", "list-html", "list-1000", "list-dropped"]


def sevens(first, last):
    return {f"2025-{month:02}": 7 for month in range(first, last + 1)}


def records(source, months):
    attributes = {"Data_Type": "Journal", "YOP": "2020", "Access_Type": "Controlled", "Access_Method": "Regular"}
    counts = {metric: dict.fromkeys(map(str, months), 7) for metric in ("Total_Item_Requests", "Unique_Item_Requests")}
    fields = {"Title": "Acta", "Publisher": "Press", "Platform": "Site"}
    return [UsedItem(fields, {"Proprietary": "site:1"}, [Usage(attributes, counts)])]


@pytest.fixture
def mock():
    return MockProvider(today=lambda: TODAY, records=records)


@pytest.fixture
def mock_url(serve, mock):
    return serve(create_app(mock)) + "/counter"


def outcome(response):
    return response.by_month, response.numbers


def until_may(gateway, customer="demo", begin="2025-01"):
    return outcome(gateway.ask(customer=customer, begin=begin, end="2025-05"))


@pytest.mark.parametrize("customer", FAILING_LISTS)
def test_unloaded_months_are_not_ready_while_the_list_of_reports_fails(mock_gateway, customer):
    assert until_may(mock_gateway, customer) == (sevens(1, 3), [3031])
    # May is recent enough to be excused anyway, so April is the month that needs the list.
    assert mock_gateway.ask(customer=customer, begin="2025-04", end="2025-04").error == 3031
    mock_gateway.core.clock.advance(2 * DAY + HOUR)
    assert until_may(mock_gateway, customer) == (sevens(1, 3), [3031])


def test_a_month_without_evidence_is_asked_for_again_soon(mock_gateway):
    first = mock_gateway.ask(customer="list-fails-once", end="2025-04")
    assert outcome(first) == (sevens(1, 3), [3031])
    assert "cannot be read just now" in first.data
    assert mock_gateway.harvests()[0].due_at - mock_gateway.core.clock() < HOUR
    mock_gateway.next_attempt()
    second = mock_gateway.ask(customer="list-fails-once", end="2025-04")
    assert outcome(second) == (sevens(1, 3), [3031])
    assert "lists 2015-01 to 2025-03" in second.data


def test_a_list_that_fails_during_a_daily_retry_does_not_end_the_retries(start_gateway, provider):
    provider.reply(report51(item51(row(sevens(1, 2)))))
    provider.reply(report_list("2024-01", "2025-02"), path=LIST)
    gateway = start_gateway(provider.url)
    assert outcome(gateway.ask()) == (sevens(1, 2), [3031])

    provider.replace(b"", 500, path=LIST)
    assert gateway.next_attempt().state == "waiting"
    assert outcome(gateway.ask()) == (sevens(1, 2), [3031])

    provider.replace(report51(item51(row(sevens(1, 3)))))
    assert gateway.next_attempt().state == "done"
    calls = len(provider.seen)
    assert (outcome(gateway.ask()), len(provider.seen)) == ((sevens(1, 3), []), calls)


def test_the_mocks_late_months_come_in_the_end(mock_gateway, mock):
    customer = "list-fails-on-retry"
    assert until_may(mock_gateway, customer) == (sevens(1, 3), [3031])
    for _ in range(3):
        harvest = mock_gateway.next_attempt()
        if harvest.state == "done":
            break
        assert until_may(mock_gateway, customer) == (sevens(1, 3), [3031])
    assert harvest.state == "done"
    assert until_may(mock_gateway, customer) == (sevens(1, 5), [])
    assert 500 in [entry["status"] for entry in mock.journal.entries()]


def test_a_month_that_is_loaded_between_the_report_and_the_list_is_delivered(mock_gateway):
    assert until_may(mock_gateway, "loads-between-calls") == (sevens(1, 5), [])


def test_last_month_is_not_ready_though_it_is_listed(mock_gateway):
    assert until_may(mock_gateway, "lists-unloaded-month") == (sevens(1, 4), [3031])
    assert mock_gateway.ask(customer="lists-unloaded-month", begin="2025-05", end="2025-05").error == 3031


def test_one_404_beside_a_frozen_release_5_is_1000_and_then_all_sevens(start_gateway, provider):
    frozen, whole = report5(item5(sevens(1, 2))), report51(item51(row(sevens(1, 3))))
    provider.reply(frozen, path="/reports/tr")
    provider.reply(report51(item51(row({"2024-12": 7})), filters={"Begin_Date": "2024-12-01"}))
    provider.reply(b"<html>Not Found</html>", 404)
    provider.reply(whole)
    gateway = start_gateway(provider.url)
    assert gateway.ask(begin="2024-12", end="2024-12").by_month == {"2024-12": 7}

    assert gateway.ask().error == 1000
    assert gateway.next_attempt().state == "done"
    assert outcome(gateway.ask()) == outcome(gateway.ask(customer="other")) == (sevens(1, 3), [])
    assert "/reports/tr" not in provider.paths


def test_one_404_on_an_accounts_first_call_gives_only_release_5s_usage_and_then_all_sevens(mock_gateway):
    assert until_may(mock_gateway, "one-404") == (sevens(1, 2), [3031])
    assert mock_gateway.next_attempt().state == "done"
    assert until_may(mock_gateway, "one-404") == until_may(mock_gateway, "demo") == (sevens(1, 5), [])


def test_a_release_51_that_is_away_for_one_customer_gives_no_zeros_and_is_asked_for_the_next(gateway, provider):
    provider.reply(report5(item5(sevens(1, 1))), path="/reports/tr")
    provider.reply(b"<html>Not Found</html>", 404, customer="demo")
    provider.reply(report51(item51(row(sevens(1, 3)))))
    assert outcome(gateway.ask()) == (sevens(1, 1), [3031])
    assert outcome(gateway.ask(customer="other")) == (sevens(1, 3), [])
    del provider.replies["/r51/reports/tr", "demo"]
    gateway.core.clock.advance(HOUR / 6)
    assert outcome(gateway.ask()) == (sevens(1, 3), [])


@pytest.mark.parametrize("release", ["auto", "5"])
def test_months_that_release_5_has_deleted_are_gone(start_gateway, mock_url, release):
    gateway, kept = start_gateway(mock_url, release=release), MonthRange(Month(2022, 6), Month(2025, 5))
    response = gateway.ask(customer="keeps-36-months", begin="2015-06", end="2025-05")
    assert outcome(response) == (dict.fromkeys(map(str, kept), 7), [3032])
    assert "2015-06 to 2022-05" in response.data
    assert gateway.ask(customer="keeps-36-months", begin="2020-01", end="2020-12").error == 3032


def test_a_bare_end_month_that_ends_on_the_first_is_left_out(start_gateway, mock_url):
    bare, default = start_gateway(mock_url, full_dates=False), start_gateway(mock_url)
    response = bare.ask(customer="bare-end-month")
    assert outcome(response) == (sevens(1, 2), [3031])
    assert "2025-03 (not covered by the End_Date" in response.data
    assert outcome(default.ask(customer="bare-end-month")) == (sevens(1, 3), [])


def test_an_empty_reply_to_a_list_is_no_zero_until_the_plain_query_is_empty_too(gateway, provider):
    provider.reply(report51())
    provider.reply(report51(item51(row(sevens(1, 3), "No_License"))))
    provider.reply(report_list("2024-01", "2025-05"), path=LIST)
    assert gateway.ask("JR2").by_metric == {"turnaway": 0, "no_license": 21}


def test_a_list_that_has_failed_for_three_days_counts_as_not_there(gateway, provider):
    provider.reply(report51(item51(row(sevens(1, 2)))))
    provider.reply(b"", 500, path=LIST)
    assert outcome(gateway.ask()) == (sevens(1, 2), [3031])
    gateway.core.clock.advance(3 * DAY - HOUR)
    assert outcome(gateway.ask()) == (sevens(1, 2), [3031])
    gateway.core.clock.advance(DAY)
    assert outcome(gateway.ask()) == (sevens(1, 2) | {"2025-03": 0}, [])


def test_a_list_that_is_not_there_is_missing_evidence_only_if_it_once_gave_dates(start_gateway, provider):
    provider.reply(report51(item51(row(sevens(1, 2)))))
    provider.reply(report_list("2024-01", "2025-02"), path=LIST, customer="earlier")
    never, once = start_gateway(provider.url), start_gateway(provider.url)
    once.ask(customer="earlier")
    assert outcome(never.ask()) == (sevens(1, 2) | {"2025-03": 0}, [])
    assert outcome(once.ask()) == (sevens(1, 2), [3031])


def test_a_month_that_was_quiet_is_looked_at_again(gateway, provider):
    provider.reply(report51(item51(row(sevens(1, 2)))))
    provider.reply(report_list("2024-01", "2025-05"), path=LIST)
    assert gateway.ask().by_month["2025-03"] == 0
    provider.replace(report51(item51(row(sevens(1, 3)))))
    gateway.core.clock.advance(2 * DAY + HOUR)
    assert outcome(gateway.ask()) == (sevens(1, 3), [])


@pytest.mark.parametrize("report", ["JR1", "JR1GOA", "JR2", "JR5", "BR2", "DB1", "PR1", "MR1"])
def test_a_healthy_provider_costs_at_most_two_calls(start_gateway, serve, report):
    healthy = MockProvider(today=lambda: TODAY)
    response = start_gateway(serve(create_app(healthy)) + "/counter").ask(report, begin="2024-06", end="2025-05")
    assert (len(response.by_month), response.numbers) == (12, [])
    assert 1 <= len(healthy.journal.entries()) <= 2


@pytest.mark.parametrize("quiet", ["2025-01", "2025-02", "2025-03"])
def test_a_healthy_providers_quiet_month_is_answered_within_the_first_request(gateway, provider, quiet):
    provider.reply(report51(item51(row({month: 7 for month in sevens(1, 3) if month != quiet}))))
    provider.reply(report_list("2024-01", "2025-05"), path=LIST)
    assert outcome(gateway.ask()) == (sevens(1, 3) | {quiet: 0}, [])
    assert [harvest.state for harvest in gateway.harvests()] == ["done"]


def test_a_healthy_providers_quiet_range_is_no_usage_within_the_first_request(gateway, provider):
    provider.reply(report51())
    provider.reply(report_list("2024-01", "2025-05"), path=LIST)
    assert gateway.ask().error == 3030


ONLY_JANUARY = report51(item51(row({"2025-01": 7})))


@pytest.mark.parametrize(("days", "is_asked_meanwhile"), [(4, True), (30, False)])
def test_two_lone_failures_of_the_list_are_not_three_days_of_failure(start_gateway, provider, days, is_asked_meanwhile):
    gateway = start_gateway(provider.url, release="5.1")
    provider.reply(b"", 500, path="/r51/reports")
    provider.reply(ONLY_JANUARY)
    assert gateway.ask().numbers == [3031]
    with gateway.core.database.writing() as connection:
        harvests.remove(connection, *gateway.harvests())
    if is_asked_meanwhile:
        provider.replace(report_list("2024-01", "2025-03"), path="/r51/reports")
        provider.reply(report51(item51()), customer="whole")
        assert gateway.ask(customer="whole").numbers == []
        provider.replace(b"", 500, path="/r51/reports")
    gateway.core.clock.advance(days * DAY)
    response = gateway.ask(customer="other")
    assert (response.by_month, response.numbers) == ({"2025-01": 7}, [3031])


def two_views(provider, *journals):
    provider.reply([{"Report_ID": "TR_J3"}, {"Report_ID": "TR_B3"}], path="/r51/reports")
    provider.reply(report51(item51(row(Data_Type="Book"), Title="Codex"), Report_ID="TR_B3"), path="/r51/reports/tr_b3")
    for counts, filters in journals:
        provider.reply(report51(item51(row(counts)), Report_ID="TR_J3", filters=filters), path="/r51/reports/tr_j3")


def test_one_views_usage_does_not_vouch_for_a_month_that_another_view_leaves_out(gateway, provider):
    two_views(provider, ({"2025-01": 7, "2025-02": 7}, {"End_Date": "2025-02-28"}))
    gateway.ask(), gateway.ask("BR2")
    response = gateway.ask()
    assert (response.by_month, response.numbers) == ({"2025-01": 7, "2025-02": 7}, [3031])


def test_a_month_that_is_loaded_between_the_calls_for_two_views_is_no_zero(gateway, provider):
    two_views(provider, ({"2025-01": 3, "2025-02": 5}, {}), (COUNTS, {}))
    assert gateway.ask("TR1").by_month == {month: 2 * count for month, count in COUNTS.items()}
