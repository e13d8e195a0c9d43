"""Where Triton 3.9.0 puts workgroup barriers, and why.

records     the result
uses        the bytes that an op may touch, as far as Triton can tell
slots       when Triton can tell two ring slots apart
pipelines   the barriers between the stages of a warp pipeline
own         those that are part of an op
membar      the dataflow that finds hazards
"""
