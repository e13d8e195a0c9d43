"""Applies a trial (a proposed set of layouts) to a copy of the kernel, and analyses it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from msgspec import Struct
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FunctionType, ModuleOp, TensorType, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from gfxlds.advice.tuning.buffer_classes import Retyping
from gfxlds.advice.tuning.dot_classes import Tiling
from gfxlds.advice.tuning.trials import Trial
from gfxlds.analysis.findings.checks import KernelFacts
from gfxlds.analysis.ir.control_flow import ops_in
from gfxlds.analysis.ir.decisions import TOTAL
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.attributes import DenseAttr, IntegerAttr
from gfxlds.dialects.common import position_of, set_position
from gfxlds.dialects.encodings import register_encoding_attr, shared_encoding_attr
from gfxlds.dialects.syntax import parse_module, print_module
from gfxlds.dialects.syntax.copying import clone_module
from gfxlds.dialects.syntax.xdsl_internals import retype
from gfxlds.dialects.types import MemDescType, TensorDescType, tensor_type
from gfxlds.execution.proof import prove_module
from gfxlds.layout.registers import RegisterEncoding
from gfxlds.layout.shared import SharedEncoding
from gfxlds.passes.pipeline import deciding_passes, run_passes
from gfxlds.report.build import Report, build_report
from gfxlds.report.records import AccessRow, WaitRow

_FILENAME = "<tuned>"
_OUR_ATTRIBUTES = ("gfx1250.", "allocation.", TOTAL)


class Version(Struct, frozen=True, eq=False, dict=True):
    """The original kernel or a copy with new layouts, as TTGIR and with its full report."""

    trial: Trial
    ttgir: str
    report: Report
    origins: Mapping[Operation, Operation]
    """A map from each op of this version of the kernel to its op in the original."""
    build_error: str | None = None

    @property
    def is_built(self) -> bool:
        return self.report.registers.source == "build"

    @cached_property
    def rows(self) -> dict[Operation, AccessRow]:
        """The report's row for each LDS access, keyed by its op in the untuned kernel."""
        return {self.origins[row.operation]: row for row in self.report.accesses if row.operation}

    @cached_property
    def waits(self) -> dict[Operation, WaitRow]:
        """The report's row for each wait, keyed by its op in the untuned kernel."""
        ops = (event.op for event in self.report.analysed.kernel.events if event.kind == "wait")
        return {self.origins[op]: row for op, row in zip(ops, self.report.waits, strict=True)}

    @cached_property
    def input_lines(self) -> dict[int | None, int | None]:
        """A map from each op's line in this version's TTGIR to its line before tuning."""
        pairs = self.origins.items()
        return {None: None} | {position_of(new).line: position_of(old).line for new, old in pairs}

    @cached_property
    def failed_proofs(self) -> set[Operation]:
        """The ops for which `gfxlds.verify` fails under this version's layouts.

        Each is given as the matching op of the untuned kernel.
        """
        module, _ = rewrite(self.report.module)
        run_passes(module, deciding_passes())
        lines = {failure.line for failure in prove_module(module).failures}
        return {old for new, old in self.origins.items() if position_of(new).line in lines}


def analyse(
    module: ModuleOp,
    trial: Trial,
    facts: KernelFacts,
    counts: Mapping[Operation, int] | None = None,
) -> Version:
    """Apply a trial to a copy of `module`, print it, and analyse the text.

    `counts` has new counts for some waits. Raises InputError if the text is not a valid kernel.
    """
    copy, origins = apply_trial(module, trial)
    for op, origin in origins.items():
        if counts and origin in counts:
            op.properties["num"] = IntegerAttr(counts[origin], i32)
    ttgir = print_module(copy)
    report = report_of_text(ttgir, facts)
    in_order = (origins[op] for op in ops_in(copy))
    return Version(trial, ttgir, report, dict(zip(ops_in(report.module), in_order, strict=True)))


def apply_trial(module: ModuleOp, trial: Trial) -> tuple[ModuleOp, dict[Operation, Operation]]:
    """Return a copy of `module` with a trial's layouts, and the original of each copied op."""
    retypings = (candidate.retyping for candidate in trial.candidates.values())
    return rewrite(module, retypings, trial.tensors.changed)


def report_of(
    module: ModuleOp, transposed_loads: bool = True, facts: KernelFacts | None = None
) -> Report:
    kernel, diagnostics = run_passes(module, deciding_passes(False, transposed_loads))
    return build_report(kernel, diagnostics, facts=facts)


def report_of_text(ttgir: str, facts: KernelFacts) -> Report:
    return report_of(parse_module(ttgir, _FILENAME), facts=facts)


