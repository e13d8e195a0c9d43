# ruff: noqa
from gfxlds.analysis.ir.decisions import DROPPED  # FORWARD
from gfxlds.analysis.ir.decisions import OFFSET  # FORWARD
from gfxlds.analysis.ir.decisions import SIZE  # FORWARD
from gfxlds.analysis.ir.decisions import TOTAL  # FORWARD
from gfxlds.analysis.ir.decisions import UNREACHABLE  # FORWARD
from gfxlds.analysis.ir.decisions import is_dropped  # FORWARD
from gfxlds.analysis.ir.decisions import is_folded  # FORWARD
from gfxlds.analysis.ir.decisions import is_unreachable  # FORWARD
from gfxlds.analysis.ir.decisions import lds_bytes_of  # FORWARD
from gfxlds.analysis.ir.decisions import offsets_attribute  # FORWARD
from gfxlds.analysis.ir.decisions import offsets_of  # FORWARD
from gfxlds.analysis.ir.decisions import recorded_size_bytes  # FORWARD
from gfxlds.analysis.ir.decisions import bytes_attribute as byte_count  # FORWARD
