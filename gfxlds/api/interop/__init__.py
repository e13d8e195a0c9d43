"""Taking Triton's Python objects as input: kernels to compile, and Gluon's layouts."""
