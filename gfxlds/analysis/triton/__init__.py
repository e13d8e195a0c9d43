"""The decisions that Triton makes about LDS as it lowers TTGIR."""
