"""Runs an unmodified program as if the chip were there, and saves the kernels that it compiles.

The program gets a Python of its own (`program`), in which `startup/sitecustomize.py` waits for
imports. `session` then becomes Triton's driver, and `torch_cuda` answers for torch. Each kernel is
compiled and saved at once (`compiling`, `saving`), and whatever else happens goes into a `journal`
on disk. So nothing is lost however the program ends, and the Pythons that it starts take part too.
"""
