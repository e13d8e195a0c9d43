"""Fits the estimate of VGPRs to Triton's builds, and tries it on kernels that were held out.

python -m tools.registers FOLDER [--count N] [--target CHIP] [--fit]

FOLDER keeps the builds between runs. Needs the `oracle` extra.
"""
