"""Rewrites the syntax of Triton 3.6 to 3.8 as that of 3.9 before parsing, keeping line numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gfxlds.layout import gf2
from gfxlds.layout.tiling import TileBuilder, bases_text, cga_text
from gfxlds.support.diagnostics import Diagnostic, Position, emit

_VALUE = r"%[\w$.#-]++"
_LIST = r"\s*=\s*\[((?:\s*[0-9]{1,4}\s*,?){1,8}+)\]"
_LINE = r"[^\n]{0,400}?"
_TYPES = r"[^\n]{0,2000}?"


def upgrade_syntax(text: str, filename: str) -> str:
    """Return `text` in the syntax of Triton 3.9, with one warning if anything had to change."""
    seen: list[tuple[int, str]] = []
    for syntax in _OLDER_SYNTAXES:
        if syntax.telltale in text and (first := re.search(syntax.pattern, text)):
            seen.append((text.count("\n", 0, first.start()) + 1, syntax.description))
            text = re.sub(syntax.pattern, syntax.on_same_lines, text)
    if seen:
        message = "this dump is from an older Triton; the results predict Triton 3.9.0"
        notes = tuple(f"line {line} has {description}" for line, description in sorted(seen))
        position = Position(filename, min(seen)[0])
        emit(Diagnostic("warning", "older-triton", message, position, notes=notes))
    return text


class _OlderSyntax(NamedTuple):
    description: str
    telltale: str
    """A literal string that every match of `pattern` contains.

    It is searched for first, which is far quicker than running the pattern.
    """
    pattern: str
    replacement: str | Callable[[re.Match[str]], str]

    def on_same_lines(self, old: re.Match[str]) -> str:
        replacement = self.replacement
        new = old.expand(replacement) if isinstance(replacement, str) else replacement(old)
        return new + "\n" * (old[0].count("\n") - new.count("\n"))


def _numbers(text: str | None) -> Sequence[int]:
    return [int(number) for number in re.findall(r"[0-9]+", text or "")]


def _cta_layout(old: re.Match[str]) -> str:
    """Rewrite a WMMA encoding's `warpsPerCTA` and `tilesPerWarp` as a `ctaLayout`.

    Dimensions are taken from last to first. In each, a warp's own tiles take the low bits of the
    tile index, and the warp's id takes the bits above.
    """
    warps = _numbers(old[2])
    tiles = _numbers(old[3]) or [1] * len(warps)
    if len(tiles) != len(warps) or not all(map(gf2.is_power_of_two, (*warps, *tiles))):
        return old[0]
    tile = TileBuilder(len(warps), "register", "warp")
    for dim in reversed(range(len(warps))):
        tile.repeat("register", dim, tiles[dim])
        tile.repeat("warp", dim, warps[dim])
    register, warp = (bases_text(tuple(bases)) for bases in tile.bases.values())
    return f"{old[1]}ctaLayout = {{register = {register}, warp = {warp}}}, rank = {len(warps)}"


def _cga_layout(old: re.Match[str]) -> str:
    ctas, splits, order = map(_numbers, old.groups())
    is_permutation = sorted(order) == list(range(len(ctas))) == list(range(len(splits)))
    if not is_permutation or not all(map(gf2.is_power_of_two, (*ctas, *splits))):
        return old[0]
    tile = TileBuilder(len(ctas), "block")
    for dim in order:
        tile.repeat("block", dim, splits[dim])
        tile.broadcast("block", max(ctas[dim] // splits[dim], 1))
    return cga_text(tuple(tile.bases["block"]))


def _cache_policy(old: re.Match[str]) -> str:
    options = dict(re.findall(r"(\w+) = (\w+)", old[1]))
    modifier = options.get("cacheModifier", "none")
    eviction = options.get("evictionPolicy", "evict_normal")
    policy = f"#tt.cache_policy<cache_modifier = {modifier}, eviction_policy = {eviction}>"
    return f"{old[2]} {{cachePolicy = {policy}{', ' + old[3] if old[3] else ''}}} :"


def _positioned_copy(old: re.Match[str]) -> str:
    """Return a TDM copy with its offsets and predicate moved into an `update_tensor_descriptor`."""
    name = f"%positioned.{old.start()}"
    offsets = old["offsets"]
    rows = ""
    made = ""
    if "copy" not in old["op"]:
        row_indices, _, column = offsets.partition(",")
        made = f"{name}.row = arith.constant 0 : i32 "
        offsets = f"{name}.row,{column}"
        rows = f"[{row_indices}]"
    if (pred := old["pred"]) and _is_boolean(pred, old):
        made += f"{name}.pred = arith.extui {pred} : i1 to i32 "
        pred = f"{name}.pred"
    return (
        f"{made}{name} = amdg.update_tensor_descriptor {old['desc']} add_offsets = [{offsets}]"
        f"{f' pred = {pred}' if pred else ''} {{clamp_bounds}} : {old['type']} "
        f"{old['op']} {name}{rows}{old['memdesc']}{old['rest']}{old['type']}"
    )


def _is_boolean(value: str, use: re.Match[str]) -> bool:
    """Return whether `value` is defined as an i1, as predicates were in Triton 3.6."""
    text = use.string
    start = max(text.rfind(f"{value}{after}", 0, use.start()) for after in (" = ", ": "))
    definition = r"\S+(?: i1\b| = (?:arith\.(?:cmp|constant [tf])|.*(?::|to|->) i1\b(?! to)))"
    return re.compile(definition).match(text, max(start, 0), use.start()) is not None


_OLDER_SYNTAXES = (
    _OlderSyntax(
        "warpsPerCTA in a WMMA encoding",
        "amd_wmma",
        rf"(amd_wmma<\{{[^<>{{}}]{{0,200}}?)warpsPerCTA{_LIST}(?:,\s*tilesPerWarp{_LIST})?",
        _cta_layout,
    ),
    _OlderSyntax(
        "CTAsPerCGA in an encoding",
        "CTAsPerCGA",
        rf",\s*+CTAsPerCGA{_LIST},\s*CTASplitNum{_LIST},\s*CTAOrder{_LIST}",
        _cga_layout,
    ),
    _OlderSyntax("a numbered address space", ", 1>", r"(!tt\.ptr<\w++), 1>", r"\1>"),
    _OlderSyntax(
        "a tensor type inside a descriptor's",
        "<tensor<",
        r"<tensor<((?:[^<>]++|<(?:[^<>]++|<[^<>]*+>)*+>)*+)>>",
        r"<\1>",
    ),
    _OlderSyntax(
        "a buffer op without its pointer's type",
        "amdg.buffer_",
        rf"(amdg\.buffer_(?:load|store|atomic_rmw|atomic_cas) {_LINE} :) "
        r"(tensor<(?:[0-9]++x)++(\w++))",
        r"\1 !tt.ptr<\3> -> \2",
    ),
    _OlderSyntax(
        "a direct load with its pointer's type in short",
        "amdg.buffer_load_to_local",
        rf"(amdg\.buffer_load_to_local {_LINE} :) (<\w++>\[)",
        r"\1 !tt.ptr\2",
    ),
    *(
        _OlderSyntax(
            f"{keyword} outside the attributes",
            f" {keyword} = ",
            r"((?: (?:cacheModifier|evictionPolicy) = \w++){1,2}+)"
            rf"((?: (?:stride =|into) {_VALUE})?+) ?+(?: ?\{{([^{{}}\n]*+)\}})?+ ?:",
            _cache_policy,
        )
        for keyword in ("cacheModifier", "evictionPolicy")
    ),
    _OlderSyntax(
        "offsets on a TDM copy",
        "amdg.async_tdm_",
        rf"(?m)^[ \t]*+(?P<op>(?:{_VALUE} = )?amdg\.async_tdm_(?:copy_\w++|(?:gather|scatter)"
        rf"(?= {_VALUE}\[{_VALUE},))) (?P<desc>{_VALUE})\[(?P<offsets>[^]\n]{{1,400}})\]"
        rf"(?P<memdesc> \w++ {_VALUE})(?:, (?:pred = )?(?P<pred>{_VALUE}))?"
        rf"(?P<rest>{_TYPES})(?P<type>!tt\.tensordesc<(?:[^<>]++|<(?:[^<>]++|<[^<>]*+>)*+>)*+>)",
        _positioned_copy,
    ),
    _OlderSyntax(
        "ttg.local_barrier", "ttg.local_barrier", r"ttg\.local_barrier\b", "ttg.barrier local"
    ),
    _OlderSyntax("packed_tranposed", "packed_tranposed", "packed_tranposed", "packed_transposed"),
)
