"""Linear layouts over GF(2), and Triton's encodings expressed as such layouts.

A layout says which element of a tensor is held at each position: a (register, lane, warp, block)
for a tensor in registers, or an offset for a tensor in LDS. All sizes are powers of two, and each
bit of the result is an XOR of bits of the position. A layout is therefore a matrix over GF(2), and
a question such as "which LDS offset does this lane read?" becomes a matrix product or inverse.
As in Triton, the `block` input numbers the workgroups (CTAs) of a cluster (CGA).

Read the files in this order:

1. `gf2`: vectors and matrices over GF(2), stored as Python integers.
2. `linear`: `LinearLayout`, with its product, composition, inverse and left division.
   `drawing` prints it, and draws it in a notebook.
3. `tiling`: helpers that build a layout by repeating a tile, and that check an encoding's fields.
4. `registers` and `shared`: Triton's register and shared encodings, and the layout of each.
5. `memdesc`: a buffer's type and value, which add padding and base addresses to a shared layout.
6. `footprint`: the sets of bytes that accesses touch, for the barrier and race analyses.
"""
