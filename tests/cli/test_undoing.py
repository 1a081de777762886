"""The actions of `archive` that undo, verify and delete, and what `status` says of months at risk."""

import pytest
from sqlalchemy import select, update

from librarian import LIB, QUARTER, ask, edit, erm_of, import_sheet, listed, open_store, run_with_late_yes, status_lines
from replies import COUNTS, exception, item51, report51, report_list, row
from sheets import line, sheet
from sushi_bridge.model.times import DAY
from sushi_bridge.store import deliveries, tables

ACCOUNT = 'release = "5.1"\n[providers.p.accounts.LIB]\ncustomer_id = "C-1"\n'
HILL = {"Institution_Name": "Hill School", "Institution_ID": "ISNI:0000000000000002"}
REVERT = ["archive", "revert", *LIB, *QUARTER]


@pytest.fixture
def site(site, provider):
    site.configure(provider.url, ACCOUNT)
    provider.reply(report_list("2020-01", "2025-05"), path="/r51/reports")
    return site


def february_after(site, provider, count):
    """What the ERM gets for February once the provider has sent this count for it."""
    provider.replace(report51(item51(row(COUNTS | {"2025-02": count}))))
    site.advance(3 * DAY)
    return ask(site).by_month["2025-02"]


def withdraw(site, name):
    (file,) = (file for file in listed(site, "imports") if file["file"] == name and not file["notes"])
    return site.run("archive", "withdraw", file["id"][:8], "--yes")


def test_a_file_in_the_wrong_account_is_withdrawn_with_its_institution(site, provider):
    provider.reply(report51(item51(row({"2025-01": 3}))))
    assert ask(site, end="2025-01").by_month == {"2025-01": 3}
    provider.replace(exception(1010))
    assert import_sheet(site, "hill.tsv", sheet(line(counts=(30, 50, 70)), **HILL), "--replace").returncode == 0
    assert ask(site).by_month == {"2025-01": 30, "2025-02": 50, "2025-03": 70}
    assert "not the institution" in import_sheet(site, "ours.tsv", sheet()).stderr
    (file,) = listed(site, "imports")
    assert (file["institution"], file["imported"][:10]) == ("Hill School", "2025-06-15")
    assert "Files withdrawn: 1" in withdraw(site, "hill.tsv").stdout
    assert ask(site, end="2025-01").by_month == {"2025-01": 3} and ask(site).error == 1010
    assert "JR1 ft_total 30 to 3. The old figures went to this machine" in str(status_lines(site, "restated"))
    assert import_sheet(site, "ours.tsv", sheet()).returncode == 0
    assert ask(site).by_month == COUNTS
    assert [(file["file"], file["notes"]) for file in listed(site, "imports")] == [
        ("ours.tsv", ""),
        ("hill.tsv", "withdrawn"),
    ]


def test_a_withdrawn_file_gives_way_to_the_one_before_and_can_be_imported_again(site):
    later = sheet(line(counts=(4, 6, 8)), Created="2025-05-21T10:00:00Z")
    import_sheet(site, "first.tsv", sheet()), import_sheet(site, "later.tsv", later)
    for _ in range(2):
        assert ask(site).by_metric == {"ft_total": 18}
        withdraw(site, "later.tsv")
        assert ask(site).by_month == COUNTS
        assert "Taken in place of other figures" in import_sheet(site, "later.tsv", later).stdout
    gone = listed(site, "imports")[-2]["id"]
    for unknown in (gone, "", "%"):
        done = site.run("archive", "withdraw", unknown, "--yes")
        assert done.returncode == 2 and "expected one file" in done.stderr
    assert listed(site, "imports", "--begin", "2025-04") == [] and len(listed(site, "imports", "--end", "2025-01")) == 4


def test_a_revert_holds_until_the_provider_sends_figures_that_it_has_not_sent(site, provider):
    assert february_after(site, provider, 5) == 5
    assert "has an earlier copy" in site.run(*REVERT, "--yes").stderr
    assert [february_after(site, provider, count) for count in (6, 900)] == [6, 900]
    done = site.run(*REVERT, input="yes\n")
    assert "JR1 ft_total 900 to 6" in done.stdout and "Months reverted: 1" in done.stdout
    assert "900 to 6. The old figures went to this machine" in str(status_lines(site, "restated"))
    assert [february_after(site, provider, count) for count in (900, 5, 6, 900)] == [6, 6, 6, 6]
    assert [february_after(site, provider, count) for count in (8, 900)] == [8, 900]


def test_a_revert_outlasts_damage_to_the_reverted_copy(site, provider):
    february_after(site, provider, 5), february_after(site, provider, 900)
    site.run(*REVERT, "--yes")
    reverted = select(tables.copies.c.delivery).filter_by(status="reverted")
    with open_store(site) as database, database.writing() as connection:
        connection.execute(update(tables.blocks).where(tables.blocks.c.delivery.in_(reverted)).values(data=b"x" * 40))
    assert site.run("archive", "verify").returncode == 1
    assert february_after(site, provider, 900) == 5


