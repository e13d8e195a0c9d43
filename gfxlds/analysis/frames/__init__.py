"""From IR to `gfxlds.allocation` and back. A function's buffers, placed together, are its frame.

`inlining` and `liveness` say when buffers live, `buffers` lists them, and `placement` places them.
"""
