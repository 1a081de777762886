import logging
from contextlib import closing
from pathlib import Path

import click

from sushi_bridge.access import console_links
from sushi_bridge.cli import Unusable, options
from sushi_bridge.cli.running import load, needing_the_store
from sushi_bridge.config import Config
from sushi_bridge.store.database import Database


@click.command()
@options.config
@click.option("--url", help="The gateway's address. Else `public_url`, or port 8080 of this machine.")
def run(config_path: Path, url: str | None) -> int:
    settings = load(config_path)()
    if settings.console.password:
        raise Unusable("console-link: the console has a password, so it takes no links. Log in with the password.")
    root = url or _default_root(settings)
    if not root.startswith(("http://", "https://")):
        raise Unusable("--url: expected an address that starts with http:// or https://")
    logging.disable()  # A store's error is printed once, by needing_the_store.
    # Opening the store checks the key. A link that was signed with another would fail without saying why.
    with needing_the_store(), closing(Database(settings.state_dir, settings.server.database_url)) as database:
        key = console_links.signing_key(database.open())
    print(console_links.new_link(key, root.rstrip("/")))
    return 0


def _default_root(settings: Config) -> str:
    if settings.server.public_url:
        return settings.server.public_url
    scheme = "https" if settings.tls else "http"
    return f"{scheme}://127.0.0.1:8080"
