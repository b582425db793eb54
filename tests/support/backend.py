"""`backend.py NAME`: on port 8080, answers HTTP with its name (and /big with 100 MB), and echoes UDP."""

import random
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def big():
    return random.Random(0).randbytes(10**6) * 100


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = big() if self.path == "/big" else sys.argv[1].encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    threading.Thread(target=ThreadingHTTPServer(("", 8080), Handler).serve_forever, daemon=True).start()
    echo = socket.socket(type=socket.SOCK_DGRAM)
    echo.bind(("", 8080))
    while True:
        echo.sendto(*echo.recvfrom(65536))
