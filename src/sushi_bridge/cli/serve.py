from argparse import Namespace

from sushi_bridge.access import console_links
from sushi_bridge.bridge import Bridge
from sushi_bridge.cli.running import load, needing_the_store, start_service
from sushi_bridge.cli.serving import gateway
from sushi_bridge.web.console import Console


def run(options: Namespace) -> int:
    settings = load(options.config)
    start_service()
    with needing_the_store(), settings, Bridge(settings) as bridge:
        console = Console(bridge, lambda: settings.problem)
        server = gateway(console, options.host, options.port)
        urls = [f"{server.url}/sushi/{name}" for name in settings().providers]
        print(*urls, _console_link(console, server.url), sep="\n", flush=True)
        server.run(hurry=bridge.harvester.workers.stop)
    return 0


def _console_link(console: Console, root: str) -> str:
    if console.password:
        return f"{root}/console/"
    return console_links.new_link(console.signing_key, root)
