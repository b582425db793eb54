"""`server.py TEXT`: answers both HTTP and UDP on port 8080 with the text."""

import socket
import sys
import threading
from wsgiref.simple_server import make_server

TEXT = sys.argv[1].encode()


def page(_, start_response):
    start_response("200 OK", [])
    return [TEXT]


threading.Thread(target=make_server("", 8080, page).serve_forever).start()
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 8080))
while True:
    datagrams.sendto(TEXT, datagrams.recvfrom(100)[1])
