"""Which stored reply serves which request, and how the store looks after itself."""

import os
import stat
from datetime import date

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select, text

from replies import COUNTS, exception, item51, report51, report_list, row
from support import eventually
from sushi_bridge.model.months import Month
from sushi_bridge.model.times import DAY
from sushi_bridge.store import tables
from sushi_bridge.store.database import Database, WrongStore

GOOD = report51(item51())
RESTATED = report51(item51(row(COUNTS | {"2025-01": 30})))


def count(gateway, table):
    with gateway.bridge.database.reading() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_a_reply_is_reused_for_a_day_also_for_a_range_inside_it(gateway, provider):
    provider.reply(GOOD)
    provider.reply(RESTATED)
    gateway.ask()
    gateway.bridge.clock.advance(DAY - 60)
    inside = gateway.ask(begin="2025-02", end="2025-02")
    assert (inside.by_month, inside.numbers) == ({"2025-02": 5}, [])
    assert inside.root.find("{*}Report/{*}Report").get("Created").startswith("2025-06-15T12:00")
    assert (gateway.ask(release="3").by_month, len(provider.seen)) == (COUNTS, 1)
    gateway.bridge.clock.advance(120)
    assert gateway.ask().by_month["2025-01"] == 30


def test_a_range_inside_gives_what_the_provider_gives_for_it(start_gateway, mock_url):
    stored, direct = start_gateway(mock_url), start_gateway(mock_url)
    months = st.integers(0, 11).map(Month(2024, 1).plus)
    for report in ("JR1", "JR5", "DB1", "CR1"):
        stored.ask(report, "2024-01", "2024-12")
    before = count(stored, tables.replies)

    @given(st.sampled_from(["JR1", "JR5", "DB1", "CR1"]), months, months)
    def check(report, one, other):
        first, last = map(str, sorted([one, other]))
        direct.bridge.clock.advance(DAY + 1)
        ours, theirs = stored.ask(report, first, last), direct.ask(report, first, last)
        assert (ours.cells, ours.numbers) == (theirs.cells, theirs.numbers)

    settings(max_examples=15)(check)()
    assert count(stored, tables.replies) == before


def test_only_the_ready_months_of_an_early_reply_serve_other_ranges(gateway, provider):
    provider.reply(report51(item51(row({"2025-01": 3, "2025-02": 5})), exceptions=[exception(3031)]))
    provider.reply(GOOD)
    assert gateway.ask().numbers == [3031]
    ready = gateway.ask(end="2025-02")
    assert (ready.numbers, ready.by_month, provider.paths.count("/r51/reports/tr")) == (
        [],
        {"2025-01": 3, "2025-02": 5},
        1,
    )
    assert gateway.ask(begin="2025-02").by_month == {"2025-02": 5, "2025-03": 7}


@pytest.mark.parametrize("code", [3031, 3032, 3040])
def test_a_reply_in_doubt_serves_only_its_own_range_and_never_stands_in(gateway, provider, code):
    provider.reply(report51(item51(), exceptions=[exception(code)]))
    provider.reply(exception(1010))
    assert gateway.ask().numbers == gateway.ask().numbers == [code]
    assert gateway.ask(end="2025-02").error == 1010
    gateway.bridge.clock.advance(DAY + 60)
    assert gateway.ask().error == 1010


def test_a_stored_reply_is_judged_as_on_the_day_that_it_came(start_gateway, provider):
    provider.reply(report51(item51(row({"2025-01": 3, "2025-02": 5}))))
    gateway = start_gateway(provider.url, today=date(2025, 4, 28))
    assert gateway.ask().numbers == [3031]
    gateway.bridge.clock.advance(DAY - 60)  # now past the 28 days, when an empty March would count as 0
    assert ("2025-03" not in gateway.ask().by_month, len(gateway.harvests())) == (True, 1)


def test_a_stored_reply_keeps_its_window(gateway, provider):
    provider.reply(report51(item51(row({"2025-01": 3, "2025-02": 5}))))
    provider.reply(report_list("2020-01", "2025-02"), path="/r51/reports")
    first = gateway.ask()
    gateway.bridge.clock.advance(DAY / 2)
    assert (gateway.ask().data, len(provider.seen)) == (first.data, 2) and "2020-01 to 2025-02" in first.data


@pytest.mark.parametrize(("days", "january"), [(44, 3), (46, 30)])
def test_a_reply_that_nobody_has_collected_is_kept_for_45_days(gateway, provider, days, january):
    for reply in (exception(1011), GOOD, RESTATED):
        provider.reply(reply)
    gateway.ask()
    gateway.next_attempt()
    gateway.bridge.clock.advance(days * DAY)
    response = gateway.ask()
    assert (response.by_month["2025-01"], response.numbers) == (january, [])
    gateway.bridge.clock.advance(DAY + 1)
    assert gateway.ask().by_month["2025-01"] == 30


def test_superseded_figures_do_not_come_back(gateway, provider):
    for reply in (
        exception(1011),
        GOOD,
        report51(item51(row(COUNTS | {"2025-01": 30, "2025-04": 1}))),
        exception(1010),
    ):
        provider.reply(reply)
    gateway.ask()
    gateway.next_attempt()
    gateway.ask(end="2025-04")
    gateway.bridge.clock.advance(2 * DAY)
    assert (gateway.ask().by_month["2025-01"], gateway.ask().numbers) == (30, [2])


