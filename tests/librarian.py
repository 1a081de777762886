"""What a librarian does at a site, and what its ERM then gets."""

import json
from contextlib import closing, contextmanager
from unittest.mock import patch

from sheets import separated
from support import Response, answer_of, soap
from sushi_bridge import config
from sushi_bridge.gateway import Gateway
from sushi_bridge.store.database import Database

QUARTER = ["--begin", "2025-01", "--end", "2025-03"]
LIB = ["--provider", "p", "--account", "LIB"]


@contextmanager
def erm_of(site):
    """Gives a function that asks a gateway in this process, which has the configuration of this moment."""
    settings = config.load(site.folder / "gateway.toml")
    with Gateway(lambda: settings, site) as core:

        def ask(*arguments, provider="p", customer="LIB", **keywords):
            response = Response(answer_of(core, soap(*arguments, customer=customer, **keywords), provider))
            core.recorder.flush()
            return response

        yield ask


def ask(site, *arguments, **keywords):
    with erm_of(site) as ask_gateway:
        return ask_gateway(*arguments, **keywords)


def open_store(site):
    return closing(Database(site.folder / "state", site.database_url))


def edit(site, old, new):
    path = site.folder / "gateway.toml"
    path.write_text(path.read_text().replace(old, new))


def listed(site, *arguments):
    return json.loads(site.run("archive", *arguments, "--format", "json").stdout)


def status_lines(site, cause):
    entries = json.loads(site.run("status", "--format", "json").stdout)["entries"]
    return [item for entry in entries if entry["cause"] == cause for item in entry["items"]]


def import_sheet(site, name, rows, *options):
    (site.folder / name).write_bytes(separated(rows))
    return site.run("import", site.folder / name, *LIB, *options)


def run_with_late_yes(site, meanwhile, *arguments):
    """`meanwhile` is called while the command waits for its answer."""

    def answer(question):
        meanwhile()
        return "yes"

    with patch("builtins.input", answer):
        return site.run(*arguments)
