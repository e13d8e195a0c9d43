"""What a family of chips has, and calls by which name, beside its DS loads and stores."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Isa:
    vector_add: str
    scalar_add: str
    ds_counter: str
    copy_counter: str
    """That of asynchronous copies."""
    exchange_verb: str
    compare_and_swap: str
    """A retry loop of this does each atomic update that has no instruction of its own."""
    sgprs: int
    vgprs: int
    """Those that any instruction can name, so without AGPRs."""
    has_long_literals: bool
    """Whether a 64-bit vector instruction, such as a multiplication, can take any constant."""
    has_split_barrier: bool
    has_warp_id: bool
    """In a register. Otherwise it follows from the id of the warp's first thread."""


GFX12 = Isa(
    vector_add="v_add_nc_u32",
    scalar_add="s_add_co_i32",
    ds_counter="dscnt",
    copy_counter="asynccnt",
    exchange_verb="storexchg",
    compare_and_swap="ds_cmpstore_rtn_b32",
    sgprs=106,
    vgprs=1024,
    has_long_literals=True,
    has_split_barrier=True,
    has_warp_id=True,
)

GFX9 = Isa(
    vector_add="v_add_u32",
    scalar_add="s_add_i32",
    ds_counter="lgkmcnt",
    copy_counter="vmcnt",
    exchange_verb="wrxchg",
    compare_and_swap="ds_cmpst_rtn_b32",
    sgprs=102,
    vgprs=256,
    has_long_literals=False,
    has_split_barrier=False,
    has_warp_id=False,
)