def rewrite(
    module: ModuleOp, retypings: Iterable[Retyping] = (), tilings: Iterable[Tiling] = ()
) -> tuple[ModuleOp, dict[Operation, Operation]]:
    """Return a copy of `module` with new layouts, and the original of each copied op.

    The copy has none of the attributes that our passes add.
    """
    copies: dict[SSAValue, SSAValue] = {}
    clone = clone_module(module, copies)
    retypings, tilings = list(retypings), list(tilings)
    origins = dict(zip(ops_in(clone), ops_in(module), strict=True))
    splits = list(split_allocs(tilings))
    types = _tensor_types(tilings, retypings) | _buffer_types(retypings, splits)
    for value, type in types.items():
        retype(copies[value], type)
    for alloc in splits:
        origins[split_off_store(copies[alloc.result].owner)] = alloc
    for op in (clone, *origins):
        drop_decisions(op)
        restate_types(op)
    return clone, origins


def drop_decisions(op: Operation) -> None:
    """Remove the attributes that our passes have added to an op."""
    for name in [name for name in op.attributes if name.startswith(_OUR_ATTRIBUTES)]:
        del op.attributes[name]


def split_allocs(tilings: Iterable[Tiling]) -> Iterator[ttg.LocalAllocOp]:
    """Yield each `local_alloc` that must be split into an allocation and a `local_store`.

    Triton rejects a `local_alloc` whose initial value has swizzled warp bases, as some new
    ctaLayouts do.
    """
    for tiling in tilings:
        if tiling.cta.is_swizzled:
            yield from (op for op in tiling.dots.tied.ops if isinstance(op, ttg.LocalAllocOp))


def _tensor_types(
    tilings: Iterable[Tiling], retypings: Iterable[Retyping]
) -> dict[SSAValue, Attribute]:
    encodings: dict[SSAValue, RegisterEncoding] = {}
    for retyping in retypings:
        encodings |= retyping.pointers
    for tiling in tilings:
        encodings |= {value: tiling.encoding(value) for value in tiling.dots.tied.leaders}
    attributes = {
        encoding: register_encoding_attr(encoding) for encoding in set(encodings.values())
    }
    return {
        value: tensor_type(old.get_shape(), old.element_type, attributes[encoding])
        for value, encoding in encodings.items()
        for old in [cast(TensorType, value.type)]
    }


def _buffer_types(
    retypings: Iterable[Retyping], splits: Sequence[Operation]
) -> dict[SSAValue, Attribute]:
    types: dict[SSAValue, Attribute] = {}
    for retyping in retypings:
        is_written = any(alloc in splits for alloc in retyping.buffers.allocs)
        if retyping.is_original and not is_written:
            continue
        for value in retyping.buffers.tied.leaders:
            encoding = None if retyping.is_original else retyping.encoding(value)
            types[value] = _shared_type(value.type, encoding, is_written)
    return types


def _shared_type(old: Attribute, encoding: SharedEncoding | None, is_written: bool) -> Attribute:
    attribute = shared_encoding_attr(encoding) if encoding else None
    if isinstance(old, TensorDescType):
        return TensorDescType(old.shape, old.element_type, attribute or old.encoding)
    assert isinstance(old, MemDescType)
    mutable, whole = old.mutable or is_written, old.memdesc.alloc_shape
    return MemDescType.of(
        old.get_shape(), old.element_type, attribute or old.encoding, mutable, whole
    )


def split_off_store(alloc: object) -> Operation:
    """Move the initial value of a `local_alloc` to a new `local_store`, and return that."""
    assert isinstance(alloc, ttg.LocalAllocOp) and alloc.src is not None
    store = ttg.LocalStoreOp.create(operands=[alloc.src, alloc.result])
    store.location = alloc.location
    set_position(store, position_of(alloc))
    alloc.operands = []
    Rewriter.insert_op(store, InsertPoint.after(alloc))
    return store


def restate_types(op: Operation) -> None:
    """Update a constant's value attribute or a function's signature to match new types."""
    if isinstance(op, arith.ConstantOp):
        value, tensor = op.properties["value"], cast(TensorType, op.result.type)
        if isinstance(value, DenseAttr):
            op.properties["value"] = DenseAttr(tensor, value.elements)
        elif isinstance(value, DenseIntOrFPElementsAttr):  # A user's pass made it.
            op.properties["value"] = DenseIntOrFPElementsAttr(cast(Any, tensor), value.data)
    elif isinstance(op, tt.FuncOp) and (entry := op.body.first_block):
        exits = (block.last_op for block in op.body.blocks)
        returned = next(
            (last.operand_types for last in exits if isinstance(last, tt.ReturnOp)), None
        )
        outputs = op.function_type.outputs.data if returned is None else returned
        op.function_type = FunctionType.from_lists(entry.arg_types, outputs)
