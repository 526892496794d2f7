"""Packing of a study's accumulators into state.npz, from which a run resumes."""

import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.status import Status
from ..core.typing import Row
from ..results.accumulator import CellState, SummaryAccumulator
from ..results.serialization import (
    FORMAT_VERSION,
    list_cells,
    list_stored_keys,
    serialize_curve_key,
)
from ..results.study_record import StudyRecord
from .migration import parse_document

# The columns of the array `scalars`. The stored format fixes their order.
_SCALAR_FIELDS = ("origin", "weight", "mean", "root_sum_squares", "minimum", "maximum")


class StoredRun(NamedTuple):
    """A checkpoint: the settings, the curve keys, and the cells by (serialized key, n)."""

    study: Row
    keys: list[Row]
    cells: dict[tuple[str, int], CellState]


def pack_state(record: StudyRecord) -> bytes:
    """Return the content of state.npz, with two accumulators for each row of `record.summary`."""
    parts = [part for cell in record.state for part in (cell.whole_blocks, cell.partial_block)]
    header: Row = {"format": FORMAT_VERSION, "study": record.study}
    header["keys"] = list_stored_keys(record.study, record.summary, record.slopes)
    header["checksums"] = [cell.checksums for cell in record.state]
    header["draw_checksums"] = [part.draw_checksum for part in parts]
    if any(diagnostics := [part.sampler_diagnostics for part in parts]):
        header["sampler_diagnostics"] = diagnostics
    np.savez(
        buffer := io.BytesIO(),
        header=np.frombuffer(json.dumps(header).encode(), np.uint8),
        scalars=[[getattr(part, name) for name in _SCALAR_FIELDS] for part in parts],
        causes=[part.causes for part in parts],
        lengths=[len(part.bins) for part in parts],
        bins=np.concatenate([part.bins for part in parts]),
        bin_weights=np.concatenate([part.bin_weights for part in parts]),
    )
    return buffer.getvalue()


def unpack_state(content: bytes, directory: Path) -> StoredRun:
    """Invert `pack_state`, for any supported format. `directory` is named in errors."""
    with np.load(io.BytesIO(content), allow_pickle=False) as state:
        header = parse_document(state["header"].tobytes(), directory)
        ends = np.cumsum(state["lengths"])[:-1]
        bins, weights = np.split(state["bins"], ends), np.split(state["bin_weights"], ends)
        # Earlier releases had fewer status codes.
        causes = np.pad(state["causes"], ((0, 0), (0, len(Status) - state["causes"].shape[1])))
        draw_checksums = header.get("draw_checksums", [None] * len(bins))
        pairs = header.get("sampler_diagnostics", [None] * len(bins))
        columns = bins, weights, causes, draw_checksums, [pair and tuple(pair) for pair in pairs]
        rows = zip(state["scalars"].tolist(), *columns, strict=True)
        parts = [SummaryAccumulator(*scalars, *arrays) for scalars, *arrays in rows]
    keys = [(serialize_curve_key(key), n) for key, n in list_cells(header["study"], header["keys"])]
    checksums = [pair and tuple(pair) for pair in header.get("checksums", [None] * len(keys))]
    cells = dict(zip(keys, map(CellState, parts[::2], parts[1::2], checksums), strict=True))
    return StoredRun(header["study"], header["keys"], cells)
