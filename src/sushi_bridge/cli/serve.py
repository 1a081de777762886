import gc
import logging
import signal
import sys
from argparse import Namespace

from sushi_bridge import config
from sushi_bridge.bridge import Bridge
from sushi_bridge.cli import Unusable
from sushi_bridge.web.app import create_app
from sushi_bridge.web.server import Server


def gateway(settings: config.Config, host: str, port: int) -> Server:
    app = create_app(Bridge(settings), settings.server.public_url)
    try:
        return Server(app, host, port)
    except OSError as error:
        raise Unusable(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def start_service() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("sushi_bridge").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    gc.freeze()  # a large report sets off many collections; they need not walk the libraries too


def run(options: Namespace) -> int:
    try:
        settings = config.load(options.config)
    except config.ConfigError as error:
        raise Unusable(error) from None
    server = gateway(settings, options.host, options.port)
    start_service()
    for name in settings.providers:
        print(f"{server.url}/sushi/{name}", flush=True)
    server.run()
    return 0
