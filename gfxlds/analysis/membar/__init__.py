"""Triton 3.9.0's MembarAnalysis: where it puts workgroup barriers, and why.

barriers    the records of the barriers, and the barriers that are part of an op's own code
slices      the bytes that an op may touch, as far as Triton can tell
pipelines   the barriers between the stages of a warp pipeline
membar      the dataflow that finds hazards
counts      the barriers in each loop
"""
