"""Facts that follow from the IR alone: control flow, calls, scalars and memdescs."""
