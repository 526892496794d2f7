"""The values of individual replicates (`keep_values`): one .npy file for each curve and size."""

import hashlib
import io
import os
import re
import tokenize
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from ..core.status import REPLICATE_VALUE_DTYPE
from ..core.typing import Array, Row, StrPath
from ..results.accumulator import CellState
from ..results.serialization import as_float, serialize_curve_key
from ..results.study_record import StudyRecord
from .atomic_files import translate_write_errors
from .manifest import PARSE_ERRORS, DamagedFileError, resolve_inside

VALUES_DIRECTORY = "values"
_CHUNK_LENGTH = 1 << 20
_RECORD_SIZE = REPLICATE_VALUE_DTYPE.itemsize


def _build_header(record_count: int) -> bytes:
    """Return the .npy header. NumPy pads it, so its length does not depend on `record_count`."""
    fields = {"descr": REPLICATE_VALUE_DTYPE.descr, "fortran_order": False}
    npy.write_array_header_1_0(buffer := io.BytesIO(), fields | {"shape": (record_count,)})
    return buffer.getvalue()


_HEADER_SIZE = len(_build_header(0))


def get_value_file_name(key: Row, n: int) -> str:
    """Return the name of the curve's file at size `n`, relative to the output directory."""
    digest = hashlib.sha256(serialize_curve_key(key).encode()).hexdigest()[:12]
    return f"{VALUES_DIRECTORY}/{key['metric']}-{digest}-n{n}.npy"


def list_value_files(directory: Path) -> list[Path]:
    """Return the files in `directory` with a name that `get_value_file_name` can generate.

    The name identifies them, because they are written before any checkpoint or manifest lists them.
    """
    paths = resolve_inside(directory, VALUES_DIRECTORY).glob("*.npy")
    return [path for path in paths if re.fullmatch(r".+-[0-9a-f]{12}-n\d+", path.stem)]


def get_value_path(directory: StrPath, key: Row, n: int) -> Path:
    return resolve_inside(Path(directory), get_value_file_name(key, n))


def map_records(path: Path) -> Array:
    """Memory-map the records of a value file. A missing or malformed file has no records."""
    with suppress(*PARSE_ERRORS, SyntaxError, tokenize.TokenError), open(path, "rb") as file:
        npy.read_magic(file)
        (count,), _, dtype = npy.read_array_header_1_0(file)
        if (dtype, file.tell()) == (REPLICATE_VALUE_DTYPE, _HEADER_SIZE):
            count = min(count, (path.stat().st_size - _HEADER_SIZE) // _RECORD_SIZE)
            return np.memmap(path, REPLICATE_VALUE_DTYPE, "r", _HEADER_SIZE, (count,))
    return np.empty(0, REPLICATE_VALUE_DTYPE)


def _has_summary(records: Array, count: int, undefined_count: int, mean: float) -> bool:
    """Check the first `count` records against their summary, for runs that store no CRC."""
    total = magnitude = 0.0
    value_count = status_count = 0
    for start in range(0, count, _CHUNK_LENGTH):
        chunk = records[start : min(start + _CHUNK_LENGTH, count)]
        defined = chunk["value"][~np.isnan(chunk["value"])]
        total, magnitude = total + float(defined.sum()), magnitude + float(abs(defined).sum())
        value_count += len(defined)
        status_count += int(np.count_nonzero(chunk["cause"]))
    has_mean = not np.isfinite(mean) or abs(total - mean * value_count) <= 1e-10 * magnitude
    return len(records) >= count and status_count == undefined_count and has_mean


def verify_records(records: Array, cell: CellState) -> CellState:
    """Return the part of `cell` whose `records` are intact: all, the complete blocks, or none."""
    complete_count, count = int(cell.whole_blocks.count), int(cell.count)
    complete_crc = zlib.crc32(records[:complete_count].view(np.uint8).data)
    total_crc = zlib.crc32(records[complete_count:count].view(np.uint8).data, complete_crc)
    if cell.checksums is None:
        total = cell.get_total()
        mean = total.origin + total.mean if total.weight else np.nan
        is_intact = _has_summary(records, count, int(total.causes[1:].sum()), mean)
        return replace(cell, checksums=(complete_crc, total_crc)) if is_intact else CellState()
    if cell.checksums == (complete_crc, total_crc):
        return cell
    if cell.checksums[0] == complete_crc:
        return CellState(cell.whole_blocks, checksums=(complete_crc, complete_crc))
    return CellState()


class ReplicateValueStore:
    """The writer of the value files in the output directory `out`."""

    def __init__(self, out: StrPath) -> None:
        self.out, self._record_counts = out, dict[Path, int]()

    def write_records(self, key: Row, n: int, start: int, records: Array) -> None:
        """Write `records` of the curve `key` at size `n`, from the replicate index `start`."""
        path = get_value_path(self.out, key, n)
        with translate_write_errors(self.out):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            with open(path, "r+b") as file:
                file.seek(_HEADER_SIZE + start * _RECORD_SIZE)
                file.write(records.tobytes())
        self._record_counts[path] = start + len(records)

    def flush_records(self) -> None:
        """Update the headers and sync. A checkpoint may count only values that are on disk."""
        for path, count in self._record_counts.items():
            with translate_write_errors(self.out), open(path, "r+b") as file:
                file.write(_build_header(count))
                file.flush()
                os.fsync(file.fileno())
        self._record_counts.clear()


def read_records(record: StudyRecord, row_index: int) -> Array:
    """Return the stored records of `record.summary[row_index]`, after verifying their checksum."""
    assert record.output_directory
    row = record.summary[row_index]
    records = map_records(get_value_path(record.output_directory, row, row["n"]))
    if record.state:
        cell = record.state[row_index]
        is_intact = verify_records(records, cell).count == cell.count
    else:
        summary = row["replicates"], row["undefined"], as_float(row["mean"])
        is_intact = _has_summary(records, *summary)
    if not is_intact:
        name = get_value_file_name(row, row["n"])
        problem = f"{name} is missing or damaged; run the study's command again to recompute it"
        raise DamagedFileError("directory", str(record.output_directory), problem)
    return records[: row["replicates"]]
