"""Rewrites printed text in the syntax of an older release of Triton. It undoes `upgrade`.

What the release cannot express is left as it is, so gfxlds still reads the text.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Set

from gfxlds.dialects.syntax.rewrites import (
    ADDRESS_SPACES,
    BRACKETED,
    LINE,
    SCHEDULED_KINDS,
    VALUE,
    Rewrite,
    numbers_in,
    wmma_counts,
)
from gfxlds.target.old_syntax import OldSyntax

_SPACE_NUMBERS = {name: number for number, name in ADDRESS_SPACES.items()}
_POLICY = r"cachePolicy = #tt\.cache_policy<(?P<policy>[^<>\n]*+)>"
_UPDATE = re.compile(
    rf" *(?P<name>{VALUE}) = amdg\.update_tensor_descriptor (?P<desc>{VALUE}) "
    rf"add_offsets = \[(?P<offsets>[^]]*+)\](?: pred = (?P<pred>{VALUE}))? \{{clamp_bounds\}}"
)
_WIDENING = re.compile(rf" *({VALUE}) = arith\.extui ({VALUE}) : i1 to i32")
_COPY = re.compile(
    rf"(?P<indent> *)(?P<op>(?:{VALUE} = )?amdg\.async_tdm_(?:copy_\w++|gather|scatter)) "
    rf"(?P<desc>{VALUE})(?:\[(?P<rows>{VALUE})\])?(?P<memdesc> \w++ {VALUE})(?P<rest>.*)"
)
_MADE_BY_UPGRADE = re.compile(r" *(%positioned\.[\w.]++) = ")
_STORE = re.compile(rf" *({VALUE}) = amdg\.async_tdm_copy_local_to_global ")


def downgrade(text: str, old_syntax: Set[OldSyntax]) -> str:
    """Return text that the printer wrote, with this old syntax in place of the newest."""
    if OldSyntax.POSITIONED_TDM_COPIES in old_syntax and "amdg.update_tensor_descriptor" in text:
        text = _position_copies(text, OldSyntax.BOOLEAN_TDM_PREDICATES in old_syntax)
    if OldSyntax.TOKENLESS_TDM_STORES in old_syntax and "tdm_copy_local_to_global" in text:
        text = _drop_store_tokens(text)
    for rewrite in _DOWNGRADES:
        if rewrite.syntax in old_syntax:
            text = rewrite.apply(text)
    return text


def replaced_in(text: str) -> set[OldSyntax]:
    """Return each old syntax in whose place a text has the newest."""
    return {rewrite.syntax for rewrite in _DOWNGRADES if rewrite.occurs_in(text)}


def _position_copies(text: str, has_boolean_predicates: bool) -> str:
    """Give each TDM copy the offsets and predicate of its `update_tensor_descriptor`."""
    updates: dict[str, re.Match[str]] = {}
    booleans: dict[str, str] = {}
    lines: list[str] = []
    for line in text.split("\n"):
        if update := _UPDATE.match(line):
            updates[update["name"]] = update
        elif widening := _WIDENING.match(line):
            booleans[widening[1]] = widening[2]
        elif (copy := _COPY.match(line)) and copy["desc"] in updates:
            pred_type = "i1" if has_boolean_predicates else "i32"
            spare_name = f"%pred.{len(lines)}"
            lines += _positioned(copy, updates[copy["desc"]], pred_type, booleans, spare_name)
            continue
        lines.append(line)
    # The updates go first, since they use the other ops that `upgrade` made.
    for pattern in _UPDATE, _MADE_BY_UPGRADE:
        unused = _unused(lines, pattern)
        lines = [line for number, line in enumerate(lines) if number not in unused]
    return "\n".join(lines)


def _positioned(
    copy: re.Match[str],
    update: re.Match[str],
    pred_type: str,
    booleans: dict[str, str],
    spare_name: str,
) -> list[str]:
    """Return the lines of one copy. A predicate of the right type may have to be made first."""
    offsets, pred, indent = update["offsets"], update["pred"], copy["indent"]
    if copy["rows"]:
        offsets = f"{copy['rows']},{offsets.partition(',')[2]}"
    made: list[str] = []
    if "global_to_local" not in copy["op"]:
        pred = pred and f"pred = {pred}"  # no release reads this, but it must not be lost
    elif not pred:
        made.append(f"{indent}{spare_name} = arith.constant 1 : {pred_type}")
        pred = spare_name
    elif pred_type == "i1" and pred in booleans:
        pred = booleans[pred]
    elif pred_type == "i1":
        made.append(f"{indent}{spare_name} = arith.trunci {pred} : i32 to i1")
        pred = spare_name
    operands = f"{update['desc']}[{offsets}]{copy['memdesc']}{f', {pred}' if pred else ''}"
    return [*made, f"{indent}{copy['op']} {operands}{copy['rest']}"]


def _drop_store_tokens(text: str) -> str:
    lines = text.split("\n")
    for number in _unused(lines, _STORE):
        lines[number] = re.sub(rf"{VALUE} = ", "", lines[number], count=1)
    return "\n".join(lines)


def _unused(lines: list[str], definition: re.Pattern[str]) -> set[int]:
    """Return the numbers of the lines that match `definition`, and whose value nothing uses."""
    unused: set[int] = set()
    uses = Counter[str]()
    # A name is free again after its region, so only the uses before its next definition count.
    for number in reversed(range(len(lines))):
        results, equals, operands = lines[number].partition(" = ")
        is_definition = equals and results.lstrip().startswith("%")
        if (match := definition.match(lines[number])) and not uses[match[1]]:
            unused.add(number)
        if is_definition:
            del uses[results.strip()]
        uses.update(re.findall(VALUE, operands if is_definition else lines[number]))
    return unused


def _warp_counts(new: re.Match[str]) -> str:
    """Rewrite a WMMA encoding's `ctaLayout` as `warpsPerCTA` and `tilesPerWarp`, if it can be."""
    register, warp = (
        tuple(tuple(numbers_in(basis)) for basis in re.findall(r"\[[0-9, ]+\]", new[name] or ""))
        for name in ("register", "warp")
    )
    rank = int(new["rank"] or max(map(len, register + warp), default=2))
    if not (counts := wmma_counts(register, warp, rank)):
        return new[0]
    warps, tiles = counts
    tiles_text = f", tilesPerWarp = {tiles}" if register else ""
    return f"warpsPerCTA = {warps}{tiles_text}{new['rest']}}}>"


