"""An installation: a configuration, its commands and its gateways, on one clock that tests move."""

import json
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import httpx

from commands import WRITING, Forked, run_here
from support import Clock, Gateway, http
from sushi_bridge.store import harvests
from sushi_bridge.store.database import Database


class Site(Clock):
    def __init__(self, folder, database_url=""):
        super().__init__()
        self.folder = folder
        self.database_url = database_url
        self.processes = []
        self.gateways = []
        self.forks = True  # Otherwise each gateway starts a new interpreter, which takes a second.
        self.advance(0)

    def advance(self, seconds):
        super().advance(seconds)
        (self.folder / "offset.new").write_text(str(self.offset))
        (self.folder / "offset.new").replace(self.folder / "offset")

    def configure(self, url, more="", server=""):
        """`more` continues the provider's table."""
        database = f'database_url = "{self.database_url}"' if self.database_url else ""
        text = f'[server]\n{database}\n{server}\n[providers.p]\nurl = "{url}"\nmin_interval_seconds = 0\n{more}\n'
        (self.folder / "gateway.toml").write_text(text, encoding="utf-8")

    def _arguments(self, *arguments):
        return [*map(str, arguments), "--config", str(self.folder / "gateway.toml")]

    def command(self, *arguments):
        """For a new interpreter."""
        clocked = Path(__file__).with_name("clocked.py")
        return [sys.executable, str(clocked), str(self.folder / "offset"), *self._arguments(*arguments)]

    def run(self, *arguments, input=""):
        self._await_records()
        return run_here(self._arguments(*arguments), self.folder / "offset", input)

    def _await_records(self):
        """A gateway records an exchange shortly after its answer, and at the latest before it shows its metrics."""
        for gateway in self.gateways:
            if gateway.process.poll() is None:
                with suppress(httpx.TransportError):
                    http.get(f"{gateway.root}/metrics")

    def run_until_killed(self, words, times, *arguments):
        assert self._fork(*arguments, killed_at=(words, times)).wait() == -signal.SIGKILL, self.log

    def is_killed_at_write(self, number, *arguments):
        """False where the command succeeds with fewer statements that write."""
        status = self._fork(*arguments, killed_at=(WRITING, number)).wait()
        assert status in (0, -signal.SIGKILL), self.log
        return status != 0

    def _fork(self, *arguments, killed_at=None):
        process = Forked(self._arguments(*arguments), self.folder / "offset", self.folder / "log", killed_at)
        self.processes.append(process)
        return process

    def _start(self, *arguments):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(self.command(*arguments), stdout=subprocess.PIPE, stderr=log, text=True)
        self.processes.append(process)
        return process

    def harvests(self):
        return json.loads(self.run("harvests", "--format", "json").stdout)

    def last_harvest(self):
        """Quicker than the command."""
        with closing(Database(self.folder / "state", self.database_url)) as database, database.reading() as connection:
            return harvests.find(connection, limit=1)[0]

    def serve(self, *arguments):
        start = self._fork if self.forks else self._start
        process = start("serve", "--port", 0, *arguments)
        url = process.stdout.readline().strip()
        assert url, self.log
        gateway = Gateway(url.removesuffix("/sushi/p"))
        gateway.process = process
        self.gateways.append(gateway)
        return gateway

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
            process.stdout.close()
