"""The gateway on its server, for `serve` and `demo`."""

from functools import partial

from sushi_bridge.cli.inputs import listening
from sushi_bridge.web.app import create_app
from sushi_bridge.web.channel import Terms
from sushi_bridge.web.console import Console
from sushi_bridge.web.console.sessions import may_upload
from sushi_bridge.web.server import Server


def gateway_server(console: Console, host: str, port: int, **options: int) -> Server:
    app = create_app(console)
    terms = Terms(lambda: console.gateway.config().tls, may_upload=partial(may_upload, app))
    with listening(host, port):
        return Server(app, host, port, terms=terms, **options)
