"""The CRC-32C that a run of TFRecord frames must have, worked out from the checksums in them.

It lets one library call check a whole batch; a call per record would fight for the GIL.
A CRC is linear: that of two parts is the first's, times x to the power of the second's length in
bits, plus the second's. So the parts' own checksums combine without their bytes being read.
"""

from graphfeed.kernels.jit import Array, I, kernel

_POLYNOMIAL, _ALL, _MASK = 0x82F63B78, 0xFFFFFFFF, 0xA282EAD8


@kernel
def _times(a: int, b: int) -> int:
    """The product of two polynomials, whose highest bit is the lowest power."""
    product = 0
    for bit in range(31, -1, -1):
        product ^= b & -((a >> bit) & 1)
        b = (b >> 1) ^ (_POLYNOMIAL & -(b & 1))
    return product


@kernel
def fill_shifts(out: Array) -> None:
    """`out[k, n]` is the factor that moves a CRC past `n * 256**k` bytes."""
    step = 1 << 23
    for k in range(len(out)):
        out[k, 0] = 1 << 31
        for n in range(1, 256):
            out[k, n] = _times(out[k, n - 1], step)
        step = _times(out[k, 255], step)


@kernel
def _past_part(crc: int, data: Array, stop: int, length: int, shifts: Array) -> int:
    """The CRC after `length` more bytes, and the masked checksum that follows them at `stop`."""
    word = 0
    for at in range(4):
        word |= I(data[stop + at]) << 8 * at
    rotated = (word - _MASK) & _ALL
    for k in range(len(shifts)):
        digit = (length >> 8 * k) & 255
        if digit != 0:
            crc = _times(crc, shifts[k, digit])
    crc ^= (rotated >> 17 | rotated << 15) & _ALL
    return _times(crc ^ _ALL ^ word, shifts[0, 4]) ^ _ALL


@kernel
def claimed_crc(data: Array, offsets: Array, shifts: Array) -> int:
    """Frame `r` is `data[offsets[r]:offsets[r + 1]]`, and has at least its 16 bytes of framing."""
    crc = I(0)
    for r in range(len(offsets) - 1):
        start, stop = offsets[r], offsets[r + 1]
        crc = _past_part(crc, data, start + 8, 8, shifts)
        crc = _past_part(crc, data, stop - 4, stop - start - 16, shifts)
    return crc
