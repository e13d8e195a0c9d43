"""What a user's own pass needs: the buffers, `set_encoding`, diagnostics and the verifier."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast, get_args

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from gfxlds.advice.tuning.names import variable_of
from gfxlds.analysis.ir.control_flow import ops_in_order
from gfxlds.analysis.ir.memdesc import memdesc_of
from gfxlds.api.checks import bad_argument
from gfxlds.dialects import ttg
from gfxlds.dialects.common import ISA, error_at, position_of
from gfxlds.dialects.edited import verify_edited
from gfxlds.dialects.encodings import EncodingAttr
from gfxlds.dialects.syntax import aliases_of
from gfxlds.dialects.types import MemDescType
from gfxlds.layout import tiling
from gfxlds.layout.linear import LayoutError
from gfxlds.layout.shared import SharedEncoding
from gfxlds.support.diagnostics import Diagnostic, InputError, Severity, emit
from gfxlds.support.phrases import shape_text
from gfxlds.support.structs import replace

_ENCODING_FIX = (
    "pass a shared encoding, such as "
    '"#ttg.swizzled_shared<{vec = 8, perPhase = 1, maxPhase = 8, order = [1, 0]}>"'
)


@dataclass(frozen=True, repr=False)
class Buffer:
    """A buffer in LDS. Its properties are read from the IR, so they follow `set_encoding`."""

    op: Operation
    """The `ttg.local_alloc` that makes the buffer."""

    @property
    def value(self) -> SSAValue:
        return self.op.results[0]

    @property
    def name(self) -> str:
        """The buffer's variable in the kernel, or else a name like `buffer_12`, after its line."""
        return variable_of(self.op, "buffer")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one tile, which is what the encoding describes."""
        return memdesc_of(self.value).tile_shape

    @property
    def slots(self) -> int:
        """How many tiles the buffer holds: more than one if it is a ring."""
        return memdesc_of(self.value).slots

    @property
    def element_type(self) -> str:
        return str(cast(MemDescType, self.value.type).element_type)

    @property
    def element_bytes(self) -> int:
        return memdesc_of(self.value).element_bytes

    @property
    def encoding(self) -> str:
        """The shared encoding, as TTGIR text."""
        return str(memdesc_of(self.value).encoding)

    @property
    def order(self) -> tuple[int, ...]:
        """The tile's dimensions, starting with the one that is contiguous in LDS."""
        return tiling.order_of(memdesc_of(self.value).layout.bases("offset"), len(self.shape))

    @property
    def padding(self) -> tuple[tuple[int, int], ...]:
        """The encoding's (interval, pad) pairs, in elements. It is empty if there is no padding."""
        return memdesc_of(self.value).padding

    def __repr__(self) -> str:
        tile = f"{shape_text(self.shape)}x{self.element_type}"
        return f"<Buffer {self.name}: {self.slots} x {tile}, {self.encoding}>"


def find_buffers(module: ModuleOp) -> list[Buffer]:
    """Return a buffer for each `ttg.local_alloc` of a module, in the order of the text.

    Raise `InputError` if the module has been lowered, since its buffers are then gone.
    """
    if not isinstance(cast(Any, module), Operation):
        kind = type(module).__name__
        raise bad_argument(f"find_buffers needs the module from gfxlds.parse, not this {kind}")
    if lowered := next((op for op in module.walk() if op.dialect_name() == ISA), None):
        message = "this module is lowered already, so it has no buffers to find"
        raise error_at(lowered, message, "wrong-file", "run your pass before lower-to-isa")
    return [Buffer(op) for op in ops_in_order(module) if isinstance(op, ttg.LocalAllocOp)]


