"""An installation whose commands run as real processes, on one clock that tests move."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from support import Clock, Gateway
from sushi_bridge.store import harvests
from sushi_bridge.store.database import Database

# It runs a command, and is killed when the given words occur in a statement for the given time.
KILLED = """
import os, runpy, signal, sys
from sqlalchemy import Engine, event
words, left = sys.argv.pop(1), [int(sys.argv.pop(1))]

@event.listens_for(Engine, "after_cursor_execute")
def count(connection, cursor, statement, *_):
    left[0] -= words in statement
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)

sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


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

    def run(self, *arguments, input=""):
        return subprocess.run(self.command(*arguments), input=input, capture_output=True, text=True, timeout=60)

    def run_until_killed(self, words, times, *arguments):
        command = [sys.executable, "-c", KILLED, words, str(times), *self.command(*arguments)[1:]]
        assert subprocess.run(command, timeout=60, capture_output=True).returncode == -signal.SIGKILL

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
