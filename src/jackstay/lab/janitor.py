"""`python -m jackstay.lab.janitor FOLDER`, with the line to the site's owner as standard input."""

import socket
import sys
from pathlib import Path

from jackstay.lab.site import Site

if __name__ == "__main__":
    Site(Path(sys.argv[1])).guard(socket.socket(fileno=0))
