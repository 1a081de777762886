"""`backup` and `restore`."""

import io
import random
import stat
import time
import tracemalloc
import uuid
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace
from sqlalchemy import MetaData, delete, insert, select, text
from test_upgrade import SETTINGS, check_it_is_whole, old_site, released  # noqa: F401

from replies import COUNTS, item51, report51
from stores import postgresql_database
from sushi_bridge.cli import main
from sushi_bridge.store import backups, console_logins, counters, harvests, heartbeats, migrations, tables, verification
from sushi_bridge.store.backup_format import BackupError, BackupHeader, BackupReader, RowBatch, write_backup
from sushi_bridge.store.database import Database
from sushi_bridge.store.keys import Keys

KEY = "the key of these tests, which is long enough"
KEYS = Keys(KEY)
LATEST = migrations.REVISIONS[-1]
RESET = ("heartbeats", "console_logins", "channels")  # A restore ends what was running in these tables.
VALUES = {
    str: ["", "Économie 漢字 \U0001f4da", 'it\'s \\ "quoted"\r\n', "007"],
    int: [0, -1, 2**31 - 1],
    float: [0.0, 1749988801.0234567, 1e-9],
    bool: [False, True],
    bytes: [b"", bytes(range(256)), bytes(20_000)],
}


class Store:
    """A configuration with its store, whose commands run in this process."""

    def __init__(self, folder, url, capsys):
        self.config, self.state, self.out = folder / "gateway.toml", folder / "state", folder / "backup"
        self.url, self.capsys = url, capsys
        folder.mkdir()
        server = f'[server]\ndatabase_url = "{url}"\n' if url else ""
        self.config.write_text(f'{server}[providers.p]\nurl = "https://p.example"\n')

    def give_key(self, key=KEY):
        self.state.mkdir(exist_ok=True)
        (self.state / "key").write_text(key)

    def run(self, *arguments):
        status = main([*map(str, arguments), "--config", str(self.config)])
        return status, "".join(self.capsys.readouterr())

    def backup(self):
        status, said = self.run("backup", "-o", self.out)
        assert status == 0, said
        return self.out

    def refusal(self, *arguments):
        status, said = self.run(*arguments)
        assert status == 2, said
        return said

    @contextmanager
    def connected(self):
        with closing(Database(self.state, self.url)) as database, database.replacing() as connection:
            yield connection

    def make(self, revision=LATEST, key=KEY):
        self.give_key(key)
        with self.connected() as connection:
            migrations.upgrade(connection, revision)
            connection.execute(insert(tables.keys).values(fingerprint=Keys(key).fingerprint))
        return self

    def fill(self, *names, seed=1, **fixed):
        """Puts odd values of each column's type into these tables, or into all."""
        chance = random.Random(seed)
        with self.connected() as connection:
            for table in reflected(connection):
                if table.name in names or (not names and table.name not in ("keys", "alembic_version")):
                    connection.execute(insert(table), [odd_row(table, n, chance) | fixed for n in range(6)])
        return self

    def rows(self, without=()):
        """But for the time of the last backup."""
        with self.connected() as connection:
            found = {table.name: connection.execute(select(table)).mappings().all() for table in reflected(connection)}
        if "counters" in found:
            found["counters"] = [row for row in found["counters"] if not row["id"].startswith("last backup/")]
        return {name: {frozenset(row.items()) for row in rows} for name, rows in found.items() if name not in without}

    def last_backup_at(self):
        with self.connected() as connection:
            return counters.last_backup_at(connection)


def reflected(connection):
    schema = MetaData()
    schema.reflect(connection)
    return schema.sorted_tables


def odd_row(table, number, chance):
    row = {column.name: chance.choice(VALUES[column.type.python_type]) for column in table.c}
    return row | {column.name: column.type.python_type(number) for column in table.primary_key}


@pytest.fixture
def new_store(tmp_path, request, capsys, monkeypatch):
    """Its odd values cannot be decrypted, so they are backed up unchecked. test_damage.py has real ones."""
    monkeypatch.delenv("SUSHI_BRIDGE_KEY", raising=False)
    monkeypatch.setattr(verification, "find_damage", lambda connection, keys: verification.Damage())
    with ExitStack() as stack:

        def new(kind="sqlite"):
            url = ""
            if kind == "postgresql":
                url = stack.enter_context(postgresql_database(request.getfixturevalue("administer")))
            return Store(tmp_path / uuid.uuid4().hex, url, capsys)

        yield new


@pytest.fixture(params=["sqlite", "postgresql"])
def kind(request):
    return request.param


