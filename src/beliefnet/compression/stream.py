"""The bytes of a compressed table: a header, the coder's words, and a checksum. See docs/file-format.md."""

import hashlib
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beliefnet.arrays import Bits
from beliefnet.compression import bits_back
from beliefnet.compression.integers import IntegerNetwork
from beliefnet.compression.stack import Stack
from beliefnet.tables.rows import Rows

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


def fingerprint(network: IntegerNetwork, columns: bytes) -> bytes:
    """Hash all that decoding depends on. `columns` says what the visible units stand for."""
    digest = hashlib.blake2b(columns, digest_size=8)
    for layer in *network.generative, *network.recognition, *(x.links for x in network.generative if x.links):
        for array in np.array(layer.weights.shape), layer.weights, layer.bias:
            digest.update(array.astype("<i4").tobytes())
    return digest.digest()


def _rows_checksum(block_checksums: list[int]) -> int:
    return zlib.crc32(np.array(block_checksums, "<u4").tobytes())


def encode(network: IntegerNetwork, mark: bytes, rows: Rows | None, n_particles: int) -> bytes:
    posterior, n_rows = bits_back.posterior_for(network, n_particles), len(rows or ())
    n_lent = 2 + LOAN_FOR_A_UNIT * sum(network.hidden_sizes)
    loan = np.frombuffer(bits_back.fixed_bytes(b"loan", 4 * n_lent), "<u4")
    stack, checksums = Stack(np.append(loan, 1).astype(np.uint32)), []
    for block in bits_back.blocks(posterior, n_rows):
        assert rows is not None
        bits_back.send(stack, posterior, bits := rows.take(block).states.astype(np.uint8, copy=False))
        checksums.append(zlib.crc32(bits.tobytes()))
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
        fault = f"The compressed data has version {header.version}, and this release reads {VERSION}."
        raise ValueError(f"{fault} Upgrade.")
    if header.fingerprint != mark:
        raise ValueError("The data was compressed with another model. Only that very model can decompress it.")
    if not 1 <= header.n_particles <= MOST_PARTICLES or (len(data) - HEADER.size) % 4:
        raise ValueError("The compressed data is damaged: its header is not valid.")
    return header


def decode(network: IntegerNetwork, header: Header, data: bytes) -> Iterator[tuple[slice, Bits]]:
    """Yield blocks of visible states, the last first. They are to be trusted only once all have come."""
    posterior, checksums = bits_back.posterior_for(network, header.n_particles), []
    stack = Stack(np.frombuffer(data[HEADER.size : -CHECKSUM.size], "<u4").astype(np.uint32))
    for block in reversed(list(bits_back.blocks(posterior, header.n_rows))):
        if stack.is_empty:
            raise ValueError("The compressed data is damaged: it ends before its rows do.")
        yield block, (rows := bits_back.receive(stack, posterior, block.stop - block.start))
        checksums.append(zlib.crc32(rows.tobytes()))
    if _rows_checksum(checksums[::-1]) != header.rows_checksum:
        raise ValueError("The compressed data is damaged: its rows do not match their checksum.")
