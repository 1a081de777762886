"""Half an hour on two gateways that share a store: mixed sizes, faults, resets, kills and configuration edits.

One gateway is killed in each round. The other runs throughout, and is measured at rest after each round.
The store is SQLite, or the PostgreSQL database that SOAK_DATABASE_URL names.
"""

import gzip
import http.client
import os
import random
import re
import secrets
import socket
import struct
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from harness import CLIENT, Bench, Service, counts_in, heading, post, require, row, serve, soap_request

ROUNDS, ROUND_SECONDS, CLIENTS = 6, 300, 4
CAP_MEGABYTES = 512
SIZES = {20: 60, 200: 35, 10_000: 4.5, 100_000: 0.5}  # The titles of a report, and its share of the requests.
FAULTS = ["500", "busy", "too many", "reset", "cut short", "slow", "spaces", "empty items"]
FAULT_SHARE = 0.1
TRY_AGAIN = {b"1000", b"1010", b"1011", b"1020"}
BOMBS = {
    "spaces": gzip.compress(b" " * 2**28, 1),
    "empty items": gzip.compress(b'{"Report_Items":[' + b"{}," * 10**7, 1),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url, provider = urlsplit(self.path), self.server
        if url.path != "/r51/reports/tr":
            self.send_error(404)
            return
        titles = int(parse_qs(url.query)["customer_id"][0].partition("-")[0])
        fault = provider.chance.choice(FAULTS) if provider.chance.random() < provider.fault_share else ""
        with suppress(OSError):
            self.answer(provider.replies[titles], fault)

    def answer(self, reply: bytes, fault: str) -> None:
        time.sleep(8 if fault == "slow" else 0)
        self.send_response({"500": 500, "busy": 503, "too many": 429}.get(fault, 200))
        if fault in BOMBS:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        half = reply[: len(reply) // 2]
        self.wfile.write({"": reply, "slow": reply, "reset": half, "cut short": half, **BOMBS}.get(fault, b""))
        if fault == "reset":
            reset(self.connection)

    def log_message(self, *_: object) -> None:
        pass


def reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


class Soak:
    def __init__(self, bench: Bench, stack: ExitStack) -> None:
        self.stack, self.chance = stack, random.Random(bench.seed)
        self.provider = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        self.provider.replies = {titles: bench.reply("JR1", titles).read_bytes() for titles in SIZES}
        self.provider.chance, self.provider.fault_share = self.chance, FAULT_SHARE
        threading.Thread(target=self.provider.serve_forever, daemon=True).start()
        self.truth = {
            titles: (12 * titles, sum(map(int, re.findall(rb'"\d{4}-\d\d": ?(\d+)', reply))))
            for titles, reply in self.provider.replies.items()
        }
        self.config = bench.configure(self.settings())
        self.steady, self.killed = self.start(), self.start()
        self.peak = 0.0
        self.answers = Counter()
        self.unanswered: set[str] = set()

    def settings(self) -> str:
        url = os.environ.get("SOAK_DATABASE_URL")
        server = f'[server]\ndatabase_url = "{url}"\n' if url else ""
        harvest = "[harvest]\nwait_seconds = 6\nfirst_retry_seconds = 1\nmax_store_mib = 100\n"
        provider = f'[providers.p]\nurl = "http://127.0.0.1:{self.provider.server_port}"\nrelease = "5.1"\n'
        pace = f"max_calls = {self.chance.randint(4, 12)}\nmin_interval_seconds = {self.chance.choice([0, 0.02])}\n"
        return f'{server}{CLIENT}{harvest}{provider}{pace}api_key = "key-{self.chance.getrandbits(64):x}"\n'

    def start(self) -> Service:
        return self.stack.enter_context(serve(self.config))

    def ask(self, gateway: Service, customer: str) -> None:
        try:
            answer = post(gateway.url, soap_request(customer=customer))[1]
        except (OSError, http.client.HTTPException):
            self.answers["wrong" if gateway is self.steady else "no connection"] += 1
            return
        numbers = set(re.findall(rb"<Number>(\d+)<", answer[:5000]))
        counts = counts_in(answer)
        if counts == self.truth[int(customer.partition("-")[0])] and numbers <= {b"2"}:
            self.answers["report"] += 1
            self.unanswered.discard(customer)
        elif counts == (0, 0) and numbers and numbers <= TRY_AGAIN:
            self.answers["try again"] += 1
            self.unanswered.add(customer)
        else:
            self.answers["wrong"] += 1
            print(f"Wrong: {customer} has {counts} and {numbers}.", flush=True)

    def client(self, deadline: float) -> None:
        while time.monotonic() < deadline:
            (titles,) = self.chance.choices(list(SIZES), SIZES.values())
            gateway = self.chance.choice([self.steady, self.killed])
            self.ask(gateway, f"{titles}-{self.chance.randrange(1 + 4000 // len(str(titles)) ** 2)}")
            time.sleep(self.chance.uniform(0, 0.6))

    def hang_up(self) -> None:
        """In the middle of a request, or of its answer."""
        address, body = urlsplit(self.steady.url), soap_request(customer="10000-0")
        request = b"POST /sushi/p HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        connection = socket.create_connection((address.hostname, address.port))
        connection.sendall(request[: self.chance.choice([10, -10, None])])
        reset(connection)

    def play_round(self, number: int, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(CLIENTS + 10) as pool:
            running = [pool.submit(self.client, deadline) for _ in range(CLIENTS)]
            for step in range(100):
                time.sleep(seconds / 100)
                self.hang_up()
                if step in (20, 40):  # The first edit is a mistake, which must change nothing.
                    self.config.write_text("[providers" if step == 20 else self.settings())
                elif step == 50:
                    running += [pool.submit(self.ask, self.steady, f"100000-{number}x{each}") for each in range(10)]
                elif step == 52:
                    self.peak = max(self.peak, self.killed.peak_megabytes())
                    self.killed.process.kill()
                    self.killed = self.start()
            for each in running:
                each.result()

    def catch_up(self) -> None:
        """With the provider healthy, everyone who was told to try again must get the report."""
        self.provider.fault_share, deadline = 0, time.monotonic() + 120
        while self.unanswered and time.monotonic() < deadline:
            for customer in self.unanswered.copy():
                self.ask(self.steady, customer)
            time.sleep(1)


def at_rest(gateway: Service) -> tuple[float, int, int]:
    """The least megabytes, threads and open files of ten seconds, since retries go on."""
    folder, samples = Path(f"/proc/{gateway.process.pid}"), []
    for _ in range(20):
        time.sleep(0.5)
        kilobytes = int(re.search(r"VmRSS:\s*(\d+)", (folder / "status").read_text())[1])
        threads, files = (len(list((folder / name).iterdir())) for name in ("task", "fd"))
        samples.append((kilobytes * 1024 / 1e6, threads, files))
    return tuple(map(min, zip(*samples, strict=True)))


def run(bench: Bench) -> None:
    os.environ.setdefault("SUSHI_BRIDGE_KEY", secrets.token_hex(16))
    heading("Soak", "Round", "Reports", "Try again", "No connection", "Wrong", "Peak", "At rest", "Threads", "Files")
    with ExitStack() as stack:
        soak, rests = Soak(bench, stack), []
        for number in range(1, ROUNDS + 1):
            soak.play_round(number, ROUND_SECONDS * bench.scale)
            rests.append(at_rest(soak.steady))
            soak.peak = max(soak.peak, soak.steady.peak_megabytes(), soak.killed.peak_megabytes())
            answers = (f"{soak.answers[each]:,}" for each in ("report", "try again", "no connection", "wrong"))
            row(number, *answers, f"{soak.peak:.0f} MB", f"{rests[-1][0]:.0f} MB", *rests[-1][1:])
        soak.catch_up()
    require(not soak.answers["wrong"], "Answers were wrong.")
    require(not soak.unanswered, f"{len(soak.unanswered)} reports never came.")
    require(soak.peak <= CAP_MEGABYTES, f"A gateway took more than {CAP_MEGABYTES} MB.")
    early, late = (map(max, zip(*half, strict=True)) for half in (rests[: ROUNDS // 2], rests[ROUNDS // 2 :]))
    require(all(after <= 1.2 * before for before, after in zip(early, late, strict=True)), "The gateway grew.")
    print("\nEvery report came in the end.")
