"""The recorded facts of the launch for which a kernel was compiled.

This module also checks that the kernel's Python source has not changed since then.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from gfxlds.advice.tuning.dot_classes import Dot
from gfxlds.advice.tuning.editing.patch import CannotPatch
from gfxlds.advice.tuning.editing.sites import NEVER_FOLDED, Encoding, Site
from gfxlds.advice.tuning.editing.source import (
    KernelSource,
    argument,
    callee,
    identifiers,
    is_call_to,
    parameters,
)
from gfxlds.dialects.common import Source, own_frames, source_of, target_of
from gfxlds.layout.registers import Blocked, DotOperand, Linear, Mfma, Slice, Wmma
from gfxlds.layout.shared import Padded, Partitioned, SharedLinear, Swizzled
from gfxlds.support.captures import (
    digest,
    is_as_captured,
    read_beside,
    read_description,
    recorded_constant,
)
from gfxlds.support.source_files import base_name
from gfxlds.target.releases import Release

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
"""The encoding class and the first parameters of each Gluon layout constructor.

A parameter is written as `keyword:field` if the encoding has another name for it.
"""


@dataclass(frozen=True)
class RecordedLaunch:
    """What is known, beyond the dump, of the launch for which a kernel was compiled."""

    constants: Mapping[str, object] = field(default_factory=dict[str, object])
    """The constexprs' values. Anything but a number, a string or None is given as its `str`."""
    digests: Mapping[str, object] = field(default_factory=dict[str, object])
    """The SHA-256 that each Python file had, by the name that the dump gives the file."""
    passed: frozenset[str] | None = None
    """The names of the parameters that the launch passed explicitly.

    All others took their defaults. None if this is not known.
    """
    has_overrides: bool = False
    """Whether some of the dump's layouts were replaced after it was compiled."""


def recorded_launch(source: object, dump: str) -> RecordedLaunch:
    """Return what was recorded about the launch for which a kernel was compiled.

    It is read from `source` if that is a `Dump` or a compiled Triton kernel. Otherwise it is read
    from the JSON file that `gfxlds capture` wrote beside the file `dump`.
    """
    if getattr(source, "overrides", None):
        return RecordedLaunch(has_overrides=True)
    if (arguments := getattr(source, "arguments", None)) is not None:
        literals: dict[str, object] = {}
        for name, text in arguments.items():  # the texts of `--arg`
            with suppress(ValueError, SyntaxError):
                literals[name] = recorded_constant(ast.literal_eval(text))
        return RecordedLaunch(literals, passed=frozenset(arguments))
    compiled: Any = getattr(source, "src", None)
    if hasattr(compiled, "fn"):
        names = compiled.fn.arg_names
        whole = {path[0]: value for path, value in compiled.constants.items() if len(path) == 1}
        return RecordedLaunch(
            {names[index]: recorded_constant(value) for index, value in whole.items()}
        )
    file = Path(dump)
    description = read_description(file)
    if not is_as_captured(read_beside(file, file.suffix), ".ttgir", description):
        return RecordedLaunch()  # the JSON was written for another dump
    constants, digests = (_as_dict(description.get(key)) for key in ("constants", "sources"))
    return RecordedLaunch(constants, digests)


def _as_dict(value: object) -> dict[str, object]:
    return cast(dict[str, object], value) if isinstance(value, dict) else {}


def require_unchanged(source: KernelSource, sites: Sequence[Site], launch: RecordedLaunch) -> None:
    """Raise CannotPatch if the source has been edited since the dump was made.

    Each file is compared with the SHA-256 that `gfxlds capture` recorded. If some file has none,
    the dump's locations, names and literals are compared with the source as well.
    """
    if not source.entry_frame:
        fix = "compile the kernel again without TRITON_DISABLE_LINE_INFO"
        raise CannotPatch("the dump has no locations in the kernel's source", fix)
    frames = dict.fromkeys(frame for op in source.ops for frame in own_frames(op))
    names = dict.fromkeys(frame.file or "" for frame in (source.entry_frame, *frames))
    for name in names:
        if not (file := source.file(name)):
            reason = f"{name} cannot be read as Python, where the dump says or beside the dump"
            raise CannotPatch(reason, "capture the kernel again, or put that file beside the dump")
        current = digest(file.content)
        if launch.digests.get(name, current) != current:
            raise _edited(f"{base_name(name)} has been edited since the kernel was captured")
    if not source.kernel:
        raise _differs(_place(source.entry_frame), "the kernel no longer starts there")
    if not names.keys() <= launch.digests.keys():
        _compare_locations(source, list(frames))
        _compare_names(source)
        _compare_literals(sites, target_of(source.module).triton)


def _compare_locations(source: KernelSource, frames: Sequence[Source]) -> None:
    """Check that the Python source still matches the TTGIR's source locations, `frames`.

    An expression or a statement must start at each of them.
    """
    starts = {
        (file, node.lineno, node.col_offset)
        for file in source.files
        for node in file.nodes
        if isinstance(node, ast.expr | ast.stmt | ast.keyword)
    }
    for frame in frames:
        if (source.file(frame.file), *source.position(frame)) not in starts:
            raise _differs(_place(frame), "the dump has an op where the source has no expression")


def _compare_names(source: KernelSource) -> None:
    """Require that the source has the parameters and variables that the dump names."""
    assert source.kernel and source.entry_frame
    function = source.kernel.function
    known = {node.arg for node in (*parameters(function).values(), function.args.vararg) if node}
    for name in source.arguments:
        if name.partition(".")[0] not in known:
            raise _differs(_place(source.entry_frame), f"the kernel has no parameter {name}")
    for op, body in source.body_of.items():
        if (op.name in NEVER_FOLDED or isinstance(op, Dot)) and (name := source_of(op).variable):
            scopes = (identifiers(outer.function) for outer in body.with_callers())
            if not any(name.partition(".")[0] in scope for scope in scopes):
                raise _differs(_place(source_of(op)), f"the source has no variable {name}")


def _compare_literals(sites: Sequence[Site], release: Release) -> None:
    """Raise `CannotPatch` if a literal size or layout argument differs from the dump's.

    Such a difference shows that the Python source was edited after it was compiled.
    """
    for site in sites:
        for size, extent in site.call.sized_extents:
            written = extent.origin()
            if _literal(written.global_value_or_node()) not in (None, size):
                raise _differs(written.place, f"the dump has {size} for {written.text}")
        for expression, encoding, _ in site.steps:
            node = expression.global_value_or_node()
            if difference := next(_differences(node, encoding, release), None):
                raise _differs(expression.body.file.place(node), difference)


def _differences(node: ast.expr, encoding: Encoding, release: Release) -> Iterator[str]:
    """Describe each literal argument of a layout constructor that disagrees with the encoding."""
    if not is_call_to(node, _CONSTRUCTORS):
        return
    kind, names = _CONSTRUCTORS[callee(node)]
    if not isinstance(encoding, kind):
        yield "the dump has another kind of layout"
        return
    if kind is Wmma and not release.has_cta_layouts:
        names = "version transposed"  # counts of warps follow, which the encoding does not keep
    for index, name in enumerate(names.split()):
        keyword, _, field = name.partition(":")
        if _literal(argument(node, index, keyword)) not in (None, getattr(encoding, field or name)):
            yield f"the dump's layout has another {keyword}"
    if isinstance(encoding, Partitioned) and (piece := argument(node, 3, "partition_layout")):
        yield from _differences(piece, encoding.piece, release)


def _literal(node: ast.expr | None) -> object:
    """Return the value of a literal, with its lists as tuples, or None if it is not a literal."""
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
