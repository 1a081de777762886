"""The months that wait for `archive move`, and the month in which a provider has moved."""

import re
import shlex

import pytest

from librarian import LIB, QUARTER, ask, edit, import_sheet, listed, open_store, run_with_late_yes, status_lines
from replies import COUNTS, exception, item5, item51, report5, report51, row
from sheets import line, sheet, view
from sushi_bridge.model.times import DAY, HOUR
from sushi_bridge.store import accounts

ACCOUNT = '[providers.p.accounts.LIB]\ncustomer_id = "C-1"\n'
GOOD = report51(item51())
SPRING = {"Begin_Date": "2025-03-01", "End_Date": "2025-04-30"}
NEW_HOST = report51(
    item51(row({"2025-03": 7, "2025-04": 9})), item51(row({"2025-03": 4}), Title="Nova"), filters=SPRING
)


def follow(site, item):
    """Runs the command that a line of `status` gives."""
    (command,) = re.findall(r"`sushi-bridge (.*?)`", item["detail"])
    return site.run(*shlex.split(command.replace(" --config FILE", "")), "--yes")


@pytest.mark.parametrize(
    ("before", "change", "name"),
    [
        ("# none", ("# none", ACCOUNT), "p"),
        (ACCOUNT, ('"C-1"', '"C-2"'), "p"),
        (ACCOUNT, ('"C-1"', '"C-1"\nplatform = "site"'), "p"),
        (ACCOUNT, ("providers.p", "providers.q"), "q"),
    ],
    ids=["added", "customer", "platform", "renamed"],
)
def test_status_and_config_check_give_the_command_that_brings_months_back(site, provider, before, change, name):
    provider.reply(GOOD)
    site.configure(provider.url, before)
    assert ask(site).by_month == COUNTS and site.run("status").returncode == 0
    edit(site, *change)
    provider.replace(exception(2020))
    (item,) = status_lines(site, "unmoved")
    assert (item["account"], item["months"]) == ("LIB", "2025-01 to 2025-03")
    checked = site.run("config", "check")
    assert checked.returncode == 0 and f"Note: at p, LIB, 2025-01 to 2025-03: {item['detail']}" in checked.stdout
    assert "Months moved: 3" in follow(site, item).stdout
    assert site.run("status").returncode == 0 and "archive move" not in site.run("config", "check").stdout
    assert ask(site, provider=name).by_month == COUNTS


def test_only_months_that_the_present_set_lacks_wait(site, provider):
    provider.reply(GOOD)
    site.configure(provider.url, ACCOUNT)
    ask(site), edit(site, "C-1", "C-2")
    provider.replace(report51(item51(row({"2025-01": 3, "2025-03": 7}))))
    ask(site)
    assert [item["months"] for item in status_lines(site, "unmoved")] == ["2025-02"]
    provider.replace(GOOD)
    site.advance(3 * DAY), ask(site)
    assert status_lines(site, "unmoved") == []
    edit(site, "C-2", "C-3")
    assert len(status_lines(site, "unmoved")) == 2
    site.run("archive", "delete", *LIB, "--yes")
    assert status_lines(site, "unmoved") == []


def test_a_consortiums_members_wait_with_it(local_site, provider):
    site = local_site
    provider.reply([{"Customer_ID": f"member-{number}"} for number in range(12)], path="/r51/members")
    provider.reply(GOOD)
    site.configure(provider.url, ACCOUNT)
    ask(site, "CR1"), edit(site, "C-1", "C-2")
    items = status_lines(site, "unmoved")
    assert [item["account"] for item in items] == [f"LIB, member member-{number}" for number in range(12)]
    checked = site.run("config", "check").stdout
    assert checked.count("archive move") == 10 and "lists 2 more" in checked
    assert "Months moved: 36" in follow(site, items[0]).stdout and status_lines(site, "unmoved") == []


def test_a_removed_accounts_months_wait_until_it_is_back(local_site, provider):
    provider.reply(GOOD)
    local_site.configure(provider.url, ACCOUNT)
    ask(local_site), edit(local_site, ACCOUNT, "# none")
    (item,) = status_lines(local_site, "unmoved")
    assert "Add the account again" in item["detail"]
    edit(local_site, "# none", ACCOUNT)
    assert status_lines(local_site, "unmoved") == []