@pytest.mark.parametrize("target_kind", ["sqlite", "postgresql"])
@pytest.mark.parametrize("revision", ["0001", "0002", LATEST])
def test_a_restored_store_is_the_same_as_the_upgraded_original(new_store, kind, target_kind, revision):
    source, target = new_store(kind).make(revision).fill(), new_store(target_kind)
    before = source.rows()
    file = source.backup()
    assert source.rows() == before and all(before.values())
    target.give_key()
    assert target.run("restore", file)[0] == 0
    with source.connected() as connection:
        migrations.upgrade(connection)
    assert target.rows(without=RESET) == source.rows(without=RESET)


@pytest.mark.parametrize("revision", ["0002", LATEST])
def test_the_store_and_its_restored_copy_know_the_time_of_the_backup(new_store, kind, revision):
    source, target = new_store(kind).make(revision), new_store()
    source.refusal("backup", "-o", source.out / "in no folder")
    assert source.last_backup_at() == 0
    source.backup()
    start = time.time()
    made_at = BackupReader(io.BytesIO(source.backup().read_bytes())).header.made_at
    target.give_key()
    assert target.run("restore", source.out)[0] == 0
    assert start <= made_at == source.last_backup_at() == target.last_backup_at()


@pytest.mark.parametrize(
    ("revision", "table", "key"),
    [(LATEST, "copies", KEY), (LATEST, "replies", KEY), ("0002", "replies", KEY), (LATEST, "copies", "n" * 32)],
)
def test_a_store_without_months_does_not_replace_a_backup_with_some(new_store, revision, table, key):
    full, empty = new_store().make(revision, key).fill(table), new_store().make().fill("exchanges")
    full.backup()
    content = full.backup().read_bytes()
    assert "the store holds no months" in empty.refusal("backup", "-o", full.out)
    assert (full.out.read_bytes(), empty.last_backup_at()) == (content, 0)
    empty.out.touch()
    assert empty.backup().read_bytes() != empty.backup().read_bytes()


def test_no_table_has_a_sequence_which_a_restore_would_leave_behind():
    assert [name for name, table in tables.metadata.tables.items() if table.autoincrement_column is not None] == []


def test_a_backup_of_format_0004_still_serves_its_months(local_site, provider):
    """`sushi-bridge backup` wrote that file after one harvest. It must never be made anew."""
    local_site.configure(provider.url, "[providers.p.accounts.LIB]")
    (local_site.folder / "state").mkdir()
    (local_site.folder / "state/key").write_text(KEY)
    assert local_site.run("restore", Path(__file__).with_name("format-0004.backup")).returncode == 0
    response = local_site.serve().ask(customer="LIB")
    assert (response.by_month, response.numbers, provider.seen) == (COUNTS, [], [])


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_store_that_version_0_2_0_wrote_moves_whole_to_sqlite(old_site, provider):  # noqa: F811
    file = old_site.folder / "backup"
    assert old_site.run("backup", "-o", file).returncode == 0
    assert b'"revision":"0002"' in file.read_bytes()
    old_site.database_url = ""
    old_site.configure(provider.url, SETTINGS)
    assert old_site.run("restore", file).returncode == 0
    assert "wait for their client's credentials: 3" in old_site.run("archive").stderr
    check_it_is_whole(old_site, provider)


def test_both_work_beside_a_running_gateway(site, provider, new_store, monkeypatch):
    monkeypatch.setenv("SUSHI_BRIDGE_KEY", KEY)
    provider.reply(report51(item51()))
    site.configure(provider.url, '[providers.p.accounts.LIB]\napi_key = "sesame-key"')
    gateway, file = site.serve(), site.folder / "backup"
    assert gateway.ask(customer="LIB").by_month == COUNTS
    done = site.run("backup", "-o", file)
    assert "Keep the key too" in done.stdout and "the environment variable SUSHI_BRIDGE_KEY" in done.stdout
    assert [secret for secret in (KEY, "sesame", "Acta") if secret.encode() in file.read_bytes()] == []
    with closing(Database(site.folder / "state", site.database_url)) as database, database.writing() as connection:
        for table in (tables.copies, tables.blocks, tables.deliveries):
            connection.execute(delete(table))
    provider.seen.clear()
    assert site.run("restore", file).returncode == 0
    assert (gateway.ask(customer="LIB").by_month, provider.seen) == (COUNTS, [])


def test_a_backup_is_of_one_moment_and_holds_up_no_write(new_store, kind):
    source, target = new_store(kind).make().fill(), new_store()
    before = source.rows(without=RESET)
    names = [name for name in before if name not in ("keys", "alembic_version")]
    with closing(Database(source.state, source.url)) as database, database.snapshot() as snapshot:
        chunks = backups.Snapshot(database, snapshot, KEYS, 0).dump()
        start = [next(chunks) for _ in range(6)]
        with source.connected() as connection:
            for name in names:
                connection.execute(delete(tables.metadata.tables[name]))
        source.out.write_bytes(b"".join([*start, *chunks]))
    target.give_key()
    assert target.run("restore", source.out)[0] == 0
    assert target.rows(without=RESET) == before


