"""A copy that has lost most of a report's usage waits for the librarian."""

import pytest
from library import each_month, seen, usage

from replies import item5, item51, report5, report51, row
from sheets import line, sheet

TITLES = [item51(row(each_month(20)), Title=f"Journal {number}", Item_ID={}) for number in range(200)]
BOOK = item51(row(each_month(5000), Data_Type="Book"), Title="Tome", Item_ID={})


def check_it_waits(library, old, new):
    assert library.ask().by_month == library.ask_later().by_month == each_month(old)
    assert f"JR1 {old:,} to {new:,}" in library.status()["held_back"]
    library.accept()
    expected = (each_month(new), []) if new else ({}, [3030])
    assert seen(library.ask()) == seen(library.ask_later()) == expected
    assert "held_back" not in library.status()


@pytest.mark.parametrize(("left", "total"), [(TITLES[0], 20), (BOOK, 0)], ids=["one journal", "one book"])
def test_within_a_release(library, provider, left, total):
    provider.replace(report51(*TITLES))
    library.ask()
    provider.replace(report51(left))
    library.ask_later()
    check_it_waits(library, 4000, total)


def test_between_releases(library, provider):
    library.configure("[providers.p.accounts.demo]")
    provider.reply(report5(item5(each_month(5000))), path="/reports/tr")
    library.ask()
    provider.replace(usage(1))
    library.ask_later()
    check_it_waits(library, 5000, 1)


def test_a_stray_count_of_the_api_does_not_displace_a_file(library, provider):
    library.load(sheet(line(counts=(5000, 5000, 5000))))
    provider.replace(report51(item51(row(each_month(1), YOP="2020"))))
    assert library.ask("JR5").items
    check_it_waits(library, 5000, 1)


def test_a_small_file_does_not_displace_a_large_one(library):
    library.configure_without_api()
    library.load(sheet(line(counts=(5000, 5000, 5000))))
    status, said = library.load(sheet(line(counts=(1, 1, 1)), Created="2025-06-01"))
    assert status == 0 and "held back" in said.lower()
    check_it_waits(library, 5000, 1)


def test_a_small_file_displaces_the_api_only_when_told(library, provider):
    small = sheet(line(counts=(1, 1, 1)), Created="2025-06-15")
    provider.replace(usage(5000))
    library.ask()
    library.load(small)
    assert seen(library.ask()) == (each_month(5000), [])
    library.load(small, "--replace")
    assert seen(library.ask()) == (each_month(1), [])


def test_a_small_file_does_not_displace_a_partial_reply(library, provider):
    provider.replace(usage(5000) | {"Next": 2})
    library.ask()
    library.load(sheet(line(counts=(1, 1, 1))))
    check_it_waits(library, 5000, 1)


@pytest.mark.parametrize(("old", "new"), [(1000, 500), (99, 1), (10, 9000)])
def test_an_ordinary_restatement_needs_no_help(library, provider, old, new):
    provider.replace(usage(old))
    library.ask()
    provider.replace(usage(new))
    assert seen(library.ask_later()) == (each_month(new), []) and list(library.status()) == ["restated"]


def test_a_provider_that_recovers_ends_the_wait(library, provider):
    for uses, served in [(5000, 5000), (1, 5000), (5001, 5001)]:
        provider.replace(usage(uses))
        assert library.ask_later().by_month == each_month(served)
    assert list(library.status()) == ["restated"]


def test_the_same_counts_never_take_identifiers_away(library, provider):
    issn = [("Print_ISSN", "1234-567X")]
    for uses, ids, expected in [(10, {}, []), (10, dict(issn), issn), (10, {}, issn), (10, {}, issn), (11, {}, [])]:
        provider.replace(report51(item51(row(each_month(uses)), Item_ID=ids)))
        response = library.ask_later()
        assert (response.identifiers(), *seen(response)) == (expected, each_month(uses), [])
        assert "held_back" not in library.causes()


def test_the_api_does_not_take_a_files_identifiers_away(library, provider):
    library.load(sheet(line(counts=(10, 10, 10))))
    provider.replace(report51(item51(row(each_month(10), YOP="2020"), Item_ID={})))
    assert library.ask("JR5").items
    assert library.ask().identifiers() == [("Print_ISSN", "0234-567X")]
