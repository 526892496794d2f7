"""The output directory of a comparison: its document and its density grids."""

import io
import json
from pathlib import Path

import numpy as np

from ..core.typing import Row, StrPath
from ..results.density_grids import DensityGrids
from ..results.serialization import FORMAT_VERSION
from .manifest import COMPARISON_FILE, STUDY_FILE, parse_verified_file
from .migration import parse_comparison_document

DENSITY_GRIDS_FILE = "densities.npz"


def pack_density_grids(grids: DensityGrids) -> bytes:
    """Return the content of densities.npz."""
    header = {"format": FORMAT_VERSION, "parameters": grids.parameters, "theta0": grids.theta0}
    header |= {"names": list(grids.densities[0,]), "kept": list(grids.grids)}
    arrays = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    for index, (marginal, grid) in enumerate(grids.grids.items()):
        arrays[f"grid{index}"] = grid
        arrays[f"densities{index}"] = np.array(list(grids.densities[marginal].values()))
    np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def _unpack_density_grids(content: bytes, directory: Path) -> DensityGrids:
    grids, densities = {}, {}
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes())
        for index, marginal in enumerate(map(tuple, header["kept"])):
            grids[marginal], values = arrays[f"grid{index}"], arrays[f"densities{index}"]
            densities[marginal] = dict(zip(header["names"], values, strict=True))
    return DensityGrids(header["parameters"], grids, densities, header["theta0"])


def load_comparison(directory: StrPath) -> Row | None:
    """Return the content of compare.json, or None if `directory` has a study or no comparison."""
    if Path(directory, STUDY_FILE).exists() or not Path(directory, COMPARISON_FILE).exists():
        return None
    return parse_verified_file(Path(directory, COMPARISON_FILE), parse_comparison_document)


def load_density_grids(directory: StrPath) -> DensityGrids | None:
    """Return the density grids of the comparison in `directory`, or None if there are none."""
    if load_comparison(directory) and (path := Path(directory, DENSITY_GRIDS_FILE)).exists():
        return parse_verified_file(path, _unpack_density_grids)
    return None
