from argparse import Namespace
from collections.abc import Callable

from sushi_bridge.bridge import Bridge
from sushi_bridge.cli import Unusable
from sushi_bridge.cli.running import load, needing_the_store, start_service
from sushi_bridge.web.app import create_app
from sushi_bridge.web.channel import Terms
from sushi_bridge.web.server import Server


def gateway(bridge: Bridge, host: str, port: int, config_problem: Callable[[], str] = lambda: "") -> Server:
    try:
        return Server(create_app(bridge, config_problem), host, port, terms=Terms(lambda: bridge.config().tls))
    except OSError as error:
        raise Unusable(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def run(options: Namespace) -> int:
    settings = load(options.config)
    start_service()
    with needing_the_store(), settings, Bridge(settings) as bridge:
        server = gateway(bridge, options.host, options.port, lambda: settings.problem)
        for name in settings().providers:
            print(f"{server.url}/sushi/{name}", flush=True)
        server.run(hurry=bridge.harvester.workers.stop)
    return 0
