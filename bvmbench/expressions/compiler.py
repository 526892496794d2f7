"""Compiles expression graphs to a tape of register instructions for `kernels.interpreter`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..core.typing import Array
from ..kernels import interpreter
from ..kernels.dtypes import VECTOR_BLOCK_SIZE, allocate_aligned
from ..numerics.linalg import as_contiguous
from .graph import SYMBOL, Node, iterate_nodes

_CONSTANT_STAGE, _LANE_STAGE, _ITEM_STAGE, _BROADCAST_STAGE, _MIXED_STAGE = _STAGES = range(5)


class Program:
    """A compiled tape, which hoists each instruction out of the loops on which it does not depend.

    Parameters
    ----------
    outputs : dict
        The expression of each output index.
    lanes, items : sequence of str
        The symbols that vary along the vector lanes, and those that vary in the scalar loop.
    columns : set of str
        The symbols that are observations.
    """

    def __init__(
        self, outputs: dict[int, Node], lanes: Sequence[str], items: list[str], columns: set[str]
    ) -> None:
        self._lanes, self._items, self._columns = list(lanes), items, columns
        visited: set[Node] = set()
        steps: list[tuple[Node, int | None]] = []  # nodes, each with its index if it is an output
        for index, root in outputs.items():
            steps += [*((x, None) for x in iterate_nodes(root, visited)), (root, index)]
        self._use_counts: Counter[Node] = Counter()
        self._pinned: set[Node] = set()  # read by a later stage, which may run many times
        for x, output in steps:
            stage, operands = self._get_operands(x, output)
            self._use_counts.update(operands)
            self._pinned.update(node for node in operands if self._get_stage(node) != stage)
        self._tapes: list[list[tuple[int, ...]]] = [[] for _ in _STAGES]
        self._free_registers: list[list[int]] = [[] for _ in _STAGES]
        self._registers: dict[Node, int] = {}
        self._constants: list[float] = []
        self._register_count = 0
        for x, output in steps:
            self._emit_instruction(x, output)
        tape = np.array([(*row, 0, 0)[:5] for rows in self._tapes for row in rows], np.int64)
        stage_ends = np.cumsum([len(rows) for rows in self._tapes])
        self._code = tape.reshape(-1, 5), stage_ends, np.array(self._constants, float)[:, None]

    def _get_stage(self, x: Node) -> int:
        if x.symbols.isdisjoint(self._items):
            return _LANE_STAGE if x.symbols else _CONSTANT_STAGE
        return _ITEM_STAGE if x.symbols.isdisjoint(self._lanes) else _MIXED_STAGE

    def _get_operands(self, x: Node, output: int | None) -> tuple[int, tuple[Node, ...]]:
        """Return the stage of a step and the nodes that the step reads."""
        return (self._get_stage(x), x.arguments) if output is None else (_MIXED_STAGE, (x,))

    def _encode_operation(self, x: Node, sources: list[int]) -> tuple[int, ...]:
        """Return the opcode of `x` and its operand fields, given its arguments' registers."""
        if x.operation == interpreter.CONSTANT:
            self._constants.append(x.payload)
            return x.operation, len(self._constants) - 1
        if x.operation == SYMBOL and x.payload in self._lanes:
            return interpreter.LANE, self._lanes.index(x.payload)
        if x.operation == SYMBOL:
            return interpreter.ITEM, self._items.index(x.payload)
        # A probability that rounds to zero must not turn 0·log p into NaN; an observation may.
        if x.operation == interpreter.LOG and x.symbols <= self._columns:
            return interpreter.STRICT_LOG, *sources
        return x.operation, *sources, *([x.payload] if len(sources) == 1 else [])

    def _emit_instruction(self, x: Node, output: int | None) -> None:
        stage, operands = self._get_operands(x, output)
        sources, free = [self._registers[node] for node in operands], self._free_registers[stage]
        if output is not None:
            self._tapes[stage].append((interpreter.OUTPUT, output, *sources))
        else:
            if not free:
                free.append(self._register_count)
                self._register_count += 1
            self._registers[x] = target = free.pop()
            opcode, *fields = self._encode_operation(x, sources)
            self._tapes[stage].append((opcode, target, *fields))
            if stage == _ITEM_STAGE and x in self._pinned:
                self._tapes[_BROADCAST_STAGE].append((interpreter.BROADCAST, target, 0))
        for node in operands:
            self._use_counts[node] -= 1
            if not self._use_counts[node] and node not in self._pinned:
                free.append(self._registers[node])

    def execute_tape(
        self, lanes: tuple[Array, Array], items: tuple[Array, Array], sum_lanes: bool, width: int
    ) -> Array:
        """Return `width` outputs (R, width, position), summed over the lanes or over the items.

        `lanes` and `items` each pair an array (row, symbol, position) with R indices of its rows.
        """
        out = np.zeros((len(lanes[1]), width, (items if sum_lanes else lanes)[0].shape[2]))
        inputs = as_contiguous(lanes[0]), lanes[1], as_contiguous(items[0]), items[1]
        registers = allocate_aligned(self._register_count, VECTOR_BLOCK_SIZE)
        interpreter.execute_tape(*self._code, *inputs, sum_lanes, registers, out)
        return out
