"""Rewrites the syntax of older releases of Triton as the newest, which is what the parser reads."""

from __future__ import annotations

import re

from gfxlds.dialects.syntax.rewrites import (
    ADDRESS_SPACES,
    BRACKETED,
    LINE,
    SCHEDULED_KINDS,
    TYPES,
    VALUE,
    Rewrite,
    numbers_in,
    wmma_bases,
)
from gfxlds.layout import gf2
from gfxlds.layout.tiling import TileBuilder, bases_text, cga_text
from gfxlds.target.old_syntax import OldSyntax

_LIST = r"\s*=\s*\[((?:\s*[0-9]{1,4}\s*,?){1,8}+)\]"


def upgrade(text: str) -> tuple[str, set[OldSyntax]]:
    """Return `text` in the newest syntax with its line numbers kept, and the old syntax it had."""
    found: set[OldSyntax] = set()
    for rewrite in _UPGRADES:
        if rewrite.occurs_in(text):
            found.add(rewrite.syntax)
            text = rewrite.apply(text)
    return text, found


def _cta_layout(old: re.Match[str]) -> str:
    warps = numbers_in(old[2])
    tiles = numbers_in(old[3]) or [1] * len(warps)
    if len(tiles) != len(warps) or not all(map(gf2.is_power_of_two, (*warps, *tiles))):
        return old[0]
    register, warp = map(bases_text, wmma_bases(warps, tiles))
    return f"{old[1]}ctaLayout = {{register = {register}, warp = {warp}}}, rank = {len(warps)}"


def _cga_layout(old: re.Match[str]) -> str:
    ctas, splits, order = map(numbers_in, old.groups())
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


def _named_mask(old: re.Match[str]) -> str:
    mask = int(old[2])
    if mask >> len(SCHEDULED_KINDS):
        return old[0]
    names = [name for bit, name in enumerate(SCHEDULED_KINDS) if mask >> bit & 1]
    return f"{old[1]}{'|'.join(names) or 'none'}"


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


_UPGRADES = (
    Rewrite(
        OldSyntax.WMMA_WARP_COUNTS,
        "amd_wmma",
        rf"(amd_wmma<\{{[^<>{{}}]{{0,200}}?)warpsPerCTA{_LIST}(?:,\s*tilesPerWarp{_LIST})?",
        _cta_layout,
    ),
    # Builds from before the release of 3.6 have this too.
    Rewrite(
        OldSyntax.WMMA_WARP_COUNTS,
        "CTAsPerCGA",
        rf",\s*+CTAsPerCGA{_LIST},\s*CTASplitNum{_LIST},\s*CTAOrder{_LIST}",
        _cga_layout,
    ),
    Rewrite(
        OldSyntax.NUMBERED_ADDRESS_SPACES,
        "!tt.ptr<",
        r"(!tt\.ptr<\w++), ([014])>",
        lambda old: f"{old[1]}{ADDRESS_SPACES[old[2]]}>",
    ),
    Rewrite(OldSyntax.NESTED_DESCRIPTOR_TYPES, "<tensor<", rf"<tensor<({BRACKETED})>>", r"<\1>"),
    Rewrite(
        OldSyntax.UNTYPED_BUFFER_OPS,
        "amdg.buffer_",
        rf"(amdg\.buffer_(?:load|store|atomic_rmw|atomic_cas) {LINE} :) "
        r"(tensor<(?:[0-9]++x)++(\w++))",
        r"\1 !tt.ptr<\3> -> \2",
    ),
    Rewrite(
        OldSyntax.UNTYPED_BUFFER_OPS,
        "amdg.buffer_load_to_local",
        rf"(amdg\.buffer_load_to_local {LINE} :) (<[^<>\n]++>\[)",
        r"\1 !tt.ptr\2",
    ),
    *(
        Rewrite(
            OldSyntax.CACHE_KEYWORDS,
            f" {keyword} = ",
            r"((?: (?:cacheModifier|evictionPolicy) = \w++){1,2}+)"
            rf"((?: (?:stride =|into) {VALUE})?+) ?+(?: ?\{{([^{{}}\n]*+)\}})?+ ?:",
            _cache_policy,
        )
        for keyword in ("cacheModifier", "evictionPolicy")
    ),
    # The newest release always prints the token, but a person may leave it out.
    Rewrite(
        OldSyntax.TOKENLESS_TDM_STORES,
        "  amdg.async_tdm_copy_local_to_global",
        rf"  amdg\.async_tdm_copy_local_to_global {TYPES} loc\(",
    ),
    Rewrite(
        OldSyntax.BOOLEAN_TDM_PREDICATES,
        ", %true",
        rf"amdg\.async_tdm_copy_global_to_local {LINE}, %true",
    ),
    Rewrite(
        OldSyntax.POSITIONED_TDM_COPIES,
        "amdg.async_tdm_",
        rf"(?m)^[ \t]*+(?P<op>(?:{VALUE} = )?amdg\.async_tdm_(?:copy_\w++|(?:gather|scatter)"
        rf"(?= {VALUE}\[{VALUE},))) (?P<desc>{VALUE})\[(?P<offsets>[^]\n]{{1,400}})\]"
        rf"(?P<memdesc> \w++ {VALUE})(?:, (?:pred = )?(?P<pred>{VALUE}))?"
        rf"(?P<rest>{TYPES})(?P<type>!tt\.tensordesc<{BRACKETED}>)",
        _positioned_copy,
    ),
    Rewrite(
        OldSyntax.SEPARATE_BARRIER_OPS,
        "ttg.local_barrier",
        r"ttg\.local_barrier\b",
        "ttg.barrier local",
    ),
    Rewrite(OldSyntax.SEPARATE_BARRIER_OPS, "gpu.barrier loc(", r"gpu\.barrier loc\("),
    Rewrite(
        OldSyntax.MISSPELT_TRANSPOSED, "packed_tranposed", "packed_tranposed", "packed_transposed"
    ),
    Rewrite(
        OldSyntax.NUMBERED_SCHEDULING_MASKS,
        "rocdl.sched.",
        r"(rocdl\.sched\.(?:group\.)?barrier )([0-9]{1,9})\b",
        _named_mask,
    ),
    Rewrite(OldSyntax.COLUMNS_FROM_ZERO, ":0)", r'#loc[0-9]*+ = loc\("[^"\n]*+":[0-9]++:0\)'),
)
