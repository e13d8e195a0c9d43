"""Ops for warp specialisation, in which extra groups of warps each run a region of their own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self, cast

from xdsl.ir import Attribute, Block, Region
from xdsl.irdl import (
    opt_prop_def,
    prop_def,
    region_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, RecursiveMemoryEffect, RegionBranchTerminatorOpTrait

from gfxlds.dialects.attributes import i32_array
from gfxlds.dialects.constraints import ANY, INTS
from gfxlds.dialects.definition import PURE, TERMINATOR, Op, define, require
from gfxlds.dialects.effects import Effect, LdsEffects, Mechanism
from gfxlds.dialects.limits import Limit
from gfxlds.dialects.regions import (
    RegionOp,
    RegionTerminatorOp,
    check_region,
    parse_arguments,
    print_body,
)
from gfxlds.dialects.traits import ControlFlow
from gfxlds.layout import gf2


@define("ttg.warp_yield", TERMINATOR, PURE, ControlFlow(), RegionBranchTerminatorOpTrait())
class WarpYieldOp(RegionTerminatorOp):
    assembly_format = "($values^)? attr-dict (`:` type($values)^)?"


@define("ttg.warp_return", TERMINATOR, PURE, ControlFlow(), RegionBranchTerminatorOpTrait())
class WarpReturnOp(Op):
    assembly_format = "attr-dict"


@define(
    "ttg.warp_specialize.partitions",
    TERMINATOR,
    IsolatedFromAbove(),
    RecursiveMemoryEffect(),
    ControlFlow(),
)
class WarpSpecializePartitionsOp(RegionOp):
    """The op that holds a `warp_specialize`'s regions, one for each extra group of warps.

    Each region receives all of this op's operands as its arguments.
    """

    explicitCaptures = var_operand_def(ANY)
    partitionRegions = var_region_def()

    def check(self) -> None:
        for region in self.regions:
            check_region(region, self.operand_types, WarpReturnOp, (), single_block=False)


_PASSES_CAPTURES = LdsEffects.of(Effect("update", Mechanism.SCRATCH))


@define("ttg.warp_specialize", RecursiveMemoryEffect(), _PASSES_CAPTURES, ControlFlow())
class WarpSpecializeOp(RegionOp):
    defaultPassthrough = var_result_def(ANY)
    actualRegisters = opt_prop_def(INTS)
    partitionNumWarps = prop_def(INTS)
    requestedRegisters = opt_prop_def(INTS)
    warpGroupStartIds = opt_prop_def(INTS)
    defaultRegion = region_def()
    partitionOpHolder = region_def()

    def successors_of(self, source: Region | None) -> Sequence[Region | None]:
        if source is None:
            return self.regions
        return [None] if source is self.defaultRegion else []

    @property
    def partitions(self) -> WarpSpecializePartitionsOp:
        return cast(WarpSpecializePartitionsOp, self.partitionOpHolder.block.first_op)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        names = parser.parse_op_args_list()
        keyworded = parser.parse_optional_keyword("attributes")
        attributes = parser.parse_optional_attr_dict() if keyworded else {}
        parser.parse_characters("default")
        default = parser.parse_region()
        regions: list[Region] = []
        warps: list[int] = []
        while parser.parse_optional_keyword(f"partition{len(regions)}"):
            arguments = parse_arguments(parser)
            parser.parse_characters("num_warps")
            with parser.in_parens():
                warps.append(parser.parse_integer(allow_boolean=False))
            regions.append(parser.parse_region(arguments))
        parser.parse_characters(":")
        signature = parser.parse_function_type()
        captures = parser.resolve_operands(names, signature.inputs.data, start)
        holder = Block([WarpSpecializePartitionsOp.create(operands=captures, regions=regions)])
        properties: dict[str, Attribute] = {"partitionNumWarps": i32_array(tuple(warps))}
        for name in [name for name in attributes if name in cls.SIGNATURE.properties]:
            properties.setdefault(name, attributes.pop(name))
        return cls.create(
            result_types=signature.outputs.data,
            properties=properties,
            attributes=attributes,
            regions=[default, Region(holder)],
        )

    def print(self, printer: Printer) -> None:
        printer.print_operands(self.partitions.operands)
        printer.print_op_attributes(
            dict(sorted((self.attributes | self.properties).items())),
            reserved_attr_names=("partitionNumWarps",),
            print_keyword=True,
        )
        printer.print_string("\ndefault")
        print_body(printer, self.defaultRegion)
        warps = self.partitionNumWarps.get_values()
        for index, region in enumerate(self.partitions.regions):
            with printer.delimited(f"\npartition{index}(", f") num_warps({warps[index]})"):
                printer.print_list(region.blocks[0].args, printer.print_block_argument)
            print_body(printer, region)
        printer.print_string(" : ")
        printer.print_function_type(self.partitions.operand_types, self.result_types)

    def check(self) -> None:
        check_region(self.defaultRegion, (), WarpYieldOp, self.result_types, single_block=False)
        held = [type(op) for block in self.partitionOpHolder.blocks for op in block.ops]
        require(
            held == [WarpSpecializePartitionsOp] and len(self.partitionOpHolder.blocks) == 1,
            "the second region must hold one ttg.warp_specialize.partitions and nothing else",
        )
        warps = self.partitionNumWarps.get_values()
        require(
            all(
                len(per_partition) == len(self.partitions.regions)
                for per_partition in (warps, self.warpGroupStartIds or warps)
            ),
            "each partition must have one warp count, and one first warp if any has",
        )
        require(all(map(gf2.is_power_of_two, warps)), "each warp count must be a power of two")
        require(sum(warps) <= Limit.WARPS.maximum, Limit.WARPS.message)
        parent = self.parent_op()
        while parent is not None:
            require(not isinstance(parent, WarpSpecializeOp), "it cannot be nested in another")
            parent = parent.parent_op()