def test_a_renewed_requestor_id_leaves_months_waiting_but_two_clients_do_not(local_site, provider):
    site = local_site
    provider.reply(GOOD)
    site.configure(provider.url, "# none")
    ask(site, requestor="old-secret"), site.advance(HOUR)
    provider.replace(report51(item51(row({"2025-03": 7}))))
    ask(site, begin="2025-03", requestor="new-secret")
    (item,) = status_lines(site, "unmoved")
    assert item["months"] == "2025-01 to 2025-02" and "Add an account" in item["detail"]
    assert "secret" not in item["detail"]
    provider.replace(GOOD)
    site.advance(3 * DAY), ask(site, requestor="old-secret")
    assert status_lines(site, "unmoved") == []
    edit(site, "# none", ACCOUNT)
    for item in status_lines(site, "unmoved"):
        assert follow(site, item).returncode == 0
    assert len(listed(site)) == 1 and site.run("status").returncode == 0


def test_a_customer_id_that_is_a_secret_is_not_shown_and_still_moves(local_site, provider):
    site = local_site
    provider.reply(GOOD)
    site.configure(provider.url, "# none")
    ask(site, customer="both-in-one", requestor="both-in-one")
    edit(site, "# none", '[providers.p.accounts.both-in-one]\nrequestor_id = "both-in-one"')
    (item,) = status_lines(site, "unmoved")
    assert "both-in-one" not in str(item) + site.run("config", "check").stdout
    item["detail"] = item["detail"].replace("--account ID", "--account both-in-one")
    assert "Months moved: 3" in follow(site, item).stdout


def test_months_that_no_twin_is_known_to_own_wait(local_site, provider):
    site = local_site
    provider.reply(GOOD)
    site.configure(provider.url, ACCOUNT)
    ask(site)
    with open_store(site) as database, database.writing() as connection:
        accounts.save_sharers(connection, [])  # Version 0.3.0 did not note them.
    edit(site, ACCOUNT, f'{ACCOUNT}api_key = "key-1"\n{ACCOUNT.replace("LIB", "LAW")}api_key = "key-2"')
    (item,) = status_lines(site, "unmoved")
    assert "Months moved: 3" in follow(site, item).stdout
    provider.replace(exception(2020))
    assert (ask(site).by_month, ask(site, customer="LAW").error) == (COUNTS, 2020)


def test_config_check_makes_no_store_and_needs_none(local_site, provider):
    local_site.configure(provider.url, ACCOUNT)
    state = local_site.folder / "state"
    assert local_site.run("config", "check").returncode == 0 and not state.exists()
    local_site.run("archive")
    (state / "store.sqlite3").unlink()
    assert local_site.run("config", "check").returncode == 0 and not (state / "store.sqlite3").exists()


def move_host(site, provider, new_reply=NEW_HOST):
    """The old host has usage up to March, and the new one from March on."""
    edit(site, "C-1", "C-2"), site.advance(HOUR)
    provider.replace(new_reply)
    ask(site, begin="2025-03", end="2025-04")


@pytest.fixture
def moved(site, provider):
    provider.reply(GOOD)
    site.configure(provider.url, ACCOUNT)
    ask(site), move_host(site, provider)
    return site


def test_the_month_of_the_move_is_added_up_and_the_sum_can_be_withdrawn(moved):
    assert [item["months"] for item in status_lines(moved, "unmoved")] == ["2025-01 to 2025-02"]
    (item,) = status_lines(moved, "split")
    assert item["months"] == "2025-03" and "JR1 7 and 11" in item["detail"]
    assert "Months added up: 1" in follow(moved, item).stdout
    added = ask(moved, end="2025-04")
    assert (added.by_month, added.numbers) == ({**COUNTS, "2025-03": 18, "2025-04": 9}, [])
    assert (added.cells["Acta", "2025-03", "ft_total"], added.cells["Nova", "2025-03", "ft_total"]) == (14, 4)
    assert status_lines(moved, "split") == status_lines(moved, "unmoved") == []
    assert "11 to 18. The old figures went to this machine" in str(status_lines(moved, "restated"))
    moved.advance(3 * DAY)
    moved.run("harvest", "--begin", "2025-03", "--end", "2025-04")
    assert ask(moved, begin="2025-03").by_month == {"2025-03": 18}
    (file,) = listed(moved, "imports")
    assert (file["file"], file["months"]) == ("The sum of two sets for 2025-03", "2025-03")
    moved.run("archive", "withdraw", file["id"], "--yes")
    assert ask(moved, begin="2025-03").by_month == {"2025-03": 11}


