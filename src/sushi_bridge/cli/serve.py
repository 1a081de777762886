from argparse import Namespace
from functools import partial

from sushi_bridge.bridge import Bridge
from sushi_bridge.cli import Unusable
from sushi_bridge.cli.running import load, needing_the_store, start_service
from sushi_bridge.web.app import create_app
from sushi_bridge.web.channel import Terms
from sushi_bridge.web.console import Console
from sushi_bridge.web.console.login import is_logged_in
from sushi_bridge.web.server import Server


def gateway(console: Console, host: str, port: int, **options: int) -> Server:
    app = create_app(console)
    terms = Terms(lambda: console.bridge.config().tls, may_upload=partial(is_logged_in, app))
    try:
        return Server(app, host, port, terms=terms, **options)
    except OSError as error:
        raise Unusable(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def console_link(console: Console, root: str) -> str:
    return f"{root}/console/{'' if console.bridge.config().console.password else f'?token={console.token}'}"


def run(options: Namespace) -> int:
    settings = load(options.config)
    start_service()
    with needing_the_store(), settings, Bridge(settings) as bridge:
        console = Console(bridge, lambda: settings.problem)
        server = gateway(console, options.host, options.port)
        urls = [f"{server.url}/sushi/{name}" for name in settings().providers]
        print(*urls, console_link(console, server.url), sep="\n", flush=True)
        server.run(hurry=bridge.harvester.workers.stop)
    return 0
