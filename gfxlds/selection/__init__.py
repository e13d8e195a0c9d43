"""Instruction selection: choosing the DS instructions for a load or a store.

This package implements Part I of AMD's article "A Deep Dive into LDS Optimizations on AMD Instinct
MI450 GPUs". One method selects both plain and transposed instructions:

1. Compose the tensor's register layout with the inverse of the buffer's shared layout. The result,
   `cvt`, maps each (register, lane, warp) to an LDS offset.
2. Describe an instruction by its *tile*: the positions that must lie at consecutive offsets. Those
   are some registers of one lane for a plain instruction, and some lanes for a transposed load.
3. Left-divide `cvt` by the tile. The instruction is usable only if the division succeeds.
4. The quotient says where each repetition of the tile starts. That gives the address which each
   lane supplies to each instruction.

In the article's 32x8 example, each lane needs a row of a column-major buffer:

>>> from gfxlds.layout.memdesc import MemDesc
>>> from gfxlds.layout.registers import Blocked, register_layout
>>> from gfxlds.layout.shared import Swizzled
>>> from gfxlds.selection.access import Access
>>> from gfxlds.selection.triton import select
>>> from gfxlds.target import GFX1250
>>> rows = register_layout(Blocked((1, 8), (32, 1), (1, 1), order=(1, 0)), (32, 8))
>>> buffer = MemDesc((32, 8), 16, Swizzled(1, 1, 1, order=(0, 1)))
>>> plan = select(Access.between("load", rows, buffer), GFX1250)
>>> plan.count, plan.instruction.mnemonic, plan.addr_layout.columns("lane")
(1, 'ds_load_tr16_b128', (32, 64, 128, 8, 16))

Read the files in this order:

1. `access`: step 1, which gives an `Access`.
2. `plan`: steps 2 to 4 for one instruction, which give a `Plan` or a `Rejection`.
3. `triton`: the order in which Triton tries the instructions.
4. `addressing`: a plan's address registers, immediates and byte addresses.
5. `optimize`: an alternative to `triton` that prices the legal plans and takes the cheapest.
"""
