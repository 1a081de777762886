"""What waitress's connections lack: TLS, and a bound on clients that trickle or never read."""

import logging
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from socket import socket
from typing import Any

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser

from sushi_bridge.model import limits

GRACE_SECONDS = 30
LEAST_BYTES_A_SECOND = 5000
SILENCE_SECONDS = 120
_TLS_RECORD = 2**14
_TURN_BYTES = 2**18

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChannelOptions:
    tls: Callable[[], ssl.SSLContext | None] = lambda: None  # asked for each connection, as certificates are renewed
    may_upload: Callable[[Mapping[str, str]], bool] = lambda _: False  # by a request's headers, named as in CGI


class Channel(HTTPChannel):
    requests: list[Any]
    requests_lock: threading.Lock
    _is_writing = False
    _left_of_turn = float("inf")  # in bytes

    def __init__(self, options: ChannelOptions, server: Any, sock: socket, *more: Any, **named: Any) -> None:
        super().__init__(server, sock, *more, **named)
        self.parser_class = lambda adjustments: _Parser(options, adjustments)  # type: ignore[assignment]
        self._is_tls = isinstance(sock, ssl.SSLSocket)
        self._restart_clock()

    def _restart_clock(self) -> None:
        self.moved_at = time.monotonic()
        self._due = self.moved_at + GRACE_SECONDS

    def _credit(self, moved: int) -> None:
        if moved:
            self.moved_at = time.monotonic()
            self._due += moved / LEAST_BYTES_A_SECOND

    def is_overdue(self, now: float) -> bool:
        """The time that the gateway takes is not the client's."""
        return not self.requests and now > min(self._due, self.moved_at + SILENCE_SECONDS)

    def service(self) -> None:
        with self.requests_lock:
            # A second response would hold this thread until the client had read the first.
            if len(self.requests) > 1:
                self.requests[0].headers["CONNECTION"] = "close"
        self._due = self.moved_at = float("inf")
        super().service()
        self._restart_clock()

    def writable(self) -> bool:
        # While a request's thread sends, the loop could only spin and take the interpreter from it.
        return not self._is_writing and super().writable()

    def write_soon(self, data: bytes) -> int:
        self._is_writing = True
        try:
            return super().write_soon(data)
        finally:
            self._is_writing = False
            if self.total_outbufs_len or self.will_close:
                self.server.pull_trigger()

    def handle_write(self) -> None:
        # One thread serves all connections, and would stay with a quick client until its whole report was sent.
        self._left_of_turn = _TURN_BYTES
        try:
            super().handle_write()
        finally:
            self._left_of_turn = float("inf")

    def handle_read(self) -> None:
        if not self._is_tls:
            super().handle_read()
            return
        assert self.socket
        try:
            data = self.socket.recv(_TLS_RECORD)
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return
        except OSError:
            data = b""
        if not self.received(data):
            self.handle_close()

    def received(self, data: bytes) -> bool:
        self._credit(len(data))
        return super().received(data)

    def send(self, data: bytes, do_close: bool = True) -> int:
        if self._left_of_turn <= 0:
            return 0
        try:
            sent: int = super().send(data, do_close)
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return 0
        except ssl.SSLError:  # TLS reports a client that has gone in a way that waitress does not know.
            if do_close:
                self.handle_close()
            return 0
        self._credit(sent)
        self._left_of_turn -= sent
        return sent


def open_channel(options: ChannelOptions, server: Any, sock: socket, *more: Any, **named: Any) -> None:
    """Never raises, because waitress answers an error here by closing the listener."""
    try:
        context = options.tls()
        if context:  # The first reads make the handshake, so that nothing blocks here.
            sock = context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        Channel(options, server, sock, *more, **named)
    except OSError:  # The client has gone already, which is not worth a line in the log.
        sock.close()
    except Exception:
        log.exception("A connection could not be opened.")
        sock.close()


class _Parser(HTTPRequestParser):
    def __init__(self, options: ChannelOptions, adjustments: Any) -> None:
        super().__init__(adjustments)
        self._options = options

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self._options.may_upload(self.headers):
            self.adj = copy(self.adj)
            self.adj.max_request_body_size = limits.UPLOAD_BYTES
