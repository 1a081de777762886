from argparse import Namespace

from sushi_bridge.access import console_links
from sushi_bridge.cli.running import load, needing_the_store, start_service
from sushi_bridge.cli.serving import gateway_server
from sushi_bridge.gateway import Gateway
from sushi_bridge.web.console import Console


def run(options: Namespace) -> int:
    settings = load(options.config)
    start_service()
    with needing_the_store(), settings, Gateway(settings) as gateway:
        console = Console(gateway, lambda: settings.problem)
        server = gateway_server(console, options.host, options.port)
        urls = [f"{server.url}/sushi/{name}" for name in settings().providers]
        print(*urls, _console_link(console, server.url), sep="\n", flush=True)
        server.run(hurry=gateway.worker.stop)
    return 0


def _console_link(console: Console, root: str) -> str:
    if console.password:
        return f"{root}/console/"
    return console_links.new_link(console.signing_key, root)
