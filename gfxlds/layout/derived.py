# ruff: noqa
from gfxlds.layout.shared import can_transpose_subslice as transposes_when_sliced  # FORWARD
from gfxlds.layout.shared import reshaped_encoding as reshaped  # FORWARD
from gfxlds.layout.shared import transposed_encoding as transposed  # FORWARD
