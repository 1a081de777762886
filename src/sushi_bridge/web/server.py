"""The WSGI server. docs/performance.md says why it is waitress."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.types import WSGIApplication

from waitress import wasyncore
from waitress.server import create_server

from sushi_bridge.model import limits

_THREADS = limits.WAITING_REQUESTS + 16  # most of them only wait for providers


class Server:
    def __init__(self, app: WSGIApplication, host: str, port: int, threads: int = _THREADS) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
        name = f"[{host}]" if ":" in host else host
        self.url = f"http://{name}:{listener.getsockname()[1]}"
        self._channels: dict[int, Any] = {}
        self._server: Any = create_server(
            app,
            map=self._channels,
            sockets=[listener],
            server_name=name,
            ident="sushi-bridge",
            threads=threads,
            connection_limit=500,
            asyncore_use_poll=True,
            # Above the gateway's own limit, so that a request somewhat too large still gets a Fault.
            max_request_body_size=8 * limits.REQUEST_BYTES,
        )

    def run(self) -> None:
        """Until KeyboardInterrupt or SystemExit."""
        self._server.run()

    @contextmanager
    def in_background(self) -> Iterator[str]:
        stopping = threading.Event()

        def run() -> None:
            while not stopping.is_set():
                wasyncore.loop(timeout=1, use_poll=True, map=self._channels, count=1)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield self.url
        finally:
            self._server.task_dispatcher.shutdown()
            stopping.set()
            self._server.pull_trigger()
            thread.join()
            wasyncore.close_all(self._channels)
