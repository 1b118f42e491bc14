"""Grey PNG files. Pillow writes the same format, but its zlib is several times slower."""

import struct

import numpy as np
from isal import isal_zlib

from ravengen.arrays import Array


def encode_png(image: Array) -> bytes:
    height, width = image.shape
    # Every line starts with its filter type, and 0 is none.
    lines = np.zeros((height, width + 1), dtype=np.uint8)
    lines[:, 1:] = image
    chunks = (
        b"IHDR" + struct.pack(">IIB4x", width, height, 8),
        b"IDAT" + isal_zlib.compress(lines, 1),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", isal_zlib.crc32(chunk))
        for chunk in chunks
    )
