"""A store that hangs, is full, or is set up in an unusual way."""

import os
import resource
import select
import shutil
import socket
import socketserver
import sqlite3
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from sqlalchemy import make_url

from replies import COUNTS, exception, item51, report51
from support import eventually, held, http
from sushi_bridge.store import counters
from sushi_bridge.store.database import Database

GOOD = report51(item51())
on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


class Relay(socketserver.ThreadingTCPServer):
    """Stands before PostgreSQL. Frozen, it takes connections and bytes, as a stopped server's kernel does."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Forwarding)
        self.target, self.flowing = target, threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Forwarding(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as server, suppress(OSError):
            other = {server: self.request, self.request: server}
            while True:
                ready = select.select(list(other), [], [])[0][0]
                self.server.flowing.wait()
                if not (data := ready.recv(2**16)):
                    return
                other[ready].sendall(data)


def at_port(url, port):
    return make_url(url).set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


@pytest.fixture
def server_info(administer):
    return administer("SELECT 1").connection.info


@pytest.fixture
def hanging(site, request):
    """A context in which SQLite is locked, or PostgreSQL is frozen."""

    @contextmanager
    def locked():
        with closing(sqlite3.connect(site.folder / "state/store.sqlite3", isolation_level=None)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield

    @contextmanager
    def frozen():
        relay.flowing.clear()
        yield
        relay.flowing.set()

    if not site.database_url:
        yield locked
        return
    with Relay(("localhost", request.getfixturevalue("server_info").port)) as relay:
        site.database_url = at_port(site.database_url, relay.server_address[1])
        yield frozen
        relay.flowing.set()
        relay.shutdown()


def is_store_up(gateway):
    return "sushi_bridge_store_up 1.0" in http.get(f"{gateway.root}/metrics").text


def test_a_store_that_hangs_gives_the_report_directly_says_so_and_is_used_again(site, provider, hanging):
    provider.reply(GOOD)
    site.configure(provider.url, "[harvest]\nwait_seconds = 6")
    gateway = site.serve()
    assert gateway.ask(customer="held").by_month == COUNTS and is_store_up(gateway)
    with hanging():
        # A direct call is made only within wait_seconds, so each of these reports has come in time.
        assert [gateway.ask(customer=f"c{number}").by_month for number in range(3)] == [COUNTS] * 3
        assert not is_store_up(gateway)
        assert gateway.ask(customer="held").by_month == COUNTS
        assert len(provider.seen) == (5 if site.database_url else 4)  # A locked SQLite can still be read.
    eventually(lambda: is_store_up(gateway), pause=0.2)
    provider.replace(exception(1010))
    assert b"Report Queued" in gateway.ask(customer="later").body


def test_a_gateway_stops_within_a_containers_ten_seconds_while_its_store_hangs(site, provider, hanging):
    release = threading.Event()
    provider.reply(held(release, GOOD))
    site.configure(provider.url)
    site.forks = False  # The interpreter's own exit counts too.
    gateway = site.serve()
    with ThreadPoolExecutor() as pool:
        pool.submit(gateway.post_for, "waiting")
        eventually(lambda: provider.seen)
        with hanging():
            gateway.process.terminate()
            assert gateway.process.wait(10) == 0
    release.set()


def test_a_full_disk_shows_in_the_metrics_though_small_writes_still_work(local_site, provider):
    provider.reply(GOOD)
    local_site.configure(provider.url)
    gateway = local_site.serve()
    assert is_store_up(gateway)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    assert gateway.ask().by_month == COUNTS and not is_store_up(gateway)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert gateway.ask().by_month == gateway.ask().by_month == COUNTS
    assert (len(provider.seen), is_store_up(gateway)) == (2, False)


def count_from_four_gateways(folder, url):
    """Each reads a total and writes the next, which is right only if it sees the last one's."""

    def count(_):
        with closing(Database(folder, url)) as database:
            for _ in range(15):
                with database.writing() as connection:
                    seen = counters.totals(connection, "calls").get(("p", "200"), 0)
                    counters.add(connection, {("calls", "p", "200"): 1})
                yield seen

    with ThreadPoolExecutor(4) as pool:
        return sorted(seen for own in pool.map(lambda each: list(count(each)), range(4)) for seen in own)


@on_postgresql
@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_the_databases_default_isolation_does_not_matter(site, administer, level):
    administer(f"ALTER DATABASE {make_url(site.database_url).database} SET default_transaction_isolation = '{level}'")
    assert count_from_four_gateways(site.folder, site.database_url) == list(range(60))


@pytest.fixture
def pgbouncer(server_info):
    """Its port. It pools by transaction, over fewer sessions than it has clients."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        pytest.skip("needs PgBouncer")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=localhost port={server_info.port} user={server_info.user}"
            + (f" password={server_info.password}" if server_info.password else "")
            + f"\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        as_user = [] if os.geteuid() else ["--user", "nobody"]  # It refuses to run as root.
        with subprocess.Popen([program, "--quiet", *as_user, settings]) as process:
            eventually(lambda: is_listening(port))
            yield port
            process.kill()


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@on_postgresql
def test_it_works_through_pgbouncer(site, provider, pgbouncer):
    provider.reply(GOOD)
    site.database_url = at_port(site.database_url, pgbouncer)
    assert count_from_four_gateways(site.folder, site.database_url) == list(range(60))
    site.configure(provider.url)
    gateway = site.serve()
    assert [gateway.ask(customer=f"c{number % 8}").by_month for number in range(16)] == [COUNTS] * 16
    assert len(provider.seen) == 8 and "cannot be used" not in site.log
