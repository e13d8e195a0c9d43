"""Working with Triton itself: compiling kernels, capturing a program's, and the compile hook."""
