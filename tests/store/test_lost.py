"""A store that is gone is not replaced in silence, and what a command has stored is on the disk."""

import json
import os
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from replies import COUNTS, item51, report51
from sheets import separated, sheet
from support import eventually, http
from sushi_bridge.store import LostStore
from sushi_bridge.store.database import Database

ACCOUNT = "[providers.p.accounts.LIB]"
GOOD = report51(item51())


def lose(site, *, keeps_empty_file=False):
    if site.database_url:
        with psycopg.connect(site.database_url, autocommit=True) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    elif keeps_empty_file:
        (site.folder / "state/store.sqlite3").write_bytes(b"")
    else:
        (site.folder / "state/store.sqlite3").unlink()


def import_file(site):
    (site.folder / "tr.tsv").write_bytes(separated(sheet()))
    return site.run("import", site.folder / "tr.tsv", "--provider", "p", "--account", "LIB")


def open_once(state, url=""):
    with closing(Database(state, url)) as database:
        return database.open().fingerprint


@pytest.mark.parametrize("keeps_empty_file", [False, True])
def test_every_command_refuses_until_the_backup_is_restored(site, keeps_empty_file):
    site.configure("https://p.example", ACCOUNT)
    file = site.folder / "backup"
    assert import_file(site).returncode == site.run("backup", "-o", file).returncode == 0
    listed, content = site.run("archive").stdout, file.read_bytes()
    lose(site, keeps_empty_file=keeps_empty_file)
    left = set((site.folder / "state").iterdir())
    commands = [
        ["serve", "--port", 0],
        ["harvest"],
        ["harvests"],
        ["archive"],
        ["console-link"],
        ["backup", "-o", file],
    ]
    for done in [*(site.run(*command) for command in commands), import_file(site)]:
        assert done.returncode == 2, done
        assert "it is lost" in done.stderr and "sushi-bridge restore" in done.stderr and "--new-store" in done.stderr
    status = site.run("status", "--format", "json")
    (entry,) = json.loads(status.stdout)["entries"]
    assert (status.returncode, entry["next_step"]) == (1, LostStore.ADVICE)
    assert (file.read_bytes(), set((site.folder / "state").iterdir())) == (content, left)
    assert site.run("restore", file).returncode == 0
    assert site.run("archive").stdout == listed and "2025-01 to 2025-03" in listed


def test_a_new_store_is_started_on_purpose_and_never_over_one_that_is_there(site):
    site.configure("https://p.example", ACCOUNT)
    import_file(site)
    refused = site.run("init", "--new-store")
    assert refused.returncode == 2 and "holds a store already" in refused.stderr and "LIB" in site.run("archive").stdout
    lose(site)
    assert site.run("init", "--new-store").returncode == 0
    assert "holds no such months" in site.run("archive").stderr
    lose(site)
    assert site.run("archive").returncode == 2


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_change_to_an_empty_database_is_refused_until_it_is_confirmed(local_site, database_url):
    local_site.configure("https://p.example")
    assert local_site.run("archive").returncode == 0
    local_site.database_url = database_url
    local_site.configure("https://p.example")
    assert "changed `database_url`" in local_site.run("archive").stderr
    assert local_site.run("init", "--new-store").returncode == local_site.run("archive").returncode == 0


def test_a_running_gateway_says_so_makes_no_store_and_takes_up_the_restored_one(site, provider):
    provider.reply(GOOD)
    site.configure(provider.url, ACCOUNT)
    gateway, file = site.serve(), site.folder / "backup"
    assert gateway.ask(customer="LIB").by_month == COUNTS and site.run("backup", "-o", file).returncode == 0
    lose(site)
    eventually(lambda: "it is lost" in site.log)
    assert gateway.ask(customer="LIB").by_month == COUNTS and len(provider.asked) == 2
    assert "sushi_bridge_store_up 0.0" in http.get(f"{gateway.root}/metrics").text
    assert not (site.folder / "state/store.sqlite3").exists() and site.run("archive").returncode == 2
    assert site.run("restore", file).returncode == 0
    provider.replace(b"", 500)
    eventually(lambda: gateway.ask(customer="LIB").by_month == COUNTS, pause=0.3)


def test_a_store_that_has_been_open_is_not_made_again_even_without_its_folder(tmp_path):
    with closing(Database(tmp_path / "state")) as database:
        database.open()
        shutil.rmtree(tmp_path / "state")
        with pytest.raises(LostStore):
            database.open()
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("key", ["made", "in the environment", "by hand"])
def test_several_first_starts_at_once_share_one_store(tmp_path, database_url, monkeypatch, caplog, key):
    if key == "in the environment":
        monkeypatch.setenv("SUSHI_BRIDGE_KEY", secrets.token_hex(32))
    if key == "by hand":
        (tmp_path / "key").write_text(f"{secrets.token_hex(32)}\n")
        (tmp_path / "key").chmod(0o640)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(open_once, [tmp_path] * 4, [database_url] * 4))) == 1
    assert key == "made" or caplog.text.count("A new, empty store was made") == 1


def test_a_first_start_that_was_killed_after_making_its_key_is_no_loss(site, monkeypatch):
    monkeypatch.delenv("SUSHI_BRIDGE_KEY", raising=False)
    site.configure("https://p.example")
    site.run_until_killed("INSERT INTO keys", 1, "archive")
    assert (site.folder / "state/key").exists() and site.run("archive").returncode == 0


@pytest.mark.parametrize("trace", ["key", "store.sqlite3"])
def test_without_a_marker_the_files_of_an_earlier_version_show_the_loss(tmp_path, trace):
    open_once(tmp_path)
    (tmp_path / "store.sqlite3").write_bytes(b"")
    for path in set(tmp_path.iterdir()) - {tmp_path / trace}:
        path.unlink()
    with pytest.raises(LostStore):
        open_once(tmp_path)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_postgresql_needs_no_folder_that_can_be_written(site, caplog):
    (site.folder / "file").touch()
    assert open_once(site.folder / "file/state", site.database_url)
    assert "a lost store may go unnoticed" in caplog.text


@pytest.fixture
def synced(monkeypatch):
    """The name and size of each file or folder that this process syncs, apart from SQLite's own syncing."""
    seen, fsync = [], os.fsync

    def note(descriptor):
        fsync(descriptor)
        seen.append((Path(f"/proc/self/fd/{descriptor}").readlink().name, os.fstat(descriptor).st_size))

    monkeypatch.setattr(os, "fsync", note)
    return seen


def test_commands_sync_what_they_have_stored_while_another_process_keeps_the_log_open(local_site, provider, synced):
    provider.reply(GOOD)
    local_site.configure(provider.url, ACCOUNT)
    log = local_site.folder / "state/store.sqlite3-wal"
    with closing(Database(local_site.folder / "state")) as other:
        other.open()
        assert local_site.run("harvest", "--begin", "2025-01", "--end", "2025-03").returncode == 0
        assert synced[-1] == (log.name, log.stat().st_size)
        assert import_file(local_site).returncode == 0
        assert synced[-1] == (log.name, log.stat().st_size)
        synced.clear()
        assert local_site.run("backup", "-o", local_site.folder / "backup").returncode == 0
        draft, folder, _ = (name for name, _ in synced)
        assert draft.endswith(".part") and folder == local_site.folder.name


def test_a_gateways_requests_wait_for_no_sync(gateway, provider, synced):
    provider.reply(GOOD)
    assert gateway.ask().by_month == gateway.ask().by_month == COUNTS
    gateway.core.recorder.flush()
    assert synced == []
