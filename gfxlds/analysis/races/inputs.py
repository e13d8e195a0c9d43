"""The kernel inputs that the race check varies, and how scalars depend on them.

It also estimates after how many loop iterations the scalars repeat.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import lcm
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.ir import BlockArgument, Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.integers import constant_of, signed, width
from gfxlds.analysis.ir.scalars import Instance, definitions, formula_of
from gfxlds.analysis.races.relevance import Slice, inputs_of
from gfxlds.dialects import scf, tt
from gfxlds.dialects.common import position_of
from gfxlds.dialects.traits import control_operands

_DIVISIONS = (
    arith.DivSIOp,
    arith.DivUIOp,
    arith.FloorDivSIOp,
    arith.CeilDivSIOp,
    arith.CeilDivUIOp,
)


@dataclass(eq=False)
class Input:
    """A kernel argument, a program id, a grid size, or a loop bound that is loaded from memory."""

    name: str
    bits: int
    divisibility: int = 1
    values: list[SSAValue] = field(default_factory=list[SSAValue])
    """The SSA values that hold the input."""

    @property
    def op(self) -> Operation | None:
        owner = self.values[0].owner
        return owner if isinstance(owner, Operation) else None

    @property
    def is_loaded(self) -> bool:
        from_grid = isinstance(self.op, tt.GetProgramIdOp | tt.GetNumProgramsOp)
        return self.op is not None and not from_grid

    @property
    def maximum(self) -> int:
        """The largest value that the race check tries for this kernel input.

        It is kept small so that the kernel's sums and products do not overflow.
        """
        return min(1 << 20, (1 << self.bits - 1) - 1) or 1


Arguments = Mapping[Input, int]


def find_inputs(function: Operation, relevant: Slice) -> dict[SSAValue, Input]:
    """Map SSA values to the kernel inputs that they hold, such as arguments and program ids.

    Loop bounds that are loaded from addresses computed in the same way count as one input.
    """
    loops = [op for op in relevant.ops if isinstance(op, scf.ForOp)]
    bounds = (bound for loop in loops for bound in control_operands(loop))
    in_bounds = set(flow.backward_slice(bounds, inputs_of))
    inputs: dict[object, Input] = {}
    for value in relevant.values:
        bits, owner = width(value.type), value.owner
        if not bits or isinstance(value.type, TensorType) or inputs_of(value):
            continue
        if flow.is_function_argument(value) and value.block.parent_op() is function:
            key = value
            name = value.name_hint or f"argument {value.index}"
            source = Input(name, bits, _divisibility(function, value.index))
        elif isinstance(owner, tt.GetProgramIdOp | tt.GetNumProgramsOp):
            key = _grid_name(owner, isinstance(owner, tt.GetProgramIdOp))
            source = Input(key, bits)
        elif value in in_bounds and isinstance(owner, Operation) and _is_load(owner):
            key = _expression_key(value, depth=8)
            source = Input(f"the value of line {position_of(owner).line}", bits)
        else:
            continue
        inputs.setdefault(key, source).values.append(value)
    return {value: source for source in inputs.values() for value in source.values}


def input_values(arguments: Arguments) -> dict[SSAValue, int]:
    return {
        value: signed(number, source.bits)
        for source, number in arguments.items()
        for value in source.values
    }


def within_grid(arguments: Arguments) -> Arguments:
    """Return the arguments with each grid size raised, if need be, to exceed its program id."""
    least = {
        _grid_name(source.op, is_id=False): number + 1
        for source, number in arguments.items()
        if isinstance(source.op, tt.GetProgramIdOp)
    }
    raised = dict(arguments)
    for source, number in arguments.items():
        if isinstance(source.op, tt.GetNumProgramsOp):
            raised[source] = max(number, least.get(source.name, 1))
    return raised


def _grid_name(op: tt.GetProgramIdOp | tt.GetNumProgramsOp, is_id: bool) -> str:
    return f"{'program_id' if is_id else 'num_programs'}({op.axis.value.data})"


def _is_load(op: Operation) -> bool:
    """Return whether an op has operands but, like a load, cannot be evaluated statically."""
    return bool(op.operands) and not formula_of(op)


def _divisibility(function: Operation, index: int) -> int:
    attributes = cast(tt.FuncOp, function).arg_attrs
    divisor = attributes.data[index].data.get("tt.divisibility") if attributes else None
    return max(divisor.value.data, 1) if isinstance(divisor, IntegerAttr) else 1


def _expression_key(value: SSAValue, depth: int) -> object:
    """Return a key that is equal for values computed by the same ops from the same inputs.

    The values may be in different regions. Operands are compared only `depth` levels deep.
    """
    while not isinstance(value.owner, Operation) and len(passed := flow.sources(value)) == 1:
        value = passed[0]
    if not isinstance(op := value.owner, Operation):
        return value if flow.is_function_argument(value) else None
    operands = (_expression_key(operand, depth - 1) for operand in op.operands) if depth else ()
    return op.name, str(op.properties), *operands


class Probe:
    """A function from a kernel's inputs to the values of some chosen scalars.

    The scalars are evaluated in the first iteration of every loop.
    """

    def __init__(self, wanted: Sequence[SSAValue], inputs: Mapping[SSAValue, Input]) -> None:
        self.inputs: dict[Input, None] = {}
        self.constants: set[int] = set()
        self.varies = False
        """Whether the probed scalars may change after the first iteration of a loop."""
        self._code: list[tuple[Input | None, Callable[..., int], list[int]]] = []
        indices: dict[Instance, int] = {}
        roots: list[Instance] = [(value, ()) for value in wanted]
        for instance, operands, compute in definitions(roots, lambda key: key[0] in inputs):
            if source := inputs.get(instance[0]):
                self.inputs[source] = None
            elif not operands:
                self.constants.add(abs(compute()))
            elif _is_carried(instance[0]):
                self.varies = True
            indices[instance] = len(self._code) + 1
            self._code.append((source, compute, [indices.get(key, 0) for key in operands]))
        self._wanted = [indices[root] for root in roots]

    def __call__(self, arguments: Arguments) -> list[int]:
        values = [0]
        for source, compute, indices in self._code:
            values.append(arguments[source] if source else compute(*[values[i] for i in indices]))
        return [values[index] for index in self._wanted]

    def holds(self, arguments: Arguments) -> bool:
        return bool(self(arguments)[0])


def _is_carried(value: SSAValue) -> bool:
    return isinstance(value, BlockArgument) and len(inputs_of(value)) > 1


def recurrence(values: Sequence[SSAValue]) -> tuple[int, int]:
    """Estimate after how many loop iterations `values` start to repeat, and their period.

    The estimate comes from the constants in remainders, bit masks and comparisons.
    """
    onset, periods = 0, [1]
    for value, iterations in _iterations_per_step(values).items():
        op = value.owner
        if not isinstance(op, (arith.RemSIOp, arith.RemUIOp, arith.AndIOp, arith.CmpiOp)):
            continue
        span = max(abs(constant_of(operand) or 0) for operand in op.operands) * iterations
        if not span or width(op.operands[0].type) == 1:
            continue
        if isinstance(op, arith.AndIOp):
            periods.append(1 << span.bit_length())
        elif not isinstance(op, arith.CmpiOp) or _resets_a_counter(op):
            periods.append(span)
        else:
            onset = max(onset, span + 1)
    return onset, lcm(*periods)


def _iterations_per_step(values: Sequence[SSAValue]) -> dict[SSAValue, int]:
    """Return, for each integer that changes in a loop, the most iterations between two changes."""
    users: dict[SSAValue, list[SSAValue]] = defaultdict(list)
    for value in values:
        for operand in inputs_of(value):
            users[operand].append(value)
    pending = list(filter(_is_carried, values))
    iterations = dict.fromkeys(pending, 1)
    for value in pending:
        for user in users[value]:
            if user not in iterations and width(user.type):
                iterations[user] = iterations[value] * _divisor(user)
                pending.append(user)
    return iterations


def _divisor(value: SSAValue) -> int:
    """Return the constant by which a value's op divides, or 1."""
    op = value.owner
    if isinstance(op, (arith.ShRSIOp, arith.ShRUIOp)):
        return 1 << min(max(constant_of(op.rhs) or 0, 0), 32)
    return max(constant_of(op.rhs) or 1, 1) if isinstance(op, _DIVISIONS) else 1


def _resets_a_counter(test: arith.CmpiOp) -> bool:
    """Return whether a comparison wraps a counter, as in `select(x + 1 < 3, x + 1, 0)`."""
    users = (use.operation for use in test.result.uses)
    return any(isinstance(user, arith.SelectOp) and test.lhs in user.operands for user in users)
