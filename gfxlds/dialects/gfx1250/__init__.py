"""The pseudo-ISA of every chip: real mnemonics on SSA registers.

The dialect is `gfx1250` in memory. In text it has the name of the module's chip, as in
`gfx950.ds_read_b128`.
"""
