"""The gateway in front of each of the mock's replies that is not to be believed as it stands."""

import pytest
from library import Library

from support import TODAY
from sushi_bridge.testing import mock_server

SPRING = {"begin": "2025-03", "end": "2025-05"}


@pytest.fixture(scope="module")
def mock():
    with mock_server(today=TODAY, titles=10) as running:
        yield running


@pytest.fixture
def library(tmp_path, mock):
    mock.reset()
    with Library(tmp_path, mock.counter_url).running() as running:
        running.configure("")
        yield running


def counts(response):
    return {cell: count for cell, count in response.cells.items() if count}


def truth(mock, customer="demo", end="2025-05", report="JR1"):
    true = mock.counts(customer, report, "2025-03", end)
    return {cell: count for cell, count in true.items() if cell[2] == "ft_total"}


@pytest.mark.parametrize(
    ("customer", "error", "words"),
    [
        ("error-item", 3040, "read"),
        ("names-and-uses", 3040, "read"),
        ("flat-rows", 3040, "read"),
        ("error-beside-header", 1000, '"error"'),
        ("report-url", 1000, '"Report_URL"'),
        ("empty-3070", 1030, "platform"),
        ("the-world", 1000, "The World"),
        ("other-customer", 1000, "Member College 1"),
    ],
)
def test_there_is_no_report(library, customer, error, words):
    library.configure("[providers.p.accounts.member-1]")
    response = library.ask(customer=customer, **SPRING)
    assert response.error == error and words in response.data


@pytest.mark.parametrize("customer", ["error-after-items", "first-page"])
def test_half_of_the_items_come_with_a_warning(library, mock, customer):
    response = library.ask(customer=customer, **SPRING)
    assert response.numbers == [3040] and response.items and counts(response).items() <= truth(mock).items()


@pytest.mark.parametrize(
    "customer", ["code-after-word", "unreadable-exception", "ten-days", "ten-day-period", "still-loading"]
)
def test_last_month_is_left_out(library, mock, customer):
    response = library.ask(customer=customer, **SPRING)
    assert counts(response) == truth(mock, end="2025-04") and "2025-05" not in response.by_month
    assert sorted(response.numbers) == ([1, 3040] if customer == "unreadable-exception" else [3031])


@pytest.mark.parametrize(
    ("customer", "numbers"),
    [("outside-window-empty", [3031]), ("outside-window-3020", [3031]), ("pipes-1030", []), ("pipes-3062", [])],
)
def test_asking_another_way_brings_the_usage(library, mock, customer, numbers):
    response = library.ask(customer=customer, **SPRING)
    assert (counts(response), response.numbers) == (truth(mock, end="2025-04" if numbers else "2025-05"), numbers)


@pytest.mark.parametrize(
    ("customer", "name"), [("internal-id", "Demo University"), ("other-customer", "Member College")]
)
def test_a_first_report_under_another_id_is_served_and_named(library, mock, customer, name):
    library.configure(f"[providers.p.accounts.{customer}]")
    response = library.ask(customer=customer, **SPRING)
    owner = "demo" if customer == "internal-id" else "member-1"
    assert (counts(response), response.numbers) == (truth(mock, owner), [])
    assert name in library.status()["institution"]


def test_the_consortiums_usage_is_not_counted_for_each_member(library):
    response = library.ask("CR1", customer="pooled-consortium", **SPRING)
    assert response.items == [] and "Demo Consortium" in response.data


@pytest.mark.parametrize(
    ("customer", "causes"),
    [
        ("turns-into-other", ["foreign"]),
        ("shrinks-to-title", ["held_back"]),
        ("shrinks-to-book", ["held_back"]),
        ("loses-identifiers", []),
    ],
)
def test_the_first_report_stays(library, mock, customer, causes):
    first = library.ask(customer=customer, **SPRING)
    calls = len(mock.journal())
    second = library.ask_later(customer=customer, **SPRING)
    assert len(mock.journal()) > calls and counts(second) == counts(first) == truth(mock)
    assert second.identifiers() == first.identifiers() != []
    assert [cause for cause in library.causes() if cause != "institution"] == causes


def test_with_nothing_to_hold_it_against_a_small_or_bare_report_is_served(library, mock):
    assert library.ask(customer="one-book", **SPRING).error == 3030
    bare = library.ask(customer="no-identifiers", **SPRING)
    assert (counts(bare), bare.identifiers(), bare.numbers) == (truth(mock), [], [])


def test_a_consortium_keeps_its_total_when_a_member_leaves(library, mock):
    first = library.ask("CR1", customer="shrinking-consortium", **SPRING)
    second = library.ask_later("CR1", customer="shrinking-consortium", **SPRING)
    assert sum(entry["path"].endswith("/members") for entry in mock.journal()) == 2
    assert (second.cells, second.numbers) == (first.cells, []) and len(second.root.findall(".//{*}Customer")) == 3
