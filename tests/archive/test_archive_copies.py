"""Months that have several copies, or that came under credentials which differ."""

import json

import pytest

from replies import COUNTS, exception, item5, item51, report5, report51, report_list, row
from sushi_bridge.model.times import DAY
from sushi_bridge.store import deliveries, tables
from sushi_bridge.store.sweep import sweep_by_age

GOOD = report51(item51())
LIST, R5 = "/r51/reports", "/reports/tr"
ACCOUNT = '[providers.p.accounts.demo]\nrequestor_id = "the-requestor"\n'
QUARTER = ["--begin", "2025-01", "--end", "2025-03"]


@pytest.fixture
def start(start_toml, provider):
    provider.reply(report_list("2024-01", "2025-05"), path=LIST)
    return lambda more="": start_toml(f'[providers.p]\nurl = "{provider.url}"\nmin_interval_seconds = 0\n{more}')


def test_withheld_months_are_not_turned_into_zeros_by_an_empty_reply(start, provider):
    gateway, answers = start(), []
    for reply in (GOOD, exception(2010), report51(), GOOD):
        provider.replace(reply)
        answers.append(gateway.ask().error)
        gateway.core.clock.advance(3 * DAY)
    assert answers == [None, 2010, 3040, None]


def test_an_empty_reply_to_one_clients_requestor_id_is_no_zero_for_another(start, provider):
    gateway = start("[providers.p.accounts.demo]")
    provider.replace(report51())
    assert gateway.ask(requestor="mistyped").error == 3030
    calls = len(provider.seen)
    assert (gateway.ask(requestor="mistyped").error, len(provider.seen)) == (3030, calls)
    provider.replace(GOOD)
    assert gateway.ask(requestor="right").by_month == gateway.ask(requestor="mistyped").by_month == COUNTS


def test_an_empty_reply_does_not_remove_the_only_copy_that_answers_a_report(start, provider):
    gateway = start(ACCOUNT)
    provider.replace(GOOD)
    gateway.ask()
    provider.replace(report51(item51(row(YOP="2020")), exceptions=[exception(3040)]))
    assert gateway.ask("JR5").by_month == COUNTS
    gateway.core.clock.advance(3 * DAY)
    provider.replace(report51(exceptions=[exception(3032)]))
    assert gateway.ask().by_month == gateway.ask("JR5").by_month == COUNTS


def test_a_retired_release_5_does_not_make_a_zero_between_its_old_months(start, provider):
    gateway = start(ACCOUNT)
    provider.replace(report51(exceptions=[exception(3032)]))
    for month in ("2025-01", "2025-03"):
        provider.replace(report5(item5({month: 7})), path=R5)
        gateway.ask(begin=month, end=month)
    provider.replace(report5(), path=R5)
    assert gateway.ask(begin="2025-02", end="2025-02").error == 3032


def test_empty_months_count_toward_the_size_and_an_account_without_months_is_swept(start, provider):
    gateway = start()
    provider.replace(report51())
    gateway.ask(begin="2015-06", end="2025-05")
    with gateway.core.database.writing() as connection:
        assert deliveries.size(connection).others > 120 * 400
        sweep_by_age(connection, gateway.core.clock(), 30)
    assert gateway.count(tables.accounts) == 1
    with gateway.core.database.writing() as connection:
        deliveries.Quota().make_room(connection, 1000, 0)
        sweep_by_age(connection, gateway.core.clock(), 30)
    assert (gateway.count(tables.copies), gateway.count(tables.accounts)) == (0, 0)


def harvested(site, provider, settings):
    site.configure(provider.url, f'reports = ["JR1"]\n{settings}')
    site.run("harvest", *QUARTER)


def test_another_release_5_customer_does_not_get_the_old_ones_months(local_site, provider):
    provider.reply(report5(item5()), path=R5, customer="A")
    provider.reply(report5(item5({"2025-03": 100})), path=R5, customer="B")
    harvested(local_site, provider, f'release = "5"\n{ACCOUNT}release_5 = {{ customer_id = "A" }}')
    local_site.configure(provider.url, f'release = "5"\n{ACCOUNT}release_5 = {{ customer_id = "B" }}')
    response = local_site.serve().ask()
    assert (response.by_month, response.numbers) == ({"2025-03": 100}, [3040])  # The old usage forbids zeros.


def test_withheld_months_are_served_once_they_are_moved_to_an_account(local_site, provider):
    provider.reply(GOOD)
    provider.reply(exception(2010))
    local_site.configure(provider.url)
    gateway = local_site.serve()
    gateway.ask()
    local_site.advance(3 * DAY)
    assert gateway.ask().error == 2010
    local_site.configure(provider.url, ACCOUNT)
    assert (
        "Months moved: 3" in local_site.run("archive", "move", "--provider", "p", "--account", "demo", "--yes").stdout
    )
    response = local_site.serve().ask()
    assert (response.by_month, response.numbers) == (COUNTS, [2])


def test_after_a_move_a_whole_copy_goes_before_a_newer_partial_one(local_site, provider):
    provider.reply(GOOD)
    harvested(local_site, provider, "[providers.p.accounts.old]")
    provider.replace(report51(item51(row(dict.fromkeys(COUNTS, 1))), exceptions=[exception(3040)]))
    harvested(local_site, provider, ACCOUNT)
    local_site.run("archive", "move", "--provider", "p", "--account", "old", "--to-account", "demo", "--yes")
    response = local_site.serve().ask()
    assert (response.by_month, response.numbers) == (COUNTS, [])


def test_move_and_delete_tell_apart_two_customers_that_had_one_id(local_site, provider):
    provider.reply(GOOD, customer="OLD")
    provider.reply(report51(item51(row(dict.fromkeys(COUNTS, 900)))), customer="TYPO")
    sets = []
    for customer in ("OLD", "TYPO"):
        harvested(local_site, provider, f'{ACCOUNT}customer_id = "{customer}"')
        sets += {each["set"] for each in json.loads(local_site.run("archive", "--format", "json").stdout)} - set(sets)
    local_site.configure(provider.url, f'{ACCOUNT}customer_id = "NEW"')
    chosen = ["--provider", "p", "--account", "demo", "--yes"]
    refused = local_site.run("archive", "move", *chosen)
    assert refused.returncode == 2 and f"--set with one of {', '.join(sorted(sets))}" in refused.stderr
    assert "Months deleted: 3" in local_site.run("archive", "delete", *chosen, "--set", sets[1]).stdout
    assert "Months moved: 3" in local_site.run("archive", "move", *chosen, "--set", sets[0]).stdout
    assert local_site.serve().ask().by_month == COUNTS