def set_encoding(value: Buffer | SSAValue | Operation, encoding: Any) -> None:
    """Give a buffer a new shared encoding, in place, with everything whose type must follow.

    That covers its views, its tensor descriptors, and the values that carry it through loops,
    branches, calls and warp partitions. `encoding` is TTGIR text, an attribute or a Gluon layout.

    `value` is the buffer or any view of it, and the encoding becomes that of `value`'s own type.
    So it describes one slot of a ring, the whole tile from which a subslice is cut, and the
    transposed or reshaped tile for such a view.

    The offsets, plans and barriers that gfxlds's passes have added are removed. If the change is
    impossible, this raises `InputError` and leaves the module as it is.
    """
    from gfxlds.advice.tuning.given_encoding import Refusal, apply_encoding

    op, memdesc = _memdesc_argument(value)
    module = op.get_toplevel_object()
    if not isinstance(module, ModuleOp):
        fix = "insert its op into the module first"
        raise error_at(op, "this buffer is not part of a module", "bad-argument", fix)
    record = _shared_encoding(encoding, op, module)
    if record == memdesc_of(memdesc).encoding:
        return
    verify_edited(module)
    name = variable_of(op, "buffer") if memdesc.owner is op else memdesc.name_hint or "this buffer"
    prefix, note = f"{name} cannot take this encoding", f"the encoding is {record}"
    try:
        apply_encoding(module, memdesc, record)
    except Refusal as refusal:
        message, position = f"{prefix}: {refusal.reason}", position_of(refusal.op or op)
        diagnostic = Diagnostic(
            "error", "invalid-encoding", message, position, refusal.fix, (note,)
        )
        raise InputError(diagnostic) from None
    except InputError as error:
        cause = error.diagnostic
        fix = cause.fix or "choose an encoding that this op accepts"
        message, notes = f"{prefix}: {cause.message}", (*cause.notes, note)
        raise InputError(replace(cause, message=message, fix=fix, notes=notes)) from None


def emit_diagnostic(
    op: Buffer | SSAValue | Operation, severity: Severity, message: str, fix: str | None = None
) -> None:
    """Report an "error", a "warning" or a "remark" at an op, as gfxlds's own passes do.

    `gfxlds-opt` prints it, and `collect_diagnostics` gathers it. Anywhere else an error is raised
    as `InputError`, a warning becomes a Python warning, and a remark is dropped.
    """
    if severity not in get_args(Severity):
        raise bad_argument(f'the severity must be "error", "warning" or "remark", not {severity!r}')
    emit(Diagnostic(severity, "user-pass", str(message), position_of(_op_of(op)), fix))


def verify_each(
    previous: ModulePass | None, module: ModuleOp, following: ModulePass | None = None
) -> None:
    """Raise an `InputError` that names the pass `previous`, if it has left invalid IR.

    This is a `callback` for xDSL's `PassPipeline`.
    """
    try:
        verify_edited(module)
    except InputError as error:
        if previous is None:
            raise
        name = getattr(previous, "name", type(previous).__name__)
        message = f"the pass {name} left invalid IR: {error.diagnostic.message}"
        raise InputError(replace(error.diagnostic, message=message)) from None


def _op_of(subject: object) -> Operation:
    if isinstance(subject, Buffer):
        return subject.op
    owner = subject.owner if isinstance(subject, SSAValue) else subject
    if isinstance(subject, SSAValue) and not isinstance(owner, Operation):
        owner = subject.owner.parent_op()
    if not isinstance(owner, Operation):
        kind = type(subject).__name__
        message = f"the first argument must be a buffer, a value or an op, not this {kind}"
        fix = "choose one of the buffers that gfxlds.find_buffers(module) returns"
        raise InputError(replace(bad_argument(message).diagnostic, fix=fix))
    return owner


def _memdesc_argument(subject: object) -> tuple[Operation, SSAValue]:
    """Return the memdesc that `set_encoding` was given, after the op that defines it."""
    op = _op_of(subject)
    values = [cast(SSAValue, subject)] if isinstance(subject, SSAValue) else op.results
    if len(values) == 1 and isinstance(values[0].type, MemDescType):
        return op, values[0]
    message = f"set_encoding needs a buffer or a view of one, and this {op.name} gives neither"
    fix = "pass a value of type !ttg.memdesc, or a buffer that gfxlds.find_buffers returns"
    raise error_at(op, message, "bad-argument", fix)


def _shared_encoding(encoding: Any, op: Operation, module: ModuleOp) -> SharedEncoding:
    from gfxlds.advice.what_if import read_encoding

    try:
        if isinstance(encoding, EncodingAttr):
            record = encoding.data
        else:
            record = read_encoding(encoding, "encoding", aliases_of(module))
    except LayoutError as error:
        raise error_at(op, str(error), "invalid-encoding", _ENCODING_FIX) from None
    except InputError as error:
        cause = error.diagnostic
        note = f"at column {cause.position.column} of {encoding}"
        message, fix = f"the encoding cannot be read: {cause.message}", cause.fix or _ENCODING_FIX
        diagnostic = Diagnostic("error", cause.code, message, position_of(op), fix, (note,))
        raise InputError(diagnostic) from None
    if not isinstance(record, SharedEncoding):
        message = "this encoding lays out a tensor in registers, not a buffer in LDS"
        raise error_at(op, message, "invalid-encoding", _ENCODING_FIX)
    return record
