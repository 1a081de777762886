"""An installation whose commands run as real processes, on one clock that tests move."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from support import Clock, Gateway
from sushi_bridge.store import harvests
from sushi_bridge.store.database import Database


class Site(Clock):
    def __init__(self, folder, database_url=""):
        super().__init__()
        self.folder = folder
        self.database_url = database_url
        self.processes = []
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

    def command(self, *arguments):
        clocked = [sys.executable, Path(__file__).with_name("clocked.py"), self.folder / "offset"]
        return [*map(str, [*clocked, *arguments, "--config", self.folder / "gateway.toml"])]

    def run(self, *arguments):
        return subprocess.run(self.command(*arguments), capture_output=True, text=True, timeout=60)

    def harvests(self):
        return json.loads(self.run("harvests", "--format", "json").stdout)

    def last_harvest(self):
        """Quicker than the command."""
        with closing(Database(self.folder / "state", self.database_url)) as database, database.reading() as connection:
            return harvests.find(connection, limit=1)[0]

    def serve(self, *arguments):
        command = self.command("serve", "--port", 0, *arguments)
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        self.processes.append(process)
        url = process.stdout.readline().strip()
        assert url, self.log
        gateway = Gateway(url.removesuffix("/sushi/p"))
        gateway.process = process
        return gateway

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
