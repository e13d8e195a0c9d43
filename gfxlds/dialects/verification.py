"""The verifier of a whole module: each op, dominance, the call graph, and the chip's features."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator
from xdsl.utils.exceptions import VerifyException

from gfxlds.dialects.common import OpaqueOp, error_at, name_of, num_ctas, num_warps, target_of
from gfxlds.dialects.constraints import FLOATS, INTEGERS
from gfxlds.dialects.definition import STOCK_OPS, require_types, types_text
from gfxlds.dialects.dominance import Dominators
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.target_checks import (
    Launch,
    launch_mismatch,
    missing_feature,
    unsupported_type,
    verify_counts,
)
from gfxlds.dialects.tt import CallOp, FuncOp
from gfxlds.layout.linear import LayoutError
from gfxlds.target import Target


def verify_module(module: ModuleOp) -> None:
    """Raise an InputError with a position unless `module`, lowered or not, is well formed."""
    verify_counts(module)
    if module.results or module.operands or [len(r.blocks) for r in module.regions] != [1]:
        raise error_at(module, "a module must hold one block, and have no operands or results")
    target = target_of(module)
    functions: dict[str, FuncOp] = {}
    calls: dict[FuncOp, list[CallOp]] = {}
    for op in module.ops:
        if not isinstance(op, FuncOp):
            fix = "put it in a function: tt.func @name() { ... tt.return }"
            raise error_at(op, f"{name_of(op)} cannot stand outside a function", fix=fix)
        verify_counts(op)
        calls[op] = _FunctionVerifier(target).verify(
            op, Launch(target.lanes, num_warps(op), num_ctas(op))
        )
        if functions.setdefault(op.sym_name.data, op) is not op:
            raise error_at(op, f"the function @{op.sym_name.data} is defined twice")
    if any(calls.values()):
        _verify_call_graph(
            {function: [_callee(call, functions) for call in calls[function]] for function in calls}
        )


class _FunctionVerifier:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._calls: list[CallOp] = []
        self._homes: dict[int, Block] = {}
        """The block of each value that is defined so far, by the value's id."""
        self._open: dict[Region | None, tuple[Block, Dominators | None]] = {}
        """The enclosing regions whose values the current op may use.

        Each maps to its block that is being verified, and to its dominator tree if it has several
        blocks.
        """
        self._fitting: set[tuple[int, int]] = set()
        self._valid_forms: set[tuple[object, ...]] = set()
        self._terminates: dict[type[Operation], bool] = {}

    def verify(self, function: FuncOp, launch: Launch) -> list[CallOp]:
        """Verify a function, and return the calls that it makes."""
        self._verify_op(function, launch)
        return self._calls

    def _verify_op(self, op: Operation, launch: Launch) -> None:
        try:
            if type(op) in STOCK_OPS:
                self._verify_once(op)
            else:
                op.verify_()
        except (VerifyException, LayoutError) as error:
            raise error_at(op, f"{name_of(op)}: {error}") from None
        if op.regions:
            outer = self._open
            if op.has_trait(IsolatedFromAbove):
                self._open = {}
            for region in op.regions:
                self._verify_region(op, region, launch)
            self._open = outer

    def _verify_once(self, op: Operation) -> None:
        """Verify one of xDSL's ops, whose verifier is slow, unless one just like it has passed."""
        if op.regions or op.successor_uses:
            _verify_stock_op(op)
            return
        types = [id(value.type) for value in (*op.operands, *op.results)]
        form = (type(op), len(op.results), *types, *op.properties, *map(id, op.properties.values()))
        if form not in self._valid_forms:
            _verify_stock_op(op)
            self._valid_forms.add(form)

    def _verify_region(self, owner: Operation, region: Region, launch: Launch) -> None:
        if (entry := region.first_block) is None:
            return
        if entry.first_use is not None:
            raise error_at(
                entry.first_use.operation, "a branch cannot go to a region's first block"
            )
        if entry.first_op is not None and owner.name == "ttg.warp_specialize.partitions":
            launch = launch._replace(warps=num_warps(entry.first_op))
        if entry.next_block and len(region.blocks) > Limit.BLOCKS.maximum:
            raise error_at(owner, Limit.BLOCKS.message, "input-limit")
        dominators = Dominators(region) if entry.next_block else None
        for block in dominators.order if dominators else (entry,):
            self._open[region] = block, dominators
            for argument in block.args:
                self._define(argument, block, owner, launch)
            self._verify_block(block, launch)
        del self._open[region]

    def _verify_block(self, block: Block, launch: Launch) -> None:
        homes, op = self._homes, block.first_op
        while op is not None:
            for operand in op.operands:
                if (home := homes.get(id(operand))) is not block and not self._can_see(home):
                    name = f"%{operand.name_hint}" if operand.name_hint else "an operand"
                    raise error_at(op, f"{name} is not defined on every path to this use of it")
            op_class = type(op)
            if op_class not in self._terminates:
                if op_class is FuncOp or op_class is ModuleOp:
                    raise error_at(op, f"{op.name} cannot stand inside a function")
                if feature := missing_feature(op.name, self._target):
                    message, fix = feature.error_for(op.name, self._target)
                    raise error_at(op, message, "unsupported-op", fix)
                self._terminates[op_class] = op.has_trait(IsTerminator)
            following = op.next_op
            if following is not None and self._terminates[op_class]:
                raise error_at(op, f"{op.name} must be the last op of its block")
            if op_class is not OpaqueOp:
                self._verify_op(op, launch)
            if isinstance(op, CallOp):
                self._calls.append(op)
            for result in op.results:
                self._define(result, block, op, launch)
            op = following

    def _can_see(self, home: Block | None) -> bool:
        if home is None or home.parent not in self._open:
            return False
        here, dominators = self._open[home.parent]
        return dominators is None or dominators.dominates(home, here)

    def _define(self, value: SSAValue, block: Block, op: Operation, launch: Launch) -> None:
        self._homes[id(value)] = block
        key = id(value.type), launch.warps
        if key not in self._fitting:
            if refusal := unsupported_type(value.type, self._target):
                message, fix = refusal
                raise error_at(op, message, "invalid-encoding", fix)
            if reason := launch_mismatch(value.type, launch):
                raise error_at(op, reason, "invalid-encoding")
            self._fitting.add(key)


