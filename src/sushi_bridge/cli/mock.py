import logging
import signal
import sys
from argparse import Namespace

from sushi_bridge.cli import Unusable, output
from sushi_bridge.cli.inputs import listening
from sushi_bridge.config.tables import ConfigError
from sushi_bridge.mock.app import create_app
from sushi_bridge.mock.examples import Examples
from sushi_bridge.mock.provider import Provider
from sushi_bridge.web.server import Server


def run(options: Namespace) -> int:
    try:
        provider = Provider(options.titles, options.members, options.seed, options.scenarios)
    except ConfigError as error:
        raise Unusable(output.printable(str(error))) from None
    with listening(options.host, options.port):
        server = Server(create_app(provider), options.host, options.port, threads=64)
    examples = Examples(server.url, provider.window())
    logging.getLogger("waitress").setLevel(logging.ERROR)  # it warns of each reply that is cut on purpose
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    print(
        f"{server.url}/              the scenarios, and the journal of requests\n"
        f"{server.url}/sushi         SUSHI SOAP; add ?wsdl for its description\n"
        f"{server.url}/counter/r51   COUNTER API, Release 5.1\n"
        f"{server.url}/counter       COUNTER API, Release 5\n"
        f"\nTry, in another terminal:\n  curl '{examples.json('demo')}'\n  {examples.fetch('demo')}\n"
        f"\nThe customer ID chooses the scenario, such as exception-2010 or busy-busy-ready. Ctrl+C stops.",
        flush=True,
    )
    server.run()
    return 0
