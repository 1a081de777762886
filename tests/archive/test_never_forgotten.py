"""The archive holds 300 uses, and the provider has lost them. This is what the ERM then gets."""

import io
from contextlib import closing
from dataclasses import replace

import pytest
from sqlalchemy import delete, select, update

from replies import exception, item51, report51, row
from sheets import line, separated, sheet, view
from support import Clock, Response, answer_of, soap
from sushi_bridge import config
from sushi_bridge.admin.imports import Hints, Importer
from sushi_bridge.admin.upkeep import Upkeep
from sushi_bridge.gateway import Gateway
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.times import DAY
from sushi_bridge.store import deliveries, files, tables
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.tables import blocks, copies

HELD = {"2025-01": 100, "2025-02": 100, "2025-03": 100}
RESTATED = {"2025-01": 110, "2025-02": 110, "2025-03": 110}
COLLAPSED = {"2025-01": 1, "2025-02": 1, "2025-03": 1}
ACCOUNT = config.Account("LIB", "r")
LEFT_OUT = 3040


class Library:
    def __init__(self, folder, provider):
        self.provider, self.clock = provider, Clock()
        self.settings = config.Config(
            {"p": config.Provider(provider.url, "5.1", min_interval_seconds=0)}, folder=folder
        )
        self.gateway = Gateway(lambda: self.settings, self.clock)

    def close(self):
        self.gateway.database.close()

    def configure(self, account):
        self.settings = replace(self.settings, accounts={"p": {"LIB": account}} if account else {})

    def ask(self, counts, requestor="first"):
        """While the provider sends these counts."""
        self.clock.advance(3 * DAY)
        self.provider.replace(report51(item51(row(counts))) if counts else report51(exceptions=[exception(3030)]))
        return Response(answer_of(self.gateway, soap(customer="LIB", requestor=requestor)))

    @property
    def upkeep(self):
        self.clock.advance(10)
        return Upkeep(self.gateway.archive, self.settings, Choice())

    def load(self, rows, *, replaces):
        importer = Importer(self.gateway.archive, self.settings, "p", "LIB", self.clock(), Hints("", ""))
        importer.run([("file", io.BytesIO(separated(rows)))], {}, replaces=replaces, any_customer=True)

    def withdraw(self):
        self.upkeep.withdraw(self.upkeep.imports(), self.clock())

    def accept(self):
        assert self.upkeep.accept(self.upkeep.contents(), self.clock()) == 3

    def revert(self):
        assert self.upkeep.revert(self.upkeep.reverts(self.clock()), self.clock()) == 3


@pytest.fixture
def library(tmp_path, provider):
    with closing(Library(tmp_path, provider)) as library:
        yield library


def check_it_is_no_zero(response):
    assert response.error == LEFT_OUT and "empty now" in response.data, response.exceptions


def test_an_intact_archive_serves_them_and_without_one_they_are_zero(library):
    assert library.ask({}).error == 3030
    assert library.ask(HELD).by_month == library.ask({}).by_month == HELD


def test_while_the_store_is_away_no_month_is_zero_and_usage_is_served(library, tmp_path):
    library.ask(HELD)
    files.sqlite_file(library.settings.state_dir).rename(tmp_path / "away")
    response = library.ask({})
    assert response.error == 3031 and "cannot be read just now" in response.data
    response = library.ask({"2025-02": 100})
    assert (response.by_month, response.numbers) == ({"2025-02": 100}, [3031])


def test_a_month_with_a_flipped_bit_is_left_out_until_it_is_back(library):
    library.ask(HELD)
    with library.gateway.database.writing() as connection:
        data = connection.scalar(select(blocks.c.data))
        connection.execute(update(blocks).values(data=data[:-1] + bytes([data[-1] ^ 1])))
    for _ in range(2):
        check_it_is_no_zero(library.ask({}))
    assert library.ask({"2025-02": 100}).by_month == {"2025-02": 100}
    assert library.ask(HELD).by_month == HELD


@pytest.mark.parametrize(
    ("before", "after", "requestor"),
    [
        (None, ACCOUNT, "first"),
        (ACCOUNT, None, "first"),
        (ACCOUNT, config.Account("LIB", "r", platform="Site"), "first"),
        (None, None, "renewed"),
    ],
)
def test_usage_under_the_same_id_forbids_a_zero_whoever_owns_it(library, before, after, requestor):
    library.configure(before)
    library.ask(HELD)
    library.configure(after)
    check_it_is_no_zero(library.ask({}, requestor))
    library.configure(before)
    assert library.ask({}).by_month == HELD


