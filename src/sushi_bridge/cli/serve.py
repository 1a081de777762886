from argparse import Namespace

from sushi_bridge.bridge import Bridge
from sushi_bridge.cli import Unusable
from sushi_bridge.cli.running import load, needing_the_store, start_service
from sushi_bridge.web.app import create_app
from sushi_bridge.web.server import Server


def gateway(bridge: Bridge, host: str, port: int) -> Server:
    try:
        return Server(create_app(bridge), host, port)
    except OSError as error:
        raise Unusable(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def run(options: Namespace) -> int:
    settings = load(options.config)
    start_service()
    with needing_the_store(), Bridge(lambda: settings) as bridge:
        server = gateway(bridge, options.host, options.port)
        for name in settings.providers:
            print(f"{server.url}/sushi/{name}", flush=True)
        server.run()
    return 0