def test_large_rows_do_not_pile_up_in_memory(new_store, kind):
    source, target = new_store(kind).make(), new_store(kind)
    with source.connected() as connection:
        for number in range(60):
            connection.execute(insert(tables.bodies).values(id=str(number), data=random.randbytes(2**19)))
    target.give_key()
    source.backup()
    tracemalloc.start()
    try:
        assert target.run("restore", source.backup())[0] == 0
        assert tracemalloc.get_traced_memory()[1] < 24 * 2**20 < source.out.stat().st_size
    finally:
        tracemalloc.stop()


def test_another_programs_tables_are_left_alone(new_store, kind):
    source, target = new_store(kind).make("0003"), new_store(kind)
    for store, word in ((source, "old"), (target, "new")):
        with store.connected() as connection:
            connection.execute(text(f"CREATE TABLE loans AS SELECT '{word}' AS word"))
    target.give_key()
    assert target.run("restore", source.backup())[0] == 0
    assert target.rows()["loans"] == {frozenset([("word", "new")])}


def test_leases_heartbeats_and_logins_do_not_come_back(new_store):
    now, source, target = time.time(), new_store().make(), new_store()
    source.fill("harvests", state="running", lease="held", lease_until=now + 15, interruptions=0, credentials=b"c")
    with source.connected() as connection:
        heartbeats.beat(connection, "gateway", now)
        console_logins.start(connection, "login", now + 600)
    target.give_key()
    assert target.run("restore", source.backup())[0] == 0
    with target.connected() as connection:
        found = {(each.state, each.lease, each.interruptions, each.credentials) for each in harvests.find(connection)}
        assert found == {("waiting", "", 0, b"c")}
        assert not heartbeats.any_gateway_runs(connection, now)
        assert not console_logins.is_active(connection, "login")
        assert not console_logins.start(connection, "login", now + 600)


@pytest.mark.parametrize(
    ("revision", "table", "fixed"),
    [
        (LATEST, "copies", {}),
        (LATEST, "deliveries", {}),
        (LATEST, "replies", {"old_scope": "unclaimed"}),
        ("0003", "replies", {"scope": "unclaimed"}),
    ],
)
def test_a_store_that_holds_usage_is_not_overwritten(new_store, kind, revision, table, fixed):
    target = new_store(kind).make(revision).fill(table, **fixed)
    before = target.rows()
    assert "already holds usage" in target.refusal("restore", new_store().make().backup())
    assert target.rows() == before


def test_a_store_that_was_only_started_with_a_new_key_gives_way_once_its_gateway_has_stopped(new_store):
    source, target = new_store().make().fill("copies"), new_store().make(key="n" * 64).fill("exchanges")
    file = source.backup()
    with target.connected() as connection:
        heartbeats.beat(connection, "gateway", time.time())
    assert f"another key than the one in the file {target.state / 'key'}" in target.refusal("restore", file)
    target.give_key(f"\ufeff{KEY}\r\n")
    assert "a gateway with another key than the backup's is running" in target.refusal("restore", file)
    with target.connected() as connection:
        heartbeats.remove(connection, "gateway")
    assert target.run("restore", file)[0] == 0
    assert target.rows() == source.rows()


def test_unclaimed_replies_are_not_restored_under_a_running_gateway(new_store):
    source, target = new_store().make("0003").fill("replies", scope="unclaimed"), new_store().make()
    with target.connected() as connection:
        heartbeats.beat(connection, "gateway", time.time())
    before = target.rows()
    assert "replies of version 0.2.0" in target.refusal("restore", source.backup())
    assert target.rows() == before


def test_without_the_key_nothing_is_made(new_store, monkeypatch):
    file, target = new_store().make().backup(), new_store()
    assert f"there is no key in the file {target.state / 'key'}" in target.refusal("restore", file)
    assert "there is no key" in target.refusal("backup", "-o", target.out)
    for key, problem in (("x" * 32, "another key"), ("short", "at least 32")):
        monkeypatch.setenv("SUSHI_BRIDGE_KEY", key)
        assert problem in target.refusal("restore", file)
    assert list(target.config.parent.iterdir()) == [target.config]
    monkeypatch.setenv("SUSHI_BRIDGE_KEY", KEY)
    assert target.run("restore", file)[0] == 0
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (target.state, *target.state.iterdir())]
    assert modes == [0o700, 0o600, 0o600]