def _cache_keywords(new: re.Match[str]) -> str:
    policy = dict(re.findall(r"(\w+) = (\w+)", new["policy"]))
    keywords = ""
    if (modifier := policy.get("cache_modifier", "none")) != "none":
        keywords += f" cacheModifier = {modifier}"
    # The older buffer ops have no eviction policy, which is only a hint.
    eviction = policy.get("eviction_policy", "evict_normal")
    if eviction != "evict_normal" and "amdg.buffer_" not in new["op"]:
        keywords += f" evictionPolicy = {eviction}"
    parts = new.groupdict("")
    others = ", ".join(filter(None, (parts.get("before"), parts.get("after"))))
    return f"{new['op']}{keywords}{parts['tail']}{f' {{{others}}}' if others else ''}"


def _numbered_mask(new: re.Match[str]) -> str:
    names = set(new[2].split("|")) - {"none"}
    if not names.issubset(SCHEDULED_KINDS):
        return new[0]
    return f"{new[1]}{sum(1 << SCHEDULED_KINDS.index(name) for name in names)}"


_DOWNGRADES = (
    Rewrite(
        OldSyntax.CACHE_KEYWORDS,
        "cachePolicy",
        rf"(?P<op>amdg\.buffer_load_to_local {LINE}) {_POLICY}(?P<tail> into)",
        _cache_keywords,
    ),
    Rewrite(
        OldSyntax.CACHE_KEYWORDS,
        "cachePolicy",
        rf"(?P<op>\b(?:tt|ttg|amdg)\.\w++ [^{{\n]{{0,400}}?)(?P<tail> stride = {VALUE})? "
        rf"\{{(?:(?P<before>[^{{}}\n]*?), )?{_POLICY}(?:, (?P<after>[^{{}}\n]*+))?\}}",
        _cache_keywords,
    ),
    Rewrite(
        OldSyntax.NUMBERED_ADDRESS_SPACES,
        '">',
        r'(!tt\.ptr<\w++)(, "(?:descriptor|constant)")>',
        lambda new: f"{new[1]}, {_SPACE_NUMBERS[new[2]]}>",
    ),
    Rewrite(
        OldSyntax.UNTYPED_BUFFER_OPS,
        "amdg.buffer_",
        rf"(amdg\.buffer_(?:load|store|atomic_rmw|atomic_cas) {LINE} :) !tt\.ptr<[^<>]++> ->",
        r"\1",
    ),
    Rewrite(
        OldSyntax.UNTYPED_BUFFER_OPS,
        "amdg.buffer_load_to_local",
        rf"(amdg\.buffer_load_to_local {LINE} : )!tt\.ptr(<[^<>]++>\[)",
        r"\1\2",
    ),
    Rewrite(
        OldSyntax.NESTED_DESCRIPTOR_TYPES,
        "tensor",
        rf"(!tt\.tensordesc|tt\.make_tensor_descriptor {LINE} : <[^<>]++>, )"
        rf"<(?=[0-9])({BRACKETED})>",
        r"\1<tensor<\2>>",
    ),
    Rewrite(
        OldSyntax.WMMA_WARP_COUNTS,
        "ctaLayout",
        r"ctaLayout = \{(?:register = (?P<register>[][0-9, ]*\]),? ?)?"
        r"(?:warp = (?P<warp>[][0-9, ]*+))?\}"
        r"(?P<rest>[^{}\n]*?)(?:, rank = (?P<rank>[0-9]))?\}>",
        _warp_counts,
    ),
    Rewrite(
        OldSyntax.SEPARATE_BARRIER_OPS,
        "ttg.barrier",
        r"ttg\.barrier (local|all)(?![|\w])",
        lambda new: "ttg.local_barrier" if new[1] == "local" else "gpu.barrier",
    ),
    Rewrite(
        OldSyntax.MISSPELT_TRANSPOSED, "packed_transposed", "packed_transposed", "packed_tranposed"
    ),
    Rewrite(
        OldSyntax.NUMBERED_SCHEDULING_MASKS,
        "rocdl.sched.",
        r"(rocdl\.sched\.(?:group\.)?barrier )([a-z_|]++)",
        _numbered_mask,
    ),
    Rewrite(OldSyntax.POSITIONED_TDM_COPIES, "amdg.update_tensor_descriptor", ""),
    Rewrite(OldSyntax.TOKENLESS_TDM_STORES, "= amdg.async_tdm_copy_local_to_global", ""),
    Rewrite(OldSyntax.COLUMNS_FROM_ZERO, ":1)", r'#loc[0-9]*+ = loc\("[^"\n]*+":[0-9]++:1\)'),
)
