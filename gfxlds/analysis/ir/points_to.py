# ruff: noqa
from gfxlds.analysis.ir.memdesc import MAX_SLOTS  # FORWARD
from gfxlds.analysis.ir.memdesc import Location  # FORWARD
from gfxlds.analysis.ir.memdesc import Route  # FORWARD
from gfxlds.analysis.ir.memdesc import allocated_bytes  # FORWARD
from gfxlds.analysis.ir.memdesc import buffer_offsets  # FORWARD
from gfxlds.analysis.ir.memdesc import frame_offset  # FORWARD
from gfxlds.analysis.ir.memdesc import locations_of  # FORWARD
from gfxlds.analysis.ir.memdesc import memdesc_of  # FORWARD
from gfxlds.analysis.ir.memdesc import routes_of  # FORWARD
from gfxlds.analysis.ir.memdesc import subslice_start  # FORWARD
from gfxlds.analysis.ir.memdesc import through_view  # FORWARD
