import sys

from jackstay.cli import main

sys.exit(main())
