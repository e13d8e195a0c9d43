"""The kernels that are mutated: dumps, excerpts of them, lit tests and generated kernels."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from math import prod
from random import Random

from xdsl.dialects.builtin import FunctionType, ModuleOp, StringAttr, TensorType
from xdsl.ir import Block, Operation, Region, SSAValue

from gfxlds import InputError, parse
from gfxlds.analysis.ir.decisions import recorded_size_bytes
from gfxlds.api import apply_passes
from gfxlds.dialects import tt, ttg
from gfxlds.dialects.intrinsics import PoisonOp
from gfxlds.dialects.syntax import print_module
from gfxlds.passes.pipeline import all_passes
from tools.corpus import CORPUS, ROOT
from tools.generators.accesses import random_access_kernel
from tools.generators.allocation import random_allocation_kernel
from tools.generators.lanes import random_pointer_kernel, random_wait_kernel
from tools.generators.tdm import random_tdm_kernel
from tools.generators.views import random_view

GENERATORS = (
    random_access_kernel,
    random_allocation_kernel,
    random_pointer_kernel,
    random_tdm_kernel,
    random_view,
    random_wait_kernel,
)


class Seeds:
    """Draws a family by its share, and in it favours small kernels, which are quick to try."""

    def __init__(self, every: int = 1, bias: float = 2) -> None:
        """`every` thins each family out. With a `bias` of 0, large kernels are drawn as often."""
        dumps = [path.read_text() for path in sorted(CORPUS.glob("*/*.ttgir"))[::every]]
        excerpts = _readable(each for dump in dumps for each in _excerpts(dump))
        tests = _readable(_lit_parts(every))
        generated = _readable(make(seed) for make in GENERATORS for seed in range(0, 100, every))
        staged = [stage for text in (excerpts + tests)[::4] for stage in _stages(text)]
        families = [(1, _readable(dumps)), (2, staged), (3, generated), (4, tests), (10, excerpts)]
        self.texts = [text for _, family in families for text in family]
        self._bounds = list(
            accumulate(w for share, family in families for w in _weights(family, share, bias))
        )

    def draw(self, rng: Random) -> str:
        return rng.choices(self.texts, cum_weights=self._bounds)[0]


def _weights(family: list[str], share: int, bias: float) -> list[float]:
    weights = [_effort(text) ** -bias for text in family]
    total = sum(weights)
    return [share * weight / total for weight in weights]


def _effort(text: str) -> int:
    """Roughly in step with the time that a kernel takes."""
    shapes = re.findall(r"(?<=<)\d+(?:x\d+)*(?=x\D)", text)
    elements = max((prod(map(int, shape.split("x"))) for shape in shapes), default=0)
    return max(len(text), 700) + elements // 6


def _readable(texts: Iterable[str]) -> list[str]:
    """Printed afresh, so that each encoding has an alias and each op a line."""
    printed = []
    for text in texts:
        with suppress(InputError):
            printed.append(print_module(parse(text), locations=False))
    return list(dict.fromkeys(printed))


def _lit_parts(every: int) -> list[str]:
    paths = sorted((ROOT / "tests" / "filecheck").glob("*/*.mlir"))
    return [part for path in paths for part in path.read_text().split("// -----")][::every]


def _stages(text: str) -> Iterator[str]:
    """The kernel after each pass."""
    passes = all_passes()
    with suppress(InputError):
        for count in range(len(passes)):
            stage = print_module(apply_passes(text, passes[: count + 1])[0].module, locations=False)
            if len(stage) < 6000:
                yield stage


def _excerpts(dump: str) -> Iterator[str]:
    """Each op that uses LDS, in a function of its own."""
    module = apply_passes(dump, all_passes()[:1])[0].module
    users = {
        (op.name, *op.operand_types, *op.result_types): op
        for op in module.walk()
        if recorded_size_bytes(op) or any(map(_is_memdesc, op.operands))
    }
    for number, op in enumerate(list(users.values())[:12]):
        if not op.name.startswith(("scf.", "cf.", "tt.call", "ttg.warp_", "ttg.local_dealloc")):
            yield print_module(_alone(op, module, number % 2 == 1), locations=False)


def _is_memdesc(value: SSAValue) -> bool:
    return isinstance(value.type, ttg.MemDescType)


def _alone(op: Operation, module: ModuleOp, is_runnable: bool) -> ModuleOp:
    """The op, after the buffers, views and constants that it uses. The rest are arguments.

    No launch can pass a tensor, so to be run it takes poison instead.
    """
    block, copies = Block(), {}

    def add(original: Operation) -> Operation:
        for value in original.operands:
            if value in copies:
                continue
            maker = value.owner
            is_simple = isinstance(maker, Operation) and not maker.regions
            if is_simple and (_is_memdesc(value) or maker.name == "arith.constant"):
                add(maker)
            elif is_runnable and isinstance(value.type, TensorType):
                block.add_op(poison := PoisonOp.create(result_types=[value.type]))
                copies[value] = poison.result
            else:
                copies[value] = block.insert_arg(value.type, len(block.args))
        block.add_op(copy := original.clone(copies))
        copy.attributes = {k: v for k, v in copy.attributes.items() if "allocation" not in k}
        return copy

    results = [result for result in add(op).results if not _is_memdesc(result)]
    block.add_op(tt.ReturnOp.create(operands=results))
    signature = FunctionType.from_lists(block.arg_types, [result.type for result in results])
    properties = {"sym_name": StringAttr("f"), "function_type": signature}
    function = tt.FuncOp.create(properties=properties, regions=[Region(block)])
    return ModuleOp([function], {k: v for k, v in module.attributes.items() if k != "ttg.shared"})
