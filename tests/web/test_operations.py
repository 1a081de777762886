"""Running it: set-up, reloading, TLS, limits, logs, metrics and stopping."""

import gzip
import json
import os
import re
import resource
import signal
import socket
import socketserver
import ssl
import stat
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import trustme
from prometheus_client.parser import text_string_to_metric_families

from replies import COUNTS, exception, item51, report51
from support import Response, ScriptedProvider, eventually, held, http, soap
from sushi_bridge import config
from sushi_bridge.cli import main
from sushi_bridge.web import channel

GOOD = report51(item51())
LARGE = report51(*(item51(Title=f"Title {number}") for number in range(20_000)))


def metrics(gateway):
    families = text_string_to_metric_families(http.get(f"{gateway.root}/metrics").text)
    return {(each.name, *map(each.labels.get, sorted(each.labels))): each.value for f in families for each in f.samples}


def test_init_writes_a_private_file_in_which_every_setting_works(tmp_path, capsys):
    path = tmp_path / "gateway.toml"
    assert main(["init", "--config", str(path)]) == main(["config", "check", "--config", str(path)]) == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and "serve this machine alone" in capsys.readouterr().out
    path.write_text(re.sub(r"(?m)^#(?=\S)", "", path.read_text()))
    assert main(["init", "--config", str(path)]) == 2
    authority = trustme.CA()
    certificate = authority.issue_cert("localhost")
    for name, pem in [
        ("own-ca", authority.cert_pem),
        ("certificate", certificate.cert_chain_pems[0]),
        ("key", certificate.private_key_pem),
    ]:
        pem.write_to_path(tmp_path / f"{name}.pem")
    (tmp_path / "accounts.xlsx").write_text("provider,customer_id\nacme,1")
    loaded = config.load(path)
    assert loaded.tls and loaded.clients and len(loaded.accounts["acme"]) == 2


def test_config_check_tries_each_provider_and_account(local_site, mock_url, provider):
    provider.reply([{"Service_Active": False}], path="/status")
    others = f'[providers.bare]\nurl = "{mock_url}"\nrelease = "5"\n[providers.down]\nurl = "{provider.url}"'
    local_site.configure(
        mock_url, f'api_key = "sesame"\n[providers.p.accounts]\ndemo = {{}}\nexception-2020 = {{}}\n{others}'
    )
    assert (local_site.run("config", "check").returncode, provider.seen) == (0, [])
    done = local_site.run("config", "check", "--connect")
    assert done.returncode == 1 and "sesame" not in done.stdout + done.stderr
    for line in (
        "ok      demo at p: Release 5.1 accepts the account, and holds 2015-01 to 2025-05.",
        "FAILED  exception-2020 at p: 2020 APIKey Invalid.",
        "The API key is set in `[providers.p]`.",
        "unsure  bare: Release 5 answers",
        "FAILED  down: 1000 Service Not Available. The provider says that its service is not active.",
        "2 of 5 failed.",
    ):
        assert line in done.stdout
    done = local_site.run("config", "check", "--connect", "--account", "demo")
    assert done.returncode == 0 and "0 of 2 failed." in done.stdout


def test_changes_apply_without_a_restart_and_a_bad_edit_changes_nothing(local_site, provider):
    provider.reply(GOOD)
    sheet, key = local_site.folder / "accounts.csv", local_site.folder / "key.txt"
    sheet.write_text("provider,incoming_id,customer_id\np,demo,first")
    key.write_text("one\n")
    local_site.configure(provider.url, 'api_key = { file = "key.txt" }', 'accounts_file = "accounts.csv"')
    gateway = local_site.serve()

    def sent():
        assert gateway.ask().items
        return provider.seen[-1].query["customer_id"], provider.seen[-1].query["api_key"]

    assert sent() == ("first", "one")
    sheet.write_text("provider,incoming_id,customer_id\nnobody,demo,second")
    eventually(lambda: "stays as it was: " in local_site.log)
    assert (sent(), metrics(gateway)["sushi_bridge_config_ok",]) == (("first", "one"), 0) and "row 2" in local_site.log
    sheet.write_text("provider,incoming_id,customer_id\np,demo,second")
    key.write_text("two")
    eventually(lambda: sent() == ("second", "two"))
    local_site.configure(provider.url, '[clients.erm]\npassword = "x"\nallow = {}')
    eventually(lambda: gateway.ask().error == 2000)
    assert metrics(gateway)["sushi_bridge_config_ok",] == 1


