"""Counts the bytes of a file on a device."""

import sys

from ._histogram.command import main

if __name__ == "__main__":
    sys.exit(main())
