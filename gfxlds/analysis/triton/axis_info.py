"""How many elements of a tensor of pointers are known to lie together.

Triton makes an async copy as wide as it can prove safe, so predicting it takes the same proofs.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd

from xdsl.ir import BlockArgument, OpResult, SSAValue

from gfxlds.analysis.ir import flow
from gfxlds.analysis.triton.axis_info_rules import (
    RULES,
    Facts,
    Runs,
    integers,
    merged,
    nothing_known,
    pointee_bytes,
    power_dividing,
)
from gfxlds.dialects import scf, tt
from gfxlds.dialects.common import tensor_layout
from gfxlds.layout import gf2

_HINTS = ("tt.contiguity", "tt.divisibility", "tt.constancy")


def _with_hints(value: SSAValue, facts: Facts) -> Facts:
    """What the user or the launcher has promised overrules what can be proved."""
    attributes = value.op.attributes if isinstance(value, OpResult) else {}
    if isinstance(value, BlockArgument) and flow.is_function_argument(value):
        function = value.block.parent_op()
        if isinstance(function, tt.FuncOp) and function.arg_attrs:
            attributes = function.arg_attrs.data[value.index].data
    if not attributes:
        return facts
    fields = list(zip(*facts.dims))
    for index, name in enumerate(_HINTS):
        promised = [power_dividing(each) for each in integers(attributes.get(name))]
        if len(promised) in (1, len(facts.dims)):
            fields[index] = tuple(promised * (len(facts.dims) // len(promised)))
    return Facts(tuple(map(Runs, *fields)), facts.constant)


def _is_induction_variable(value: SSAValue) -> bool:
    loop = value.block.parent_op() if isinstance(value, BlockArgument) else None
    return isinstance(loop, scf.ForOp) and value is loop.regions[0].block.args[0]


class Contiguity:
    """Facts on demand. A loop's values start from its entry and are weakened until they hold."""

    def __init__(self) -> None:
        self._known: dict[SSAValue, Facts] = {}

    def run_elements(
        self, pointers: SSAValue, mask: SSAValue | None, base: SSAValue | None = None
    ) -> int:
        """How many of a lane's first elements one aligned access can serve.

        With a `base`, the `pointers` are offsets from it, in elements.
        """
        bases = [basis for basis in tensor_layout(pointers.type).bases("register") if any(basis)]
        if not bases:
            return 1
        dim = next(dim for dim, step in enumerate(bases[0]) if step)
        held = 1 << gf2.consecutive_bits([basis[dim] for basis in bases])
        runs = self.facts(pointers).dims[dim]
        aligned = max(runs.divisor // pointee_bytes(pointers), 1)
        if base is not None:
            aligned = min(aligned, max(self.facts(base).dims[0].divisor // pointee_bytes(base), 1))
        return min(held, runs.rising, aligned, self.facts(mask).dims[dim].flat if mask else held)

    def facts(self, wanted: SSAValue) -> Facts:
        inputs = self._unknown_below(wanted)
        stale = set(inputs)
        while stale:
            changed: set[SSAValue] = set()
            for value, sources in inputs.items():
                if value in stale or not changed.isdisjoint(sources):
                    old, new = self._known.get(value), self._derive(value, sources)
                    # Only ever weakening is what makes this end.
                    new = new if old is None else merged(old, new)
                    if new != old:
                        self._known[value] = new
                        changed.add(value)
            stale = {v for v, sources in inputs.items() if _is_merge(v) and changed & set(sources)}
        return self._known[wanted]

    def _unknown_below(self, wanted: SSAValue) -> dict[SSAValue, Sequence[SSAValue]]:
        """The values still to derive, with their inputs; each after those, back edges aside."""
        ordered: dict[SSAValue, Sequence[SSAValue]] = {}
        entered: dict[SSAValue, Sequence[SSAValue]] = {}
        pending, later = [wanted], list[SSAValue]()
        while pending or later:
            value = pending[-1] if pending else later.pop()
            if value in self._known or value in ordered:
                del pending[-1:]
            elif value in entered:
                ordered[value] = entered[value]
                del pending[-1:]
            else:
                entered[value] = sources = _inputs(value)
                now = sources[:1] if _is_merge(value) else sources
                later += sources[len(now) :]
                pending = pending or [value]
                pending += [each for each in now if each not in entered]
        return ordered

    def _derive(self, value: SSAValue, sources: Sequence[SSAValue]) -> Facts:
        if _is_merge(value):
            known = [self._known[each] for each in sources if each in self._known]
            facts = known[0] if known else nothing_known(value)
            for other in known[1:]:
                facts = merged(facts, other)
            return _with_hints(value, facts)
        given = [self._known.get(each) or nothing_known(each) for each in sources]
        if isinstance(value, OpResult):
            return _with_hints(value, RULES[value.op.name](value.op, *given))
        return Facts((Runs(1, gcd(*(each.dims[0].divisor for each in given))),))


def _is_merge(value: SSAValue) -> bool:
    """Whether the value is one of its inputs; so too, with none, if nothing is known of it."""
    if isinstance(value, OpResult):
        return value.op.name not in RULES
    return not _is_induction_variable(value)


def _inputs(value: SSAValue) -> Sequence[SSAValue]:
    if isinstance(value, OpResult):
        return flow.sources(value) if value.op.name not in RULES else tuple(value.op.operands)
    loop = value.owner.parent_op()
    if loop is not None and _is_induction_variable(value):
        return loop.operands[0], loop.operands[2]
    return flow.sources(value)
