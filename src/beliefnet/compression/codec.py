"""Between a user's table and the coder, which takes nothing that it could not give back exactly."""

import json
from typing import Any

import numpy as np

from beliefnet.arrays import Array, Bits
from beliefnet.compression import stream
from beliefnet.compression.integers import IntegerNetwork
from beliefnet.limits import check_rows
from beliefnet.models.network import Network
from beliefnet.tables import intake
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows


class Codec:
    def __init__(self, network: Network, encoding: Encoding) -> None:
        if real := [column for column, kind in enumerate(encoding.kinds()) if kind not in ("bernoulli", "categorical")]:
            raise ValueError(
                f"{encoding.form.title(real[0])} has {encoding.kinds()[real[0]]} units, which cannot give its values "
                'back exactly. Only binary and categorical columns can; fit with visible="categorical".'
            )
        self.encoding, self.network = encoding, IntegerNetwork.rounded(network.parameters(), encoding.layout)
        values = [
            [getattr(part, name, np.empty(0)).tolist() for name in ("columns", "off", "on", "values")]
            for part in encoding.parts
        ]
        columns = json.dumps([encoding.form.names, sorted(encoding.form.labels.items()), values])
        self.mark = stream.fingerprint(self.network, columns.encode())

    def compress(self, X: Any, rows: Rows | None, n_particles: int) -> bytes:
        """Compress a table, of which `rows` is the encoded form, or None if it is empty."""
        if rows is not None:
            self._check_exact(X, rows)
        return stream.encode(self.network, self.mark, rows, n_particles)

    def decompress(self, data: bytes) -> Any:
        encoding, header = self.encoding, stream.read_header(data, self.mark)
        check_rows(header.n_rows, encoding.n_columns, are_bits=encoding.is_plain)
        cells = np.empty((header.n_rows, encoding.n_columns), np.uint8 if encoding.is_plain else float)
        for block, states in stream.decode(self.network, header, data):
            cells[block] = self._cells(states)
        return encoding.table(cells)

    def _cells(self, states: Bits) -> Array:
        return states if self.encoding.is_plain else self.encoding.guess(states)

    def _check_exact(self, X: Any, rows: Rows) -> None:
        form = self.encoding.form
        for column, labels in intake.read(X).form.labels.items() if form.labels else ():
            if new := [label for label in labels if label not in form.labels.get(column, [])]:
                name = form.title(column)
                raise ValueError(f"{name} holds {new[0]!r}, which training never showed in that spelling.")
        for first, block in () if rows.state_type == np.uint8 else rows.source.blocks(rows.n_units):
            back = self._cells(self.encoding.encode(block).states.astype(np.uint8, copy=False))
            if len(lost := np.argwhere((back != block) | (np.abs(back) >= 2**53))):
                row, column = lost[0]
                fault = "is missing" if np.isnan(block[row, column]) else f"holds {block[row, column]:g}"
                raise ValueError(
                    f"The cell in {form.name(column)}, row {first + row} (counting from 0) {fault}, which this model "
                    "cannot give back exactly. It can hold bits, and values that training showed."
                )
