"""Refuses a source that has been edited since its dump was made."""

from __future__ import annotations

import ast
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gfxlds.advice.tuning.dot_classes import Dot
from gfxlds.advice.tuning.editing.launch import Launch
from gfxlds.advice.tuning.editing.program import Expression, Program
from gfxlds.advice.tuning.editing.refusal import CannotPatch
from gfxlds.advice.tuning.editing.sites import Encoding, Site, must_have_site, shape_in
from gfxlds.advice.tuning.editing.sources import File, argument, callee, identifiers, parameters
from gfxlds.dialects.common import Source, own_frames, source_of
from gfxlds.layout.registers import Blocked, DotOperand, Linear, Mfma, Slice, Wmma
from gfxlds.layout.shared import Padded, Partitioned, SharedLinear, Swizzled
from gfxlds.support.source_files import base_name

_CONSTRUCTORS: dict[str | None, tuple[type[Encoding], str]] = {
    "SwizzledSharedLayout": (Swizzled, "vec per_phase max_phase order"),
    "with_identity_for": (Padded, "interval_padding_pairs:padding"),
    "PaddedSharedLayout": (Padded, "interval_padding_pairs:padding offset_bases:offset"),
    "SharedLinearLayout": (SharedLinear, "offset_bases:offset"),
    "PartitionedSharedLayout": (
        Partitioned,
        "num_partitions:partitions num_groups:groups partition_dim:dim",
    ),
    "BlockedLayout": (Blocked, "size_per_thread threads_per_warp warps_per_cta order"),
    "DistributedLinearLayout": (Linear, ""),
    "SliceLayout": (Slice, "dim"),
    "DotOperandLayout": (DotOperand, "operand_index:operand parent k_width"),
    "AMDWMMALayout": (Wmma, "version transposed warp_bases:warp reg_bases:register instr_shape"),
    "AMDMFMALayout": (Mfma, "version instr_shape transposed warps_per_cta"),
}
"""Gluon's layouts: each one's encoding, and its first parameters, as `keyword[:our field]`."""


def require_unchanged(program: Program, sites: Sequence[Site], launch: Launch) -> None:
    """Go by capture's digests. For a file without one, compare the dump with the source."""
    if not program.entry_frame:
        fix = "compile the kernel again without TRITON_DISABLE_LINE_INFO"
        raise CannotPatch("the dump has no locations in the kernel's source", fix)
    frames = dict.fromkeys(frame for op in program.ops for frame in own_frames(op))
    names = dict.fromkeys(frame.file or "" for frame in (program.entry_frame, *frames))
    for name in names:
        if not (file := program.file(name)):
            reason = f"{name} cannot be read as Python, where the dump says or beside the dump"
            raise CannotPatch(reason, "capture the kernel again, or put that file beside the dump")
        digest = hashlib.sha256(file.content).hexdigest()
        if launch.digests.get(name, digest) != digest:
            raise _edited(f"{base_name(name)} has been edited since the kernel was captured")
    if not program.kernel:
        raise _differs(_place(program.entry_frame), "the kernel no longer starts there")
    if not names.keys() <= launch.digests.keys():
        _compare_locations(program, list(frames))
        _compare_names(program)
        _compare_literals(sites)


def _compare_locations(program: Program, frames: Sequence[Source]) -> None:
    """Triton gives each op the position at which its expression or statement starts."""
    starts: dict[File, set[tuple[int, int]]] = {}
    for frame in frames:
        file = program.file(frame.file)
        assert file is not None
        if file not in starts:
            nodes = (node for node in file.nodes if isinstance(node, ast.expr | ast.stmt))
            starts[file] = {(node.lineno, node.col_offset) for node in nodes}
        if program.position(frame) not in starts[file]:
            raise _differs(_place(frame), "the dump has an op where the source has no expression")


def _compare_names(program: Program) -> None:
    assert program.kernel and program.entry_frame
    function = program.kernel.function
    known = {*parameters(function), *([function.args.vararg.arg] if function.args.vararg else [])}
    for name in program.arguments:
        if name.partition(".")[0] not in known:
            raise _differs(_place(program.entry_frame), f"the kernel has no parameter {name}")
    for op, body in program.body_of.items():
        if (must_have_site(op) or isinstance(op, Dot)) and (name := source_of(op).variable):
            names = (identifiers(outer.function) for outer in body.with_callers())
            if not any(name.partition(".")[0] in found for found in names):
                raise _differs(_place(source_of(op)), f"the source has no variable {name}")


def _compare_literals(sites: Sequence[Site]) -> None:
    """Compare the shapes and the layouts' arguments that the source writes as plain numbers."""
    for site in sites:
        if not site.call.op:
            continue
        for size, extent in zip(reversed(shape_in(site.call.op)), reversed(site.call.extents)):
            written = Expression(site.call.body, extent).origin()
            if _literal(written.global_value() or written.node) not in (None, size):
                raise _differs(written.place, f"the dump has {size} for {written.text}")
        for expression, encoding, _ in site.links:
            node = expression.global_value() or expression.node
            if difference := next(_differences(node, encoding), None):
                raise _differs(expression.body.file.place(node), difference)


def _differences(node: ast.expr, encoding: Encoding) -> Iterator[str]:
    if not isinstance(node, ast.Call) or callee(node) not in _CONSTRUCTORS:
        return
    kind, names = _CONSTRUCTORS[callee(node)]
    if not isinstance(encoding, kind):
        yield "the dump has another kind of layout"
        return
    for index, name in enumerate(names.split()):
        keyword, _, field = name.partition(":")
        if _literal(argument(node, index, keyword)) not in (None, getattr(encoding, field or name)):
            yield f"the dump's layout has another {keyword}"
    if isinstance(encoding, Partitioned) and (piece := argument(node, 3, "partition_layout")):
        yield from _differences(piece, encoding.piece)


def _literal(node: ast.expr | None) -> object:
    """Return a number, or nested tuples of numbers. None for anything else."""
    if isinstance(node, ast.List | ast.Tuple):
        items = tuple(map(_literal, node.elts))
        return None if None in items else items
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node) if node else None
    return None


def _place(frame: Source) -> str:
    return f"{base_name(frame.file or '')}:{frame.line}"


def _differs(place: str, difference: str) -> CannotPatch:
    return _edited(f"the source has been edited since the dump was made: at {place}, {difference}")


def _edited(reason: str) -> CannotPatch:
    return CannotPatch(reason, "capture or compile the kernel again, and tune the new dump")
