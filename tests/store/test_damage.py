"""Finding damage, and what `backup` does about it."""

import json
from contextlib import closing

import pytest
from isal import isal_zlib
from sqlalchemy import MetaData, delete, insert, select, update

from replies import COUNTS, item51, report51, row
from sushi_bridge.model.times import DAY
from sushi_bridge.store import copies as stored_copies
from sushi_bridge.store import counters, migrations
from sushi_bridge.store.database import Database
from sushi_bridge.store.tables import accounts, blocks, copies, deliveries, members
from sushi_bridge.store.verification import Damage, find_damage

QUARTER = ["--begin", "2025-01", "--end", "2025-03"]
SETTINGS = 'reports = ["JR1"]\n[providers.p.accounts]\nLIB = {}\nsesame = { requestor_id = "sesame" }'


@pytest.fixture
def copies_stores():
    return True


@pytest.fixture
def database(site, provider):
    """Two accounts have three months each, and there is a good backup."""
    provider.reply(report51(item51()))
    site.configure(provider.url, SETTINGS)
    site.out = site.folder / "backup"
    assert site.run("harvest", *QUARTER).returncode == back_up(site).returncode == 0
    with closing(Database(site.folder / "state", site.database_url)) as opened:
        yield opened


def back_up(site):
    return site.run("backup", "-o", site.out)


def delivery_of(connection, label="LIB"):
    owned = select(copies.c.delivery).join(accounts, accounts.c.id == copies.c.account)
    return connection.scalar(owned.where(accounts.c.label.startswith(label)))


def flip_a_bit(connection, column, *which):
    data = connection.scalar(select(column).where(*which))
    connection.execute(update(column.table).where(*which).values({column: data[:-1] + bytes([data[-1] ^ 1])}))


def damage_months(database, label="LIB"):
    with database.writing() as connection:
        key = delivery_of(connection, label)
        flip_a_bit(connection, blocks.c.data, blocks.c.delivery == key)
    return key


def test_every_kind_of_damage_is_found_in_its_delivery_alone(database):
    keys = database.keys
    with database.writing() as connection:
        assert find_damage(connection, keys) == Damage([], [])
        key = delivery_of(connection)
        block, facts = blocks.c.delivery == key, deliveries.c.id == key
        for statement in [
            delete(blocks).where(block),
            update(blocks).where(block).values(place=1),
            update(blocks).where(block).values(data=b"cut"),
            update(blocks).where(block).values(data=keys.seal(b"not compressed", f"{key}/0")),
            update(blocks).where(block).values(data=keys.seal(isal_zlib.compress(b"no block"), f"{key}/0")),
            delete(deliveries).where(facts),
            update(deliveries).where(facts).values(facts=bytes(99)),
            update(deliveries).where(facts).values(facts=keys.seal(isal_zlib.compress(b"no facts"), key)),
        ]:
            with connection.begin_nested() as trial:
                connection.execute(statement)
                assert find_damage(connection, keys) == Damage([key], []), statement
                trial.rollback()
        connection.execute(delete(blocks).where(block))
        # The delivery is now like one that is still being written, and its copies refer to none.
        connection.execute(update(copies).filter_by(delivery=key).values(delivery=""))
        assert find_damage(connection, keys) == Damage([], [])


def test_damage_is_named_and_leaves_the_good_backup_and_the_rest_is_saved_beside_it(site, database):
    good = site.out.read_bytes()
    with database.reading() as connection:
        noted = counters.last_backup_at(connection)
    damage_months(database, "***")
    done = back_up(site)
    assert (done.returncode, done.stdout, site.out.read_bytes()) == (2, "", good)
    assert "at p: TR of 2025-01 to 2025-03" in done.stderr and "  *** " in done.stderr
    assert [words for words in ("sesame", "LIB") if words in done.stderr] == []
    assert all(words in done.stderr for words in ("restore --merge", "harvest or import", "archive delete"))
    with database.writing() as connection:
        assert counters.last_backup_at(connection) == noted
        for table in (copies, blocks, deliveries):
            connection.execute(delete(table))
    assert site.run("restore", site.folder / "backup.damaged").returncode == 0
    assert site.serve().ask(customer="LIB").by_month == COUNTS


def test_damage_stands_in_the_way_only_until_its_months_are_back_or_deleted(site, database, provider):
    key = damage_months(database)
    with database.writing() as connection:
        stored_copies.set_aside(connection, key)
    site.advance(2 * DAY)
    provider.replace(report51(item51(row({"2025-01": 3, "2025-03": 7}))))
    site.run("harvest", "--account", "LIB", *QUARTER)
    assert "  LIB at p: TR of 2025-02\n" in back_up(site).stderr  # An empty month does not make up for usage.
    site.run(
        "archive", "delete", "--provider", "p", "--account", "LIB", "--begin", "2025-02", "--end", "2025-02", "--yes"
    )
    assert back_up(site).returncode == 0


def test_a_damaged_copy_that_was_restated_is_told_and_does_not_stand_in_the_way(site, database, provider):
    damage_months(database)
    site.advance(2 * DAY)
    provider.replace(report51(item51(row({"2025-01": 4, "2025-02": 6, "2025-03": 8}))))
    site.run("harvest", "--account", "LIB", *QUARTER)
    assert len(json.loads(site.run("archive", "restatements", "--format", "json").stdout)) == 3
    done = back_up(site)
    assert (done.returncode, done.stderr) == (0, "Damaged copies whose months have a newer copy: 3.\n")


def test_a_consortiums_list_and_members_are_named(site, database, provider):
    provider.reply([{"Customer_ID": "m-1"}], path="/r51/members")
    harvest = ["harvest", "--account", "LIB", "--report", "CR1", *QUARTER]
    assert site.run(*harvest).returncode == 0
    with database.writing() as connection:
        flip_a_bit(connection, members.c.data)
    assert "  LIB at p: the list of members\n" in back_up(site).stderr
    assert site.run(*harvest).returncode == back_up(site).returncode == 0
    damage_months(database, "m-1")
    assert "  LIB, member m-1 at p: TR of 2025-01 to 2025-03\n" in back_up(site).stderr


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("revision", ["0004", "0007"])
def test_a_store_of_an_earlier_revision_is_checked_too(site, database, revision):
    damage_months(database)
    with closing(Database(site.folder / "old")) as old, old.replacing() as target, database.reading() as source:
        migrations.upgrade(target, revision)
        schema = MetaData()
        schema.reflect(target, only=["keys", "accounts", "deliveries", "blocks", "copies"])
        for table in schema.sorted_tables:
            target.execute(insert(table), source.execute(select(table)).mappings().all())
    (site.folder / "old/key").write_bytes((site.folder / "state/key").read_bytes())
    site.configure("https://p.example", SETTINGS, server='state_dir = "old"')
    assert "damaged:\n  LIB at p: TR of 2025-01 to 2025-03\n/" in back_up(site).stderr