def test_an_evicted_month_is_no_zero(library):
    library.ask(HELD)
    with library.gateway.database.writing() as connection:
        deliveries.Quota().make_room(connection, 0, 1)
    check_it_is_no_zero(library.ask({}))
    assert library.ask(HELD).by_month == HELD


def test_a_revert_outlasts_damage_to_the_reverted_copy(library):
    library.ask(HELD)
    library.ask(RESTATED)
    library.revert()
    with library.gateway.database.writing() as connection:
        reverted = select(copies.c.delivery).filter_by(status="reverted")
        connection.execute(delete(blocks).where(blocks.c.delivery.in_(reverted)))
    assert library.upkeep.verify() == []
    assert library.ask(RESTATED).by_month == HELD


def test_a_revert_undoes_an_accept_that_took_a_collapse_and_a_zero_at_once(library):
    assert library.ask(HELD).by_month == library.ask(COLLAPSED).by_month == library.ask({}).by_month == HELD
    library.accept()
    assert library.ask({}).error == 3030
    library.revert()
    assert library.ask({}).by_month == library.ask(COLLAPSED).by_month == HELD
    with library.gateway.database.reading() as connection:
        assert connection.scalars(select(copies.c.state).filter_by(status="current")).all() == ["U"] * 3


def test_a_collapse_that_came_behind_a_file_does_not_count_once_that_is_withdrawn(library):
    library.configure(ACCOUNT)
    library.ask(HELD)
    library.load(sheet(line(counts=list(RESTATED.values()))), replaces=True)
    around = {"Begin_Date": "2024-12-01", "End_Date": "2025-04-30"}  # The API is not asked for a file's months alone.
    library.provider.replace(report51(item51(row(COLLAPSED)), filters=around))
    library.clock.advance(3 * DAY)
    answer_of(library.gateway, soap("JR1", *around.values(), customer="LIB"))
    library.withdraw()
    assert library.ask({}).by_month == HELD


def test_withdrawing_a_file_does_not_accept_a_collapse_that_gives_one_of_its_other_reports(library):
    library.configure(ACCOUNT)
    library.ask(HELD)
    library.clock.advance(3 * DAY)
    library.provider.replace(report51(item51(row(COLLAPSED, Access_Type="Open"))))
    assert Response(answer_of(library.gateway, soap(customer="LIB"))).by_month == HELD
    shown = ["Data_Type", "Access_Type", "Access_Method"]
    library.load(view("TR_J3", line(kind=["Journal", "Open", "Regular"]), shown=shown), replaces=False)
    library.withdraw()
    assert library.ask({}).by_month == HELD


def test_after_damage_a_collapse_is_served_as_partial_before_a_file_and_after_its_withdrawal(library):
    library.configure(ACCOUNT)
    library.ask(HELD)
    with library.gateway.database.writing() as connection:
        connection.execute(delete(blocks))
    library.upkeep.verify()
    check_it_is_no_zero(library.ask({}))
    before = library.ask(COLLAPSED)
    library.load(sheet(), replaces=True)
    library.withdraw()
    after = library.ask(COLLAPSED)
    assert (before.by_month, before.numbers) == (after.by_month, after.numbers) == (COLLAPSED, [LEFT_OUT])


def test_a_revert_goes_back_to_the_copy_that_had_made_up_for_a_damaged_one(library):
    library.ask(HELD)
    with library.gateway.database.writing() as connection:
        connection.execute(delete(blocks))
    library.upkeep.verify()
    assert library.ask(RESTATED).by_month == library.ask(COLLAPSED).by_month == RESTATED
    library.accept()
    library.revert()
    assert library.ask(COLLAPSED).by_month == RESTATED


def test_withdrawing_a_file_does_not_accept_a_collapse_beside_a_copy_that_cannot_be_read(library):
    library.configure(ACCOUNT)
    assert library.ask(HELD).by_month == library.ask(COLLAPSED).by_month
    with library.gateway.database.writing() as connection:
        current = select(copies.c.delivery).filter_by(status="current")
        connection.execute(update(tables.deliveries).where(tables.deliveries.c.id.in_(current)).values(facts=b""))
    library.load(sheet(), replaces=True)
    library.withdraw()
    assert library.upkeep.contents()[0].months["held back"] == set(MonthRange.read("2025-01", "2025-03"))
