"""Runs an unmodified program as if the chip were there, and keeps the kernels that it compiles.

The program gets a Python of its own. There `startup/sitecustomize.py` waits for Triton and torch to
be imported, and has `session` and `torch_cuda` set them up. Whatever is learnt goes into a
`journal` on disk at once, so nothing is lost however the program ends, and the Pythons that it
starts in turn take part too.
"""
