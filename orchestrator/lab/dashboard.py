"""Somebody else's web service, which the lab copies and runs to hold a port: `dashboard.py PORT`."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # Every route answers 200, /health included.
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<h1>Team dashboard</h1>\n")


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print("Dashboard is listening", flush=True)
        server.timeout = 0.2
        while Path(__file__).exists():
            server.handle_request()
