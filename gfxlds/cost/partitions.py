# ruff: noqa
from gfxlds.cost.model import PartitionConflict  # FORWARD
from gfxlds.cost.model import has_partition_conflict as contended  # FORWARD
from gfxlds.cost.model import partition_masks as partitions_touched  # FORWARD
