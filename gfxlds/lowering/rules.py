"""The rule that lowers each op."""

from gfxlds.lowering import accesses, views
from gfxlds.lowering.context import Rule

RULES: dict[str, Rule] = {
    "ttg.local_alloc": accesses.lower_alloc,
    "ttg.local_load": accesses.lower_access,
    "ttg.local_store": accesses.lower_access,
    "ttg.convert_layout": accesses.lower_conversion,
    "ttg.local_dealloc": views.lower_dealloc,
    "ttg.memdesc_index": views.lower_index,
    "ttg.memdesc_subslice": views.lower_subslice,
    "ttg.memdesc_trans": views.lower_renaming,
    "ttg.memdesc_reshape": views.lower_renaming,
    "ttg.memdesc_reinterpret": views.lower_reinterpret,
}