def test_a_bad_file_is_named_and_changes_nothing(new_store, monkeypatch):
    monkeypatch.setenv("SUSHI_BRIDGE_KEY", KEY)
    whole, target = new_store().make().fill().backup().read_bytes(), new_store()
    header = BackupHeader("id", 0, "9999", KEYS.fingerprint)
    for content, problem in [
        (b"", "cut short"),
        (whole[:-1], "cut short"),
        (whole[:-60] + bytes(60), "damaged"),
        (whole.replace(b"\n", b"\r\n"), "damaged"),
        (b"SQLite format 3\0" + bytes(99), "expected a file that `sushi-bridge backup` wrote"),
        (whole.replace(b"backup 1", b"backup 2"), "later version"),
        (b"".join(write_backup(header, [], KEYS)), "later version"),
    ]:
        target.out.write_bytes(content)
        assert problem in target.refusal("restore", target.out)
    assert "No such file" in target.refusal("restore", target.state)
    assert "not a folder" in target.refusal("restore", target.config.parent)
    assert not target.state.exists()


def test_every_cut_changed_byte_and_misplaced_frame_is_noticed():
    def read(content):
        reader = BackupReader(io.BytesIO(content))
        return list(reader.batches(reader.frames(), KEYS))

    header = BackupHeader("id", 0, LATEST, KEYS.fingerprint)
    batches = [RowBatch("bodies", ["id"], [[name]]) for name in "ab"]
    pieces = list(write_backup(header, batches, KEYS))
    other = list(write_backup(replace(header, id="other"), batches, KEYS))
    whole = b"".join(pieces)
    assert read(whole) == batches
    start, first, second, end = (b"".join(pieces[a:b]) for a, b in ((0, 5), (5, 9), (9, 13), (13, 17)))
    bad = [start + second + first + end, start + first + end, start + first + b"".join(other[9:]), whole + end]
    bad += [whole[:size] for size in range(len(whole))]
    bad += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for content in bad:
        with pytest.raises(BackupError):
            read(content)


def test_a_restore_that_fails_half_way_leaves_the_store_as_it_was(new_store, kind):
    target = new_store(kind).make().fill("exchanges")
    before = target.rows()
    twice = [RowBatch("bodies", ["id", "data"], [["same", b""]])] * 2
    target.out.write_bytes(b"".join(write_backup(BackupHeader("id", 0, "0003", KEYS.fingerprint), twice, KEYS)))
    assert "cannot use the store" in target.refusal("restore", target.out)
    assert target.rows() == before


def test_a_restore_that_is_killed_can_be_run_again(site, new_store, monkeypatch):
    monkeypatch.setenv("SUSHI_BRIDGE_KEY", KEY)
    file = new_store().make().fill().backup()
    site.configure("https://p.example")
    site.run_until_killed("INSERT INTO exchanges", 1, "restore", file)
    assert site.run("restore", file).returncode == 0


def test_the_file_is_private_and_replaced_only_by_a_whole_one(new_store, monkeypatch):
    source = new_store().make().fill()
    source.out.write_bytes(b"last night's")
    source.out.chmod(0o644)

    def failing(connection, table):
        yield RowBatch("bodies", ["id"], [["a"]])
        connection.execute(text("SELECT * FROM lost"))

    with monkeypatch.context() as patch:
        patch.setattr(backups, "_batches", failing)
        assert "cannot use the store" in source.refusal("backup", "-o", source.out)
    assert source.out.read_bytes() == b"last night's"
    link = source.out.with_name("link")
    link.symlink_to(source.out)
    assert f"It is in the file {source.state / 'key'}." in source.run("backup", "-o", link)[1]
    assert link.is_symlink() and stat.S_IMODE(source.out.stat().st_mode) == 0o600
    assert set(source.out.parent.iterdir()) == {source.config, source.state, source.out, link}


def test_a_backup_is_not_written_over_what_the_gateway_needs(new_store):
    source = new_store().make()
    folder = source.config.parent
    source.config.write_text(source.config.read_text() + 'api_key = { file = "secret" }')
    (folder / "secret").write_text("sesame")
    (folder / "link").symlink_to(source.state / "key")
    for name in (
        "state/key",
        "state/../state/store.sqlite3",
        "state/store.sqlite3-wal",
        "state/has-store",
        "link",
        "secret",
    ):
        assert "would replace" in source.refusal("backup", "-o", folder / name)
    assert "would replace" in source.refusal("backup", "-o", source.config)
    assert "not of a folder" in source.refusal("backup", "-o", folder)
    assert "No such file" in source.refusal("backup", "-o", folder / "absent/backup")


def test_no_backup_is_made_of_a_store_that_is_absent_or_cannot_be_read(new_store, kind):
    source = new_store(kind)
    source.give_key()
    assert "there is none in" in source.refusal("backup", "-o", source.out)
    assert list(source.state.iterdir()) == [source.state / "key"]
    source.make().give_key("x" * 32)
    assert "another key" in source.refusal("backup", "-o", source.out)
    with source.connected() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert "later version" in source.refusal("backup", "-o", source.out)
    assert not source.out.exists()
