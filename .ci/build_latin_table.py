"""Writes the table of each character's Latin letters, from the data of the AnyAscii package.

Saved models depend on the table, so a new table is a new tokeniser version beside the old one.
"""

import re
import sys

import numpy as np
from anyascii import __version__, anyascii


def main(path):
    assert __version__ == "0.3.3"
    spellings = [re.sub("[^a-z0-9]", "", anyascii(chr(point)).lower()) for point in range(0x110000)]
    letters = np.frombuffer("".join(spellings).encode(), np.uint8)
    np.savez_compressed(path, lengths=np.uint8(list(map(len, spellings))), letters=letters)


if __name__ == "__main__":
    main(sys.argv[1])
