"""The search for better layouts, and its result in forms that are ready to use.

Start at `tuner.py`. The words, from the kernel to the result:

    Web       values whose encodings must change together (`webs`)
    Group     a web of buffers; a Retyping gives it one shared encoding (`groups`)
    Family    a web of dots' tensors; a Tiling gives it one ctaLayout (`families`)
    Site      an op that moves a tensor to or from a group's buffer (`kernel`)
    Quote     a site's instructions, to be priced wherever the buffer lands (`quotes`)
    Loan      the scratch that a conversion or reduction takes under a tiling (`borrowing`)
    Option    a retyping with its quotes; its hope is its speed at the best offsets (`options`)
    Menu      a group's options under given register layouts (`menus`)
    Trial     a tiling for each family and an option for each group, allocated and scored (`trials`)
    Result    a trial written out, read back and proved (`result`)
"""
