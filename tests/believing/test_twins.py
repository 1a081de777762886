"""Accounts with one customer ID and different keys may be two institutions."""

import pytest
from library import each_month, usage


@pytest.fixture
def twins(library, provider):
    """Its provider is down except within `fetch`, so every other answer comes from the archive."""

    def configure(**keys):
        tables = [f'{name} = {{ customer_id = "C-1", api_key = "sesame-{key}" }}' for name, key in keys.items()]
        library.configure("\n".join(['release = "5.1"\n[providers.p.accounts]', *tables]))

    def fetch(name, uses):
        provider.replace(usage(uses))
        assert library.ask_later(customer=name).by_month == each_month(uses)
        provider.replace(b"", 404)

    library.keys, library.fetch = configure, fetch
    library.held = lambda *names: [library.ask(customer=name).by_month.get("2025-01") for name in names]
    return library


@pytest.fixture
def both(twins):
    twins.keys(A=1, B=2)
    twins.fetch("A", 10)
    assert twins.held("A", "B") == [10, None]
    twins.fetch("B", 70)
    return twins


def test_twins_neither_get_nor_delete_each_others_months(both):
    assert both.held("A", "B") == [10, 70]
    status, said = both.run("archive", "delete", "--provider", "p", "--account", "B", "--yes")
    assert status == 0, said
    assert both.held("A", "B") == [10, None]


def test_a_new_key_loses_no_month(both):
    both.keys(A=3, B=2)
    assert both.held("A", "B") == [10, 70]


def test_gaining_a_twin_loses_no_month_and_gives_it_none(twins):
    twins.keys(B=2)
    twins.fetch("B", 70)
    twins.keys(A=1, B=2)
    assert twins.held("A", "B") == [None, 70]


def test_losing_a_twin_loses_no_month_and_it_finds_its_own_on_return(both):
    both.keys(B=2)
    assert both.held("B") == [70]
    both.keys(A=1, B=2)
    assert both.held("A", "B") == [10, 70]


def test_twins_that_take_turns_keep_their_own_months(both):
    for keys, expected in [({"B": 2}, [70]), ({"A": 1}, [10]), ({"A": 1, "B": 2}, [10, 70])]:
        both.keys(**keys)
        assert both.held(*keys) == expected


def test_accounts_with_the_same_keys_share_also_while_they_change_them_one_by_one(twins):
    twins.keys(A=1, B=1)
    twins.fetch("A", 10)
    for keys in [{"A": 1, "B": 1}, {"A": 2, "B": 1}, {"A": 2, "B": 2}]:
        twins.keys(**keys)
        assert twins.held("A", "B") == [10, 10]
    twins.fetch("B", 11)
    assert twins.held("A", "B") == [11, 11]


def test_an_account_that_was_removed_finds_its_months_when_it_returns_with_a_twin(twins):
    twins.keys(B=2)
    twins.fetch("B", 70)
    twins.keys()
    assert twins.held("B") == [None]
    twins.keys(A=1, B=2)
    assert twins.held("A", "B") == [None, 70]


def test_an_account_that_is_renamed_keeps_its_months(twins):
    twins.keys(A=1)
    twins.fetch("A", 10)
    twins.keys(B=2)
    assert twins.held("B") == [10]