def test_an_empty_reply_does_not_wait_to_be_collected(gateway, provider):
    for reply in (exception(1011), report51(), GOOD):
        provider.reply(reply)
    gateway.ask()
    gateway.next_attempt()
    gateway.bridge.clock.advance(DAY + 1)
    assert gateway.ask().by_month == COUNTS


@pytest.mark.parametrize(("body", "status"), [(b"", 500), (b"", 503), (exception(1011), 202), (b'{"Report_He', 200)])
def test_an_older_reply_stands_in_with_its_date(gateway, provider, body, status):
    provider.reply(GOOD)
    provider.reply(body, status)
    gateway.ask()
    gateway.bridge.clock.advance(10 * DAY)
    for response in (gateway.ask(), gateway.ask()):
        assert (response.by_month, response.exceptions[0]["Message"]) == (COUNTS, "Stored Report")
        assert "reply of 2025-06-15 12:00" in response.data and b"Report Queued" not in response.body
    assert gateway.ask(end="2025-04").error


def test_nothing_is_served_once_the_provider_refuses_the_credentials(gateway, provider):
    for reply in (GOOD, exception(2010), exception(1010)):
        provider.reply(reply)
    gateway.ask()
    for number in (2010, 1010):
        gateway.bridge.clock.advance(DAY + 1)
        assert gateway.ask().error == number


@pytest.mark.parametrize("other", [{"customer": "Demo"}, {"requestor": "req-2"}, {"requestor": ""}, {"report": "JR2"}])
def test_a_reply_is_only_for_the_credentials_and_query_that_fetched_it(gateway, provider, other):
    provider.reply(GOOD)
    provider.reply(exception(1010))
    assert gateway.ask().items
    assert gateway.ask(**other).error == 1010


def test_the_files_are_private_and_hold_no_secret_and_no_usage(start_gateway, provider):
    provider.reply(report51(item51(), exceptions=[exception(7, "sesame-key sesame-id")]))
    provider.reply(exception(1010, "sesame-key sesame-id"))
    gateway = start_gateway(provider.url, api_key="sesame-key")
    assert (
        gateway.ask(requestor="sesame-id").items
        and gateway.ask("JR2", "2025-01", "2025-03", "sesame-id", "sesame-id").error
    )
    folder = gateway.bridge.config().state_dir
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())} == {0o700, 0o600}
    stored = b"".join(path.read_bytes() for path in folder.iterdir())
    assert b"JR2" in stored and b"sesame" not in stored and b"Acta" not in stored
    assert gateway.next_attempt().attempts == 2 and provider.seen[-1].query["api_key"] == "sesame-key"


def noise(kibibytes):
    return report51(item51(Publisher_ID=os.urandom(kibibytes * 1024).hex()))


def test_the_size_limit_removes_collected_replies_first(start_gateway, provider):
    provider.reply(exception(1011))
    provider.reply(noise(200))
    gateway = start_gateway(provider.url, harvest={"max_store_mib": 1})
    gateway.ask(customer="uncollected")
    gateway.next_attempt()
    for number in range(12):
        assert gateway.ask(customer=f"c{number}").items
        with gateway.bridge.database.reading() as connection:
            assert connection.scalar(select(func.sum(func.length(tables.bodies.c.data)))) <= 2**20
    calls = len(provider.seen)
    assert (
        gateway.ask(customer="uncollected").items and gateway.ask(customer="c11").items and len(provider.seen) == calls
    )
    assert gateway.ask(customer="c0").items and len(provider.seen) == calls + 1


def test_a_reply_too_large_to_store_still_reaches_the_client_that_waits(start_gateway, provider):
    provider.reply(noise(1500))
    gateway = start_gateway(provider.url, harvest={"max_store_mib": 1})
    assert gateway.ask().by_month == COUNTS
    assert "max_store_mib" in gateway.harvests()[0].data


def test_old_replies_and_harvests_are_swept(gateway, provider):
    provider.reply(GOOD)
    provider.reply(exception(3020))
    gateway.ask(), gateway.ask("JR2")
    gateway.bridge.clock.advance(46 * DAY)
    eventually(lambda: count(gateway, tables.bodies) == count(gateway, tables.replies) == 0)
    assert [harvest.state for harvest in gateway.harvests()] == ["done"]
    gateway.bridge.clock.advance(400 * DAY)
    eventually(lambda: not gateway.harvests())


@pytest.fixture
def database(tmp_path, database_url):
    opened = Database(tmp_path, database_url)
    yield opened
    opened.close()


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_store_from_a_later_version_is_refused(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(WrongStore, match="later version"):
        database.open()


@pytest.mark.parametrize(("key", "problem"), [("x" * 32, "made with another key"), ("short", "at least 32")])
def test_a_wrong_key_is_refused(database, monkeypatch, key, problem):
    database.open()
    monkeypatch.setenv("SUSHI_BRIDGE_KEY", key)
    with pytest.raises(WrongStore, match=problem):
        database.open()
