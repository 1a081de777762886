"""A provider that honours each query and costs almost no time: provider.py FOLDER KIND TITLES SEED.

It writes a query's reply to a file when it is first asked, and sends that file from then on.
"""

import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from inputs import prepared

_CHOOSING = ("data_type", "metric_type", "access_method", "attributes_to_show")
_preparing = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        query = {name: value for name, value in parse_qsl(urlsplit(self.path).query) if name in _CHOOSING}
        if sys.argv[2].startswith("five-year"):  # It has one metric, like a provider that counts no others.
            query = {}
        with _preparing:
            reply = prepared(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), query)
        self.send_response(200)
        self.send_header("Content-Length", str(reply.stat().st_size))
        self.end_headers()
        with reply.open("rb") as file:
            self.connection.sendfile(file)

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.socket.listen(128)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
