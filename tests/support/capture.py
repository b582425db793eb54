"""`capture.py INTERFACE`: prints each frame that passes, in hexadecimal, after an empty line that says it listens."""

import socket
import sys

EVERYTHING = 3

tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
tap.bind((sys.argv[1], EVERYTHING))
print(flush=True)
while True:
    print(tap.recv(1 << 17).hex(), flush=True)
