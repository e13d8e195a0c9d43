"""What a trace depends on that the kernel does not fix, and values as functions of that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast

from xdsl.dialects.builtin import IntegerAttr, TensorType
from xdsl.ir import BlockArgument, Operation, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.ir.first_iteration import definitions
from gfxlds.analysis.ir.integers import signed, width
from gfxlds.analysis.races.relevance import Slice, ancestors, choosers, inputs_of
from gfxlds.analysis.races.scalars import formula_of
from gfxlds.dialects import scf, tt
from gfxlds.dialects.common import position_of


@dataclass(eq=False)
class Input:
    """An argument, a program's place in the grid, or a loop bound that is loaded."""

    name: str
    bits: int
    multiple: int = 1
    values: list[SSAValue] = field(default_factory=list[SSAValue])
    """Those that hold it."""

    @property
    def op(self) -> Operation | None:
        owner = self.values[0].owner
        return owner if isinstance(owner, Operation) else None

    @property
    def is_loaded(self) -> bool:
        return self.op is not None and not isinstance(
            self.op, tt.GetProgramIdOp | tt.GetNumProgramsOp
        )

    @property
    def most(self) -> int:
        """Far enough from overflow that sums and small products of it are safe."""
        return min(1 << 20, (1 << self.bits - 1) - 1) or 1


Arguments = Mapping[Input, int]


def find_inputs(function: Operation, sliced: Slice) -> dict[SSAValue, Input]:
    """Two loads that compute their addresses alike count as one input."""
    loops = [op for op in sliced.ops if isinstance(op, scf.ForOp)]
    bounds = set(ancestors(each for loop in loops for each in choosers(loop)))
    named: dict[object, Input] = {}
    for value in sliced.values:
        bits, owner = width(value.type), value.owner
        if not bits or isinstance(value.type, TensorType) or inputs_of(value):
            continue
        if flow.is_function_argument(value) and value.block.parent_op() is function:
            key, fresh = (
                value,
                Input(_argument_name(value), bits, _divisibility(function, value.index)),
            )
        elif isinstance(owner, tt.GetProgramIdOp | tt.GetNumProgramsOp):
            key = f"{owner.name.removeprefix('tt.get_')}({owner.axis.value.data})"
            fresh = Input(key, bits)
        elif (
            value in bounds
            and isinstance(owner, Operation)
            and owner.operands
            and not formula_of(owner)
        ):
            key, fresh = (
                _spelling(value, 8),
                Input(f"the value of line {position_of(owner).line}", bits),
            )
        else:
            continue
        named.setdefault(key, fresh).values.append(value)
    return {value: each for each in named.values() for value in each.values}


def given_values(arguments: Arguments) -> dict[SSAValue, int]:
    return {v: signed(n, each.bits) for each, n in arguments.items() for v in each.values}


def within_grid(arguments: Arguments) -> Arguments:
    """With a grid that is large enough to hold the program."""
    least = {
        each.name.replace("program_id", "num_programs"): n + 1
        for each, n in arguments.items()
        if isinstance(each.op, tt.GetProgramIdOp)
    }
    return {
        each: max(n, least.get(each.name, 1)) if isinstance(each.op, tt.GetNumProgramsOp) else n
        for each, n in arguments.items()
    }


class Probe:
    """Some values in the first iteration of every loop, for any arguments."""

    def __init__(self, wanted: Sequence[SSAValue], inputs: Mapping[SSAValue, Input]) -> None:
        self.inputs: dict[Input, None] = {}
        self.constants: set[int] = set()
        self._code: list[tuple[Input | None, Callable[..., int], list[int]]] = []
        self.varies = False
        """Whether later iterations may differ."""
        places: dict[SSAValue, int] = {}
        for value, operands, compute in definitions(wanted, inputs.__contains__):
            if source := inputs.get(value):
                self.inputs[source] = None
            elif not operands:
                self.constants.add(abs(compute()))
            self.varies |= (
                bool(operands) and not isinstance(value.owner, Operation) and _is_carried(value)
            )
            places[value] = len(self._code) + 1
            self._code.append((source, compute, [places.get(each, 0) for each in operands]))
        self._wanted = [places[each] for each in wanted]

    def __call__(self, arguments: Arguments) -> list[int]:
        values = [0]
        for source, compute, places in self._code:
            values.append(arguments[source] if source else compute(*[values[at] for at in places]))
        return [values[at] for at in self._wanted]


def _is_carried(argument: SSAValue) -> bool:
    return len(inputs_of(argument)) > 1


def _argument_name(argument: BlockArgument) -> str:
    return argument.name_hint or f"argument {argument.index}"


def _divisibility(function: Operation, index: int) -> int:
    stated = cast(tt.FuncOp, function).arg_attrs
    divisor = stated.data[index].data.get("tt.divisibility") if stated else None
    return max(divisor.value.data, 1) if isinstance(divisor, IntegerAttr) else 1


def _spelling(value: SSAValue, depth: int) -> object:
    """Alike for two values that are computed alike, though in different regions."""
    while not isinstance(value.owner, Operation) and len(passed := flow.sources(value)) == 1:
        value = passed[0]
    if not isinstance(op := value.owner, Operation):
        return value if flow.is_function_argument(value) else None
    operands = (_spelling(each, depth - 1) for each in op.operands) if depth else ()
    return op.name, str(op.properties), *operands
