import logging
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import click
from tqdm import tqdm

from sushi_bridge.cli import options, output
from sushi_bridge.cli.running import load
from sushi_bridge.config import Config
from sushi_bridge.config.settings import ANY
from sushi_bridge.harvest.probe import describe_habits, probe
from sushi_bridge.harvest.session import Providers
from sushi_bridge.store import provider_status
from sushi_bridge.store.database import Database, StoreError

_PROVIDERS_AT_ONCE = 16


@click.group()
def run() -> None:
    pass


@run.command()
@options.config
@click.option("--connect", is_flag=True, help="Also try the store, and each provider and account.")
def check(config_path: Path, connect: bool) -> int:
    """Explain the mistakes in a configuration."""
    settings = load(config_path)()
    accounts = sum(map(len, settings.accounts.values()))
    counts = f"Providers: {len(settings.providers)}, accounts: {accounts}, clients: {len(settings.clients)}"
    print(f"{config_path} is valid. {counts}.")
    for remark in _remarks(settings, config_path):
        print(output.printable(f"Note: {remark}"))
    return _connect(settings) if connect else 0


def _remarks(settings: Config, path: Path) -> Iterator[str]:
    if not settings.clients:
        who = (
            "nobody, since public_url or proxies is set"
            if settings.server.public_url or settings.proxies
            else "this machine alone"
        )
        yield f"there is no [clients.NAME] table, so the configured keys and accounts serve {who}."
    for name, provider in settings.providers.items():
        if not provider.url:
            yield f"provider {name} has no url, so its usage comes only by `import`."
        if settings.clients and not any({name, ANY} & client.allow.keys() for client in settings.clients.values()):
            yield f"no client is allowed provider {name}."
    for file in (path, settings.folder / settings.server.accounts_file):
        if os.name == "posix" and file.is_file() and file.stat().st_mode & 0o004:
            yield f"every user of this machine can read {file}; if it holds keys, run chmod o-r on it."


def _connect(settings: Config) -> int:
    """Providers side by side, and each one's accounts in turn, at its pace."""
    logging.disable()
    failures, stopping = [], threading.Event()
    customers = {name: list(settings.accounts[name]) or [""] for name, each in settings.providers.items() if each.url}

    def tell(name: str, words: str, *, is_ok: bool) -> None:
        failures.append(not is_ok)
        progress.write(output.printable(f"{'ok    ' if is_ok else 'FAILED'}  {name}: {words}"))
        progress.update()

    def try_provider(name: str) -> None:
        for customer in customers[name]:
            if not stopping.is_set():
                result = probe(providers, name, customer)
                tell(f"{name} {customer}".strip(), result.words, is_ok=bool(result.release))
        with suppress(StoreError), database.reading() as connection:
            status = provider_status.load(connection, name, settings.providers[name].url, time.time())
            for habit in describe_habits(settings.providers[name], status):
                progress.write(output.printable(f"note    {name}: {habit}"))

    with (
        closing(Database(settings.state_dir, settings.server.database_url)) as database,
        tqdm(total=1 + sum(map(len, customers.values())), disable=None, leave=False) as progress,
        ThreadPoolExecutor(_PROVIDERS_AT_ONCE) as pool,
    ):
        try:
            database.open()
            tell("the store", "it opens.", is_ok=True)
        except StoreError as error:
            tell("the store", str(error), is_ok=False)
        providers = Providers(database, lambda: settings, time.time)
        try:
            list(pool.map(try_provider, customers))
        finally:
            stopping.set()
    print(f"{sum(failures)} of {len(failures)} failed.")
    return int(any(failures))
