"""Compile every GPU kernel to PTX, which needs no driver. Run by test_cuda.py."""

import sys

import numpy as np
from numba import cuda, typeof

from bvmbench.kernels import cuda as kernels
from bvmbench.kernels.dtypes import DENSITY, MESH, PANEL


def make_array(dimensions, dtype=float):
    return np.empty((2,) * dimensions, dtype)


DENSITIES, WORKSPACE = (
    (make_array(1, DENSITY), make_array(3)),
    (make_array(1, MESH), make_array(2, PANEL)),
)
DATA = (0, make_array(3), make_array(1, np.intp), make_array(3))
ARGUMENTS = {
    "distances": (0, *DENSITIES, *DENSITIES, *WORKSPACE, make_array(2)),
    "summaries": (0, *DENSITIES, 0.0, make_array(1), *WORKSPACE, make_array(2)),
    "likelihoods": (*DATA, make_array(3), make_array(2)),
    "expansion": (*DATA, make_array(2, np.intp), 0, make_array(3), make_array(3)),
    "reduction": (make_array(3), make_array(2)),
}

if __name__ == "__main__":
    capability = (9, 0)
    cuda.dispatcher.get_current_device = lambda: type(
        "Device", (), {"compute_capability": capability}
    )
    for name in sys.argv[1:] or ARGUMENTS:
        kernel = getattr(kernels, f"run_{name}").py_func
        ptx, _ = cuda.compile_ptx(kernel, tuple(map(typeof, ARGUMENTS[name])), cc=capability)
        print(name, ".entry" in ptx, ptx.count(".f64"), ptx.count("fma.rn.f32"))