def test_it_serves_tls_and_takes_up_a_renewed_certificate(local_site, provider):
    provider.reply(LARGE)

    def issue():
        authority, context = trustme.CA(), ssl.create_default_context()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(local_site.folder / "both.pem")
        authority.configure_trust(context)
        return httpx.Client(verify=context, timeout=30, headers={"Accept-Encoding": "identity"})

    def works(client):
        with suppress(httpx.ConnectError):
            return client.get(f"{gateway.root}/healthz").text == "ok\n"

    client = issue()
    local_site.configure(provider.url, server='tls_certificate = "both.pem"')
    gateway = local_site.serve()
    with gateway.connect() as half, gateway.connect() as plain:
        half.sendall(b"\x16\x03\x01")
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert client.post(gateway.url, content=soap()).content.count(b"<Count>7<") == 20_000
    assert 'location="https://127.0.0.1:' in client.get(f"{gateway.url}?wsdl").text
    renewed = issue()
    eventually(lambda: works(renewed))
    assert "Traceback" not in local_site.log


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def open_sockets(process):
    targets = (path.resolve().name for path in Path(f"/proc/{process.pid}/fd").iterdir())
    return sum(target.startswith("socket:") for target in targets)


def test_a_reset_at_any_stage_of_tls_ends_only_that_connection(local_site, provider):
    provider.reply(LARGE)
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(local_site.folder / "both.pem")
    authority.configure_trust(context)
    local_site.configure(provider.url, server='tls_certificate = "both.pem"')
    local_site.forks = False  # Only a child of this process can be waited for.
    gateway = local_site.serve()

    def connect_securely():
        return context.wrap_socket(gateway.connect(), server_hostname="127.0.0.1")

    def titles():
        return httpx.post(gateway.url, content=soap(), verify=context, timeout=30).content.count(b"<ReportItems>")

    assert titles() == 20_000
    sockets_before = open_sockets(gateway.process)
    half_hello = b"\x16\x03\x01"
    expecting = b"POST /sushi/p HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 9\r\n\r\n"
    in_handshake, in_response = gateway.connect(), connect_securely()
    in_handshake.sendall(half_hello)
    in_response.sendall(posting(soap()))
    in_response.recv(1)
    last_words = [(connect_securely(), sent) for sent in (b"", b"POST /su", expecting, posting(soap()))]

    # The gateway is paused, so that each reset arrives before it accepts or reads the connection.
    gateway.process.send_signal(signal.SIGSTOP)
    os.waitpid(gateway.process.pid, os.WUNTRACED)
    last_words += [(gateway.connect(), sent) for sent in (b"", half_hello) * 10]
    for connection, sent in [(in_handshake, b""), (in_response, b""), *last_words]:
        connection.sendall(sent)
        reset(connection)
    gateway.process.send_signal(signal.SIGCONT)

    assert titles() == 20_000
    eventually(lambda: open_sockets(gateway.process) <= sockets_before)
    assert {json.loads(line)["level"] for line in local_site.log.splitlines()} == {"INFO"}


def test_an_unexpected_error_in_opening_a_connection_ends_only_that_connection(gateway, monkeypatch, caplog):
    def fail(*_, **__):
        raise MemoryError

    with monkeypatch.context() as patched:
        patched.setattr(channel.Channel, "__init__", fail)
        with gateway.connect() as connection:
            assert connection.recv(1) == b""
    assert http.get(f"{gateway.root}/healthz").text == "ok\n"
    assert "MemoryError" in caplog.text


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n"))
        self.server.heads.append(head)
        with socket.create_connection(("127.0.0.1", int(re.search(rb":(\d+) ", head)[1]))) as onward:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=self.pump, args=[self.connection, onward], daemon=True).start()
            self.pump(onward, self.connection)

    def pump(self, source, target):
        with suppress(OSError):
            while data := source.recv(2**16):
                target.sendall(data)


