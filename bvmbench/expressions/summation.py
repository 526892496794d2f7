"""An expression in parameters and data columns, summed over observations."""

import threading
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.caching import cached_property
from ..core.typing import Array
from ..numerics.polynomials import get_monomial_basis
from .compiler import Program
from .graph import ZERO, Node, split_terms
from .kinks import smooth_kinks
from .taylor import derive_taylor_series

_GRAPH_LOCK = threading.Lock()  # interning nodes is not thread-safe


@dataclass(eq=False)
class SummedExpression:
    """The sum of `expression` over observations, and its Taylor series in `parameters`.

    `data` arguments have the axes (data set, column, observation), and `rows` (R,) indexes their
    data sets. In `theta` arguments, the values of `hyperparameters` follow those of `parameters`;
    no derivatives are taken with respect to them. Terms without a parameter are dropped unless
    `include_constant_terms` is true.
    """

    expression: Node
    parameters: tuple[str, ...]
    columns: tuple[str, ...]
    include_constant_terms: bool = False
    hyperparameters: tuple[str, ...] = ()
    _programs: dict[object, Program] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def smoothed(self) -> "SummedExpression":
        """The expression with one smoothing width, a hyperparameter, for each of its kinks."""
        with _GRAPH_LOCK:
            expression, width_names = smooth_kinks(self.expression, self.parameters)
        return replace(self, expression=expression, hyperparameters=width_names)

    @property
    def kink_count(self) -> int:
        """The number of distinct `abs` calls whose argument depends on a parameter."""
        return len(self.smoothed.hyperparameters)

    def _derive_coefficients(self, degree: int) -> dict[int, Node]:
        """Return the nonzero Taylor coefficients up to `degree`, by monomial index."""
        powers = get_monomial_basis(len(self.parameters), degree).powers
        coefficients: dict[int, Node] = {}
        for term in split_terms(self.expression):
            is_absent = [name not in term.symbols for name in self.parameters]
            if all(is_absent) and not self.include_constant_terms:
                continue
            indices = np.flatnonzero(~powers[:, is_absent].any(axis=1)).tolist()
            multi_indices = list(map(tuple, powers[indices].tolist()))
            series = derive_taylor_series(term, self.parameters, multi_indices)
            for m, node in zip(indices, series, strict=True):
                coefficients[m] = coefficients.get(m, ZERO) + node
        return {m: node for m, node in sorted(coefficients.items()) if node is not ZERO}

    def _get_program(self, degree: int, lanes: tuple[str, ...]) -> Program:
        with _GRAPH_LOCK:
            if (degree, lanes) not in self._programs:
                symbols = self.parameters + self.hyperparameters + self.columns
                items = [name for name in symbols if name not in lanes]
                outputs = self._derive_coefficients(degree)
                self._programs[degree, lanes] = Program(outputs, lanes, items, set(self.columns))
        return self._programs[degree, lanes]

    def _count_monomials(self, degree: int) -> int:
        return len(get_monomial_basis(len(self.parameters), degree).powers)

    def evaluate_log_density(self, theta: Array, data: Array, rows: Array) -> Array:
        """Return the sums (R, K) at `theta` (R, p, K), with −inf in place of NaN."""
        program = self._get_program(0, self.parameters + self.hyperparameters)
        sums = program.execute_tape((theta, np.arange(len(rows))), (data, rows), False, 1)[:, 0]
        return np.fmax(sums, -np.inf, out=sums)

    def compute_taylor_series(self, theta: Array, data: Array, rows: Array, degree: int) -> Array:
        """Return the Taylor coefficients (R, M) of each row's sum at `theta` (R, p)."""
        if data.shape[2] == 1:
            return self.compute_pointwise_series(theta.T, data[rows, :, 0].T, degree).T.copy()
        program, width = self._get_program(degree, self.columns), self._count_monomials(degree)
        items = theta[:, :, None], np.arange(len(rows))
        return program.execute_tape((data, rows), items, True, width)[:, :, 0]

    def compute_pointwise_series(self, theta: Array, observations: Array, degree: int) -> Array:
        """Return the coefficients (M, n) of `observations` (column, n) at `theta` (p, n or 1)."""
        theta = np.broadcast_to(theta, (len(theta), observations.shape[1]))
        program = self._get_program(degree, self.parameters + self.hyperparameters + self.columns)
        rows = np.zeros(1, np.intp)
        lanes, items = (np.vstack([theta, observations])[None], rows), (np.empty((1, 0, 1)), rows)
        return program.execute_tape(lanes, items, False, self._count_monomials(degree))[0]
