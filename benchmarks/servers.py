"""The gateway on four WSGI servers. Needs `pip install cheroot granian gunicorn`."""

import os
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from flask import Flask

from harness import journal_report, post, provider, soap_request
from sushi_bridge import config
from sushi_bridge.bridge import Bridge
from sushi_bridge.web.app import create_app

SERVERS = {
    "waitress": "waitress --listen 127.0.0.1:{} --threads 64 --call servers:app",
    "gunicorn": "gunicorn --bind 127.0.0.1:{} --threads 64 servers:app()",
    "cheroot": "cheroot --bind 127.0.0.1:{} --threads 64 servers:made_app",
    "granian": "granian --interface wsgi --port {} --blocking-threads 64 --factory servers:app",
}


def app() -> Flask:
    providers = {name: config.Provider(os.environ[name], min_interval_seconds=0) for name in ("small", "large")}
    return create_app(Bridge(config.Config(providers)))


def __getattr__(name: str) -> Flask:
    if name != "made_app":  # cheroot takes no factory
        raise AttributeError(name)
    return app()


def measure(command: str) -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [sys.executable, "-m", *command.format(port).split()]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(arguments, cwd=Path(__file__).parent, stdout=quiet, stderr=quiet) as process:
        try:
            time.sleep(3)
            url = f"http://127.0.0.1:{port}/sushi"
            large = statistics.median(post(f"{url}/large", soap_request())[0] for _ in range(7))
            start = time.perf_counter()
            with ThreadPoolExecutor(16) as pool:
                answers = pool.map(lambda _: post(f"{url}/small", soap_request())[1], range(800))
                if not all(b"<Count>" in chunks[0] for chunks in answers):
                    sys.exit("A request got no report.")
            return f"{large:.2f} s | {800 / (time.perf_counter() - start):.0f}"
        finally:
            process.terminate()


if __name__ == "__main__":
    with provider(journal_report(200, 1)) as small, provider(journal_report(30_000, 1)) as large:
        os.environ.update(small=small, large=large)
        print("| Server | 30,000 titles | 200 titles, 16 clients: requests a second |\n| --- | --- | --- |")
        for name, command in SERVERS.items():
            print(f"| {name} | {measure(command)} |", flush=True)