def test_an_own_ca_and_an_outbound_proxy(start_toml, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with ScriptedProvider(context) as provider, socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.heads, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        provider.reply(GOOD)
        settings = f'[providers.p]\nurl = "{provider.url}"\nrelease = "5.1"\n[harvest]\nproxy = "http://u:p@127.0.0.1:{proxy.server_address[1]}"'
        assert "CERTIFICATE_VERIFY_FAILED" in start_toml(settings).ask().data
        assert start_toml(f'{settings}\nca_file = "{tmp_path / "ca.pem"}"').ask().by_month == COUNTS
        assert len(proxy.heads) == 2 and b"Proxy-Authorization: Basic dTpw" in proxy.heads[1]
        proxy.shutdown()


def test_a_large_answer_has_its_length_and_is_gzipped_only_for_who_asks(gateway, provider):
    provider.reply(LARGE)
    bodies = {}
    for accepted in ("gzip, br", "identity", "gzip;q=0"):
        with http.stream("POST", gateway.url, content=soap(), headers={"Accept-Encoding": accepted}) as response:
            raw = b"".join(response.iter_raw())
        assert int(response.headers["Content-Length"]) == len(raw)
        bodies[accepted, response.headers.get("Content-Encoding")] = raw
    items = bodies["identity", None].partition(b"<Vendor>")[2]
    assert items.count(b"<ReportItems>") == 20_000
    assert gzip.decompress(bodies["gzip, br", "gzip"]).endswith(items) and bodies["gzip;q=0", None].endswith(items)


def posting(body):
    return b"POST /sushi/p HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


def test_clients_that_trickle_or_never_read_hold_no_thread_and_are_dropped(gateway, provider, monkeypatch):
    provider.reply(LARGE)
    assert gateway.post(soap()).status_code == 200
    with ExitStack() as stack:
        deaf = [stack.enter_context(gateway.connect()) for _ in range(6)]  # more than its four threads
        for connection in deaf:
            connection.sendall(posting(soap()) * 3)
        for connection in deaf:
            connection.recv(1)
        assert http.get(f"{gateway.root}/healthz").text == "ok\n"
        monkeypatch.setattr(channel, "GRACE_SECONDS", 0.3)
        trickling = stack.enter_context(gateway.connect())
        with pytest.raises(ConnectionError):
            for byte in posting(soap()):
                trickling.sendall(bytes([byte]))
                time.sleep(0.02)
        monkeypatch.setattr(channel, "SILENCE_SECONDS", 0.1)
        time.sleep(1.5)
        received = b""
        with suppress(ConnectionError):
            received = b"".join(iter(lambda: deaf[0].recv(2**20), b""))
        assert b"</soap:Envelope>" not in received


def test_idle_connections_make_room_for_new_ones(gateway, monkeypatch):
    monkeypatch.setattr("sushi_bridge.model.limits.CONNECTIONS", 5)
    with ExitStack() as stack:
        oldest, *_ = [stack.enter_context(gateway.connect()) for _ in range(20)]
        assert http.get(f"{gateway.root}/healthz").text == "ok\n"
        oldest.settimeout(10)
        assert oldest.recv(1) == b""


def test_oversized_and_deep_input_is_refused_under_a_memory_cap(local_site, provider, monkeypatch):
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")
    local_site.forks = False  # The variable is read when a program starts.
    for reply in (GOOD, b"[" * 10**7, b'{"Report_Items":[' + b'{"a":' * 10**6, gzip.compress(bytes(2**28), 1)):
        provider.reply(reply, headers={"Content-Encoding": "gzip"} if reply is not GOOD and reply[0] == 31 else {})
    provider.reply(GOOD)
    local_site.configure(provider.url, "[harvest]\nmax_reply_mib = 32")
    gateway = local_site.serve()
    assert gateway.ask().items
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    used = int(re.search(r"VmData:\s*(\d+)", status)[1]) * 1024
    resource.prlimit(gateway.process.pid, resource.RLIMIT_DATA, (used + 200 * 2**20,) * 2)
    laughs = b'<!DOCTYPE a [<!ENTITY x0 "ha">%b]><a>&x29;</a>' % b"".join(
        b'<!ENTITY x%d "&x%d;&x%d;">' % (n + 1, n, n) for n in range(29)
    )
    for body in (
        b"<a>" * 300_000,
        b"<a/>" * 10**6,
        laughs,
        b"<a " + b" ".join(b'a%d=""' % n for n in range(90_000)) + b"/>",
    ):
        assert b"<soap:Fault>" in gateway.post(body).content
    for head in (b"Content-Length: 9999999999\r\n\r\n", b"X: " + b"x" * 2**17):
        with gateway.connect() as connection:
            connection.sendall(b"POST /sushi/p HTTP/1.1\r\n" + head)
            assert re.match(rb"HTTP/1.[01] (413|431)", connection.recv(100))
    assert gateway.ask(requestor="\\" * 900 + "x", customer="\\" * 999, report="\\" * 999).error == 3000
    assert Response(gateway.post(soap(report="x" * 500_000)).content).error == 1030
    for number in range(3):
        response = gateway.ask(customer=f"c{number}")
        assert response.error == 1000 and "unexpectedly" not in response.data
    assert gateway.ask(customer="after").by_month == COUNTS


def test_each_exchange_is_one_line_of_json_with_the_id_that_the_client_got(local_site, provider):
    provider.reply(GOOD)
    local_site.configure(provider.url)
    gateway = local_site.serve()
    answers = [gateway.post(soap(customer='a"\u2028b')), gateway.post(b"nonsense")]
    lines = [json.loads(line) for line in local_site.log.splitlines()]
    assert [(line["event"], line["outcome"], line["provider"]) for line in lines] == [
        ("exchange", "report", "p"),
        ("exchange", "fault", "p"),
    ]
    for line, answer in zip(lines, answers, strict=True):
        assert answer.headers["X-Exchange-ID"] == line["id"] and f"<!-- exchange {line['id']} -->" in answer.text


def test_metrics_add_up_across_gateways(site, provider):
    provider.reply(GOOD)
    provider.reply(exception(1010), 503)
    site.configure(provider.url)
    first, second = site.serve(), site.serve()
    first.ask(), second.ask(), second.ask(customer="busy"), first.ask(url=f"{first.root}/sushi/nobody")
    eventually(lambda: metrics(first) == metrics(second))
    assert (
        metrics(first).items()
        >= {
            ("sushi_bridge_exchanges_total", "0", "report", "p"): 2,
            ("sushi_bridge_exchanges_total", "1010", "queued", "p"): 1,
            ("sushi_bridge_exchanges_total", "1030", "error", ""): 1,
            ("sushi_bridge_provider_calls_total", "p", "200"): 1,
            ("sushi_bridge_provider_calls_total", "p", "503"): 1,
            ("sushi_bridge_exchange_seconds_count", "p"): 3,
            ("sushi_bridge_harvests", "p", "waiting"): 1,
            ("sushi_bridge_store_up",): 1,
        }.items()
    )


def test_a_stop_lets_a_quick_request_end_and_tells_a_slow_one_that_it_is_queued(local_site, provider):
    release = threading.Event()
    provider.reply(held(release, GOOD))
    provider.reply(held(threading.Event(), GOOD))
    local_site.configure(provider.url, "max_calls = 2")
    gateway = local_site.serve()

    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", urlsplit(gateway.root).port))

    with ThreadPoolExecutor(2) as pool:
        quick = pool.submit(gateway.ask)
        eventually(lambda: provider.seen)
        slow = pool.submit(gateway.ask, customer="slow")
        eventually(lambda: len(provider.seen) == 2)
        gateway.process.send_signal(signal.SIGTERM)
        eventually(refuses)
        release.set()
    assert (quick.result().by_month, slow.result().error, gateway.process.wait(30)) == (COUNTS, 1011, 0)
    assert sorted(each["state"] for each in local_site.harvests()) == ["done", "waiting"]
