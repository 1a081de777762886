"""A reply or a file counts only if it is this account's."""

import json

import pytest
from library import each_month, seen, usage

from replies import COUNTS, item5, report5, report51
from sheets import line, sheet
from watching import ACCOUNT

OURS = usage(10, "Lakeside College", ["demo", "org-1"])
RIVAL = usage(900, "Rival University", ["org-2"])
WORLD = usage(900, "The World", ["0000000000000000"])
MEMBERS = [{"Customer_ID": "m-1", "Institution_Name": "Abbey"}, {"Customer_ID": "m-2", "Institution_Name": "Brook"}]


def connect(library):
    return library.run("config", "check", "--connect")


def test_the_global_customer_is_refused_and_replaces_nothing(library, provider):
    provider.replace(WORLD)
    refused = library.ask()
    assert refused.error == 1000 and "The World" in refused.data
    status, said = connect(library)
    assert status == 1 and "The World" in said
    provider.replace(OURS)
    assert seen(library.ask_later()) == (each_month(10), [])
    provider.replace(WORLD)
    assert seen(library.ask_later()) == (each_month(10), [2])


def test_another_account_at_the_provider_fails_and_says_why(library, provider):
    library.configure(f'{ACCOUNT}[providers.p.accounts.LAW]\ncustomer_id = "C-2"')
    provider.reply(usage(10, "Law School", ["C-2"]))
    refused = library.ask()
    assert refused.error == 1000 and '"Law School"' in refused.data and "another account" in refused.data
    assert seen(library.ask(customer="LAW")) == (each_month(10), [])


@pytest.mark.parametrize(("name", "ids"), [("Abbey", ["m-1"]), ("Abbey", None), ("The Union", ["demo"])])
def test_a_member_with_the_report_of_a_fellow_or_of_the_consortium_fails(library, provider, name, ids):
    provider.reply(MEMBERS, path="/r51/members")
    provider.reply(usage(10, "Abbey", ["m-1"]), customer="m-1")
    provider.reply(usage(10, name, ids), customer="m-2")
    response = library.ask("CR1")
    assert seen(response) == (each_month(10), [3040])
    assert "m-2" in response.data and "another account or member" in response.data


@pytest.mark.parametrize(
    ("first", "second"), [(OURS, RIVAL), (usage(10, "Lakeside College"), usage(900, "Rival University"))]
)
def test_another_institution_is_held_back_until_accepted(library, provider, first, second):
    provider.replace(first)
    library.ask()
    provider.replace(second)
    assert library.ask_later().by_month == library.ask_later().by_month == each_month(10)
    status = library.status()
    assert list(status) == ["foreign"] and "Rival University" in status["foreign"]
    assert "not the institution of this account's reports" in connect(library)[1]
    library.accept()
    assert seen(library.ask()) == seen(library.ask_later()) == (each_month(900), [])
    assert list(library.status()) == ["restated"]


def test_another_institution_fills_no_month_that_the_archive_lacks(library, provider):
    provider.replace(OURS)
    library.ask(end="2025-02")
    provider.replace(RIVAL)
    response = library.ask()
    assert response.by_month == {"2025-01": 10, "2025-02": 10} and response.numbers
    assert "foreign" in library.status()


def test_another_institutions_empty_report_makes_no_zero(library, provider):
    provider.replace(OURS)
    library.ask(end="2025-02")
    provider.replace(RIVAL | {"Report_Items": []})
    assert library.ask(begin="2025-03").error not in (None, 3030)
    assert "foreign" in library.status()


def test_a_member_that_turns_into_another_institution_is_held_back(library, provider):
    provider.reply(MEMBERS[:1], path="/r51/members")
    provider.replace(usage(10, "Abbey", ["org-1"]))
    library.ask("CR1")
    provider.replace(RIVAL)
    assert library.ask_later("CR1").by_month == each_month(10)
    assert "member m-1" in library.status()["foreign"]
    library.accept()
    assert library.ask("CR1").by_month == each_month(900)


def test_another_institution_in_release_5_fills_no_earlier_months(library, provider):
    library.configure("[providers.p.accounts.demo]")
    provider.replace(OURS)
    library.ask()
    dates = {"Begin_Date": "2024-12-01", "End_Date": "2024-12-31"}
    provider.replace(report51(filters=dates))
    provider.reply(report5(item5({"2024-12": 900}), filters=dates, Institution_Name="Rival"), path="/reports/tr")
    response = library.ask(begin="2024-12")
    assert response.by_month == each_month(10) and response.numbers and "foreign" in library.status()


def test_an_institution_may_change_its_name_or_one_of_its_ids(library, provider):
    provider.replace(OURS)
    library.ask()
    provider.replace(usage(11, "Lakeside University", ["org-1", "org-9"]))
    assert seen(library.ask_later()) == (each_month(11), [])


def test_a_first_report_without_the_customer_id_is_served_and_named_once(library, provider):
    provider.replace(usage(10, "Lakeside College", ["org-1"]))
    status, said = connect(library)
    assert status == 0 and '"Lakeside College" (org-1)' in said
    assert seen(library.ask()) == (each_month(10), [])
    entry = library.status()["institution"]
    assert '"Lakeside College" (org-1)' in entry
    library.run("status", "--acknowledge", library.entries()[0].id)
    library.ask_later()
    assert library.status() == {} and "Lakeside" not in connect(library)[1]


def test_a_first_report_with_the_customer_id_needs_no_attention(library, provider):
    provider.replace(OURS)
    assert "Lakeside" not in connect(library)[1]
    assert seen(library.ask()) == (each_month(10), []) and library.status() == {}


@pytest.mark.parametrize("file", [RIVAL, usage(900, "Rival University"), WORLD], ids=["ID", "name", "global"])
def test_a_file_of_another_institution_is_refused_unless_told(library, provider, file):
    provider.replace(OURS)
    library.ask(end="2025-01")
    status, said = library.load(file)
    assert status == 2 and file["Report_Header"]["Institution_Name"] in said and "--any-customer" in said
    assert seen(library.ask()) == (each_month(10), [])
    assert library.load(file, "--any-customer", "--replace")[0] == 0
    assert library.ask().by_month == each_month(900)


def test_a_file_of_another_platform_is_refused_unless_told_also_for_other_months(library, provider):
    provider.replace(json.dumps(usage(10)).replace("2025-", "2024-").replace('"Site"', '"Marine"').encode())
    assert library.ask(begin="2024-01", end="2024-03").items
    status, said = library.load(sheet(line()))
    assert status == 2 and all(words in said for words in ('"Site"', '"Marine"', "--any-platform"))
    assert library.ask().items == []
    assert library.load(sheet(line()), "--any-platform")[0] == 0
    assert seen(library.ask()) == (COUNTS, [])