def test_a_plain_move_names_the_option_and_status_keeps_both_figures(moved):
    (item,) = status_lines(moved, "unmoved")
    assert re.search("JR1 7 and 11.*--add", follow(moved, item).stdout)
    assert ask(moved).by_month == {**COUNTS, "2025-03": 11}
    (restated,) = status_lines(moved, "restated")
    assert restated["months"] == "2025-03" and "JR1 ft_total 7 to 11" in restated["detail"]
    assert moved.run("archive", "revert", *LIB, *QUARTER, "--yes").returncode == 0
    assert ask(moved).by_month == COUNTS


@pytest.mark.parametrize("old_host", ["Release 5", "a file", "a view", "with years"])
def test_copies_of_different_kinds_are_added_up(local_site, provider, old_host):
    site = local_site
    site.configure(provider.url, ACCOUNT)
    if old_host == "a file":
        import_sheet(site, "old.tsv", sheet(line()))
    elif old_host == "a view":
        filters = "Data_Type=Journal; Access_Method=Regular"
        rows = view("TR_J3", line(kind=["Controlled"]), shown=["Access_Type"], Report_Filters=filters)
        import_sheet(site, "old.tsv", rows)
    elif old_host == "with years":
        provider.reply(report51(item51(row(YOP="2020"))))
        ask(site, "JR5")
    else:
        provider.reply(report5(item5(Section_Type="Article")), path="/reports/tr")
        ask(site)
        provider.replies.clear()
    move_host(site, provider)
    done = follow(site, *status_lines(site, "split"))
    assert done.returncode == 0 and bool(re.search("but not.*JR5", done.stdout)) == (old_host == "with years")
    assert ask(site).by_month == {**COUNTS, "2025-03": 18}


@pytest.mark.parametrize(
    ("new_reply", "days", "problem"),
    [
        (report51(item51(row({"2025-03": 7, "2025-04": 9})), filters=SPRING), 0, "no month ends"),
        (report51(item51(row({"2025-03": 2})), filters=SPRING, exceptions=[exception(3040)]), 0, "is partial"),
        (report51(item51(row({"2025-03": 2})), filters=SPRING | {"Access_Type": "Controlled"}), 0, "the same rows"),
        (report51(item51(row({"2025-03": 2})), filters=SPRING), -65, "again from 2025-04-29 on"),
    ],
    ids=["same", "partial", "filtered", "provisional"],
)
def test_adding_is_refused_unless_the_sum_is_sure(local_site, provider, new_reply, days, problem):
    site = local_site
    site.advance(days * DAY)
    provider.reply(GOOD)
    site.configure(provider.url, ACCOUNT)
    ask(site), move_host(site, provider, new_reply)
    before = listed(site)
    done = site.run("archive", "move", *LIB, "--add", "--yes")
    assert done.returncode == 2 and problem in done.stderr and listed(site) == before


def test_a_move_stops_where_the_month_of_the_move_has_come_since_it_asked(local_site, provider):
    site = local_site
    provider.reply(GOOD)
    site.configure(provider.url, ACCOUNT)
    ask(site), edit(site, "C-1", "C-2")
    done = run_with_late_yes(site, lambda: move_host(site, provider), "archive", "move", *LIB)
    assert done.returncode == 2 and "more has come" in done.stderr and len(listed(site)) == 2


def test_a_move_stops_where_its_set_has_grown_since_it_asked(local_site, provider):
    site = local_site
    provider.reply(GOOD)
    site.configure(provider.url, f"{ACCOUNT}[providers.p.accounts.NEW]")
    ask(site, end="2025-02")
    done = run_with_late_yes(site, lambda: ask(site), "archive", "move", *LIB, "--to-account", "NEW")
    assert done.returncode == 2 and [entry["account"] for entry in listed(site)] == ["LIB"]
