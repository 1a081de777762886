"""How the store looks after itself."""

import stat

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from replies import exception, item51, report51
from support import eventually
from sushi_bridge.model.times import DAY
from sushi_bridge.store import WrongStore, tables
from sushi_bridge.store.database import Database

GOOD = report51(item51())


def test_the_files_are_private_and_hold_no_secret_and_no_usage(start_gateway, provider):
    provider.reply(report51(item51(), exceptions=[exception(7, "sesame-key sesame-id")]))
    provider.reply(exception(1010, "sesame-key sesame-id"))
    gateway = start_gateway(provider.url, api_key="sesame-key")
    assert gateway.ask(requestor="sesame-id").items
    assert gateway.ask("JR2", "2025-01", "2025-03", "sesame-id", "sesame-id").error
    folder = gateway.core.config().state_dir
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())} == {0o700, 0o600}
    stored = b"".join(path.read_bytes() for path in folder.iterdir())
    assert b"JR2" in stored and b"sesame" not in stored and b"Acta" not in stored
    assert gateway.next_attempt().attempts == 2 and provider.seen[-1].query["api_key"] == "sesame-key"


def test_old_replies_and_harvests_are_swept_and_their_months_stay(gateway, provider):
    provider.reply(GOOD)
    provider.reply(exception(1030))
    gateway.ask(), gateway.ask(customer="other")
    gateway.core.recorder.flush()
    gateway.core.clock.advance(46 * DAY)
    eventually(lambda: gateway.count(tables.bodies) == gateway.count(tables.replies) == 0)
    assert [harvest.state for harvest in gateway.harvests()] == ["done"]
    gateway.core.clock.advance(400 * DAY)
    eventually(lambda: not gateway.harvests())
    assert gateway.ask().items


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