def _verify_stock_op(op: Operation) -> None:
    """Verify one of xDSL's own ops, and check what the analyses rely on but xDSL does not."""
    # xDSL's arithmetic also takes types that Triton lacks, such as `vector<2xi7>`.
    if hasattr(op, "T") or op.name == "arith.negf":  # Its operands and results have one type, `T`.
        kind = FLOATS if "fastmath" in op.properties else INTEGERS
        for result in op.results:
            if not kind.accepts(result.type):
                raise VerifyException(f"'result' must be {kind.description}, not {result.type}")
    try:
        op.verify_()
    except VerifyException as error:
        raise VerifyException(" ".join(str(error).split())) from None
    if op.name == "cf.br":
        require_types("the values passed", op.operands, op.successors[0].arg_types)


def _callee(call: CallOp, functions: dict[str, FuncOp]) -> FuncOp:
    name = call.callee.root_reference.data
    if (callee := functions.get(name)) is None:
        raise error_at(call, f"there is no function @{name}")
    inputs, outputs = callee.function_type.inputs.data, callee.function_type.outputs.data
    if (tuple(call.operand_types), tuple(call.result_types)) != (inputs, outputs):
        raise error_at(call, f"@{name} takes {types_text(inputs)} and gives {types_text(outputs)}")
    return callee


def _verify_call_graph(callees: dict[FuncOp, list[FuncOp]]) -> None:
    try:
        order = list(TopologicalSorter(callees).static_order())
    except CycleError as cycle:
        function: FuncOp = cycle.args[1][0]
        message = f"@{function.sym_name.data} calls itself, so its LDS has no fixed size"
        raise error_at(function, message) from None
    depths: dict[FuncOp, int] = {}
    for function in order:
        depths[function] = max((depths[callee] + 1 for callee in callees[function]), default=0)
        if depths[function] > Limit.CALL_DEPTH.maximum:
            raise error_at(function, Limit.CALL_DEPTH.message, "input-limit")
