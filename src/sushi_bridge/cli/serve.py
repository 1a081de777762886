from functools import partial
from pathlib import Path

import click

from sushi_bridge.access import console_links
from sushi_bridge.cli import options
from sushi_bridge.cli.running import load, needing_the_store, start_service
from sushi_bridge.gateway import Gateway
from sushi_bridge.web.app import create_app
from sushi_bridge.web.channel import Terms
from sushi_bridge.web.console import Console
from sushi_bridge.web.console.sessions import may_upload
from sushi_bridge.web.server import Server


@click.command()
@options.config
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=options.PORT, default=8080, show_default=True)
def run(config_path: Path, host: str, port: int) -> int:
    settings = load(config_path)
    start_service()
    with needing_the_store(), settings, Gateway(settings) as gateway:
        console = Console(gateway, lambda: settings.problem)
        server = gateway_server(console, host, port)
        urls = [f"{server.url}/sushi/{name}" for name in settings().providers]
        print(*urls, _console_link(console, server.url), sep="\n", flush=True)
        server.run(hurry=gateway.worker.stop)
    return 0


def gateway_server(console: Console, host: str, port: int, **server_options: int) -> Server:
    app = create_app(console)
    terms = Terms(lambda: console.gateway.config().tls, may_upload=partial(may_upload, app))
    with options.listening(host, port):
        return Server(app, host, port, terms=terms, **server_options)


def _console_link(console: Console, root: str) -> str:
    if console.password:
        return f"{root}/console/"
    return console_links.new_link(console.signing_key, root)
