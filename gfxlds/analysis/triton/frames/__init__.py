"""From IR to a placement problem and back. A function's buffers are its frame.

`inlining` and `liveness` say when buffers live, `buffers` lists them, and `placement` places them.
"""
