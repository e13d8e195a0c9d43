"""Runs an unmodified program without a GPU, and saves the kernels that it compiles.

`program` starts it in a child process. There `startup/sitecustomize.py` patches Triton and torch as
they are imported: `session` becomes Triton's driver, and `torch_cuda` makes torch report a GPU.
`dynamo` and `inductor` do the same for `torch.compile`, and `rocm` answers for ROCm's tools.

Each kernel is saved as soon as it is compiled (`compiling`, `saving`), and other events are written
to disk as they happen (`journal`), as are its launches (`launches`), so a crash loses nothing. Any
Python process that the program starts is captured too.
"""
