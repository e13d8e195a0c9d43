"""Triton's MembarAnalysis: where it puts workgroup barriers, and why.

barriers    the records of the barriers, and the barriers that are part of an op's own code
slices      the bytes that an op may touch, as far as Triton can tell
pipelines   the barriers between the stages of a warp pipeline
dataflow    the dataflow that finds hazards in one function
coarse      its form in the releases that know less about the barriers inside ops
membar      the whole analysis
counts      the barriers in each loop
"""
