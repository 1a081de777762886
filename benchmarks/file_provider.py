"""A provider that costs almost no time: it answers every request with one file."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

REPLY = Path(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", str(REPLY.stat().st_size))
        self.end_headers()
        with REPLY.open("rb") as file:
            self.connection.sendfile(file)

    def log_message(self, *_: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
server.socket.listen(128)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