def test_revert_leaves_a_month_that_was_restated_again_before_the_answer(site, provider):
    february_after(site, provider, 5), february_after(site, provider, 6)
    done = run_with_late_yes(site, lambda: february_after(site, provider, 8), *REVERT)
    assert done.returncode == 1 and "Months reverted: 0" in done.stdout
    assert ask(site).by_month["2025-02"] == 8


def test_accept_leaves_a_copy_that_came_before_the_answer(site, provider):
    assert [february_after(site, provider, count) for count in (900, 300)] == [900, 900]
    assert "JR1 900 to 300" in status_lines(site, "held_back")[0]["detail"]
    done = run_with_late_yes(site, lambda: february_after(site, provider, 1), "archive", "accept")
    assert done.returncode == 1 and "Months accepted: 0" in done.stdout
    assert ask(site).by_month["2025-02"] == 900
    assert site.run("archive", "accept", "--yes").returncode == 0 and ask(site).by_month["2025-02"] == 1
    assert site.run(*REVERT, "--yes").returncode == 0 and ask(site).by_month["2025-02"] == 900


def test_delete_leaves_months_that_came_before_the_answer(site, provider):
    provider.reply(report51(item51()))
    ask(site, end="2025-01")
    done = run_with_late_yes(site, lambda: ask(site), "archive", "delete", *LIB)
    assert "Months deleted: 1" in done.stdout
    assert [entry["with_usage"] for entry in listed(site)] == ["2025-02 to 2025-03"]


def test_withdraw_leaves_a_file_that_came_before_the_answer(site):
    import_sheet(site, "first.tsv", sheet())
    (first,) = listed(site, "imports")
    later = sheet(line(counts=(4, 6, 8)))
    run_with_late_yes(site, lambda: import_sheet(site, "later.tsv", later), "archive", "withdraw", first["id"])
    assert [file["notes"] for file in listed(site, "imports")] == ["", "withdrawn"]
    assert ask(site).by_metric == {"ft_total": 18}


def test_verify_names_damage_that_no_request_has_met(site, provider):
    february_after(site, provider, 5)
    assert site.run("archive", "verify").stdout == "The archive is whole.\n"
    with open_store(site) as database, database.writing() as connection:
        connection.execute(update(tables.blocks).values(data=b"x" * 40))
    done = site.run("archive", "verify")
    assert done.returncode == 1 and "LIB at p: TR of 2025-01 to 2025-03" in done.stdout
    assert [item["months"] for item in status_lines(site, "damaged")] == ["2025-01 to 2025-03"]
    assert february_after(site, provider, 5) == 5
    assert site.run("archive", "verify").returncode == site.run("status").returncode == 0


def test_status_names_evicted_months_until_they_are_back_or_given_up(site, provider):
    provider.reply(report51(item51()))
    with erm_of(site) as ask_gateway:
        ask_gateway(customer="back"), ask_gateway(customer="given-up")
    with open_store(site) as database, database.writing() as connection:
        deliveries.Quota().make_room(connection, allowed=0, coming=0)
    assert [(item["account"], item["months"]) for item in status_lines(site, "evicted")] == [
        ("back", "2025-01 to 2025-03"),
        ("given-up", "2025-01 to 2025-03"),
    ]
    site.run("archive", "delete", "--provider", "p", "--account", "given-up", "--yes")
    assert [item["account"] for item in status_lines(site, "evicted")] == ["back"]
    # The entry's advice is to add an account and to fetch the months again.
    edit(site, ACCOUNT, f"{ACCOUNT}[providers.p.accounts.back]")
    assert ask(site, customer="back").by_month == COUNTS and status_lines(site, "evicted") == []


@pytest.mark.parametrize("cause", ["dropped", "old"])
def test_status_names_months_that_only_the_archive_has_until_a_backup(site, provider, cause):
    february_after(site, provider, 5)
    assert status_lines(site, "no_backup") == []
    site.advance(3 * DAY if cause == "dropped" else 3 * 365 * DAY)
    if cause == "dropped":
        provider.replace(report51(exceptions=[exception(3032)]))
        provider.replace(report_list("2025-04", "2025-05"), path="/r51/reports")
        assert ask(site).by_month == COUNTS
    (item,) = status_lines(site, "no_backup")
    assert "2025-01 to 2025-03" in item["detail"] and "There is no backup" in item["detail"]
    assert site.run("backup", "-o", site.folder / "backup").returncode == 0
    assert status_lines(site, "no_backup") == []


def test_a_file_that_twins_have_inherited_is_withdrawn_from_only_the_one_that_is_named(site, provider):
    edit(site, ACCOUNT, f'{ACCOUNT}[providers.p.accounts.LAW]\ncustomer_id = "C-1"\n# no key')
    import_sheet(site, "shared.tsv", sheet())
    edit(site, "# no key", 'api_key = "its-own"')
    (file,) = listed(site, "imports", *LIB)
    assert site.run("archive", "withdraw", file["id"], *LIB, "--yes").returncode == 0
    provider.reply(exception(2020))
    assert (ask(site).error, ask(site, customer="LAW").by_month) == (2020, COUNTS)
