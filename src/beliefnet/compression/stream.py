"""The bytes of a compressed table: a header, the coder's words, and a checksum. See docs/file-format.md."""

import hashlib
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.compression import bits_back
from beliefnet.compression.integers import WholeNetwork
from beliefnet.compression.stack import Stack

MAGIC, VERSION = b"BNBB", 1
HEADER, CHECKSUM = struct.Struct("<4sB8sQHI"), struct.Struct("<I")
MOST_PARTICLES = 10_000
LOAN_FOR_A_UNIT = 4  # words that the first rows may borrow; only those that they touch are stored


class Header(NamedTuple):
    magic: bytes
    version: int
    fingerprint: bytes
    n_rows: int
    n_particles: int
    rows_checksum: int


def fingerprint(network: WholeNetwork, columns: bytes) -> bytes:
    """Of all that decoding depends on. `columns` says what the visible units stand for."""
    digest = hashlib.blake2b(columns, digest_size=8)
    for layer in *network.generative, *network.recognition:
        for array in np.array(layer.weights.shape), layer.weights, layer.bias:
            digest.update(array.astype("<i4").tobytes())
    return digest.digest()


def _rows_checksum(block_checksums: list[int]) -> int:
    return zlib.crc32(np.array(block_checksums, "<u4").tobytes())


def encode(network: WholeNetwork, mark: bytes, n_rows: int, take: Callable[[slice], Array], n_particles: int) -> bytes:
    """`take` gives the visible states of some rows."""
    explainer, n_lent = bits_back.explainer_for(network, n_particles), 2 + LOAN_FOR_A_UNIT * sum(network.hidden_sizes)
    loan = np.frombuffer(bits_back.fixed_bytes(b"loan", 4 * n_lent), "<u4")
    stack, checksums = Stack(np.append(loan, 1).astype(np.uint32)), []
    for block in bits_back.blocks(explainer, n_rows):
        bits_back.send(stack, explainer, rows := take(block))
        checksums.append(zlib.crc32(rows.tobytes()))
    header = HEADER.pack(MAGIC, VERSION, mark, n_rows, n_particles, _rows_checksum(checksums))
    body = header + stack.words()[stack.lowest :].astype("<u4").tobytes()
    return body + CHECKSUM.pack(zlib.crc32(body))


def read_header(data: bytes, mark: bytes) -> Header:
    if not data.startswith(MAGIC):
        raise ValueError("The data is not a table that beliefnet has compressed.")
    if len(data) < HEADER.size + CHECKSUM.size:
        raise ValueError("The compressed data is truncated.")
    header = Header(*HEADER.unpack_from(data))
    if CHECKSUM.pack(zlib.crc32(data[: -CHECKSUM.size])) != data[-CHECKSUM.size :]:
        raise ValueError("The compressed data is truncated or damaged: it does not match its checksum.")
    if header.version != VERSION:
        raise ValueError(
            f"The compressed data has version {header.version}, and this release reads {VERSION}. Upgrade."
        )
    if header.fingerprint != mark:
        raise ValueError("The data was compressed with another model. Only that very model can decompress it.")
    if not 1 <= header.n_particles <= MOST_PARTICLES or (len(data) - HEADER.size) % 4:
        raise ValueError("The compressed data is damaged: its header is not valid.")
    return header


def decode(network: WholeNetwork, header: Header, data: bytes) -> Iterator[tuple[slice, Array]]:
    """Blocks of visible states, the last first. They are to be trusted only once all have come."""
    explainer, checksums = bits_back.explainer_for(network, header.n_particles), []
    stack = Stack(np.frombuffer(data[HEADER.size : -CHECKSUM.size], "<u4").astype(np.uint32))
    for block in reversed(list(bits_back.blocks(explainer, header.n_rows))):
        if stack.coder.is_empty():
            raise ValueError("The compressed data is damaged: it ends before its rows do.")
        yield block, (rows := bits_back.receive(stack, explainer, block.stop - block.start))
        checksums.append(zlib.crc32(rows.tobytes()))
    if _rows_checksum(checksums[::-1]) != header.rows_checksum:
        raise ValueError("The compressed data is damaged: its rows do not match their checksum.")
