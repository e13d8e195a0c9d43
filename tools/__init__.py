"""Development tools: the Triton oracle, corpus regeneration and benchmarks."""
