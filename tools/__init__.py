"""What the tests and the benchmarks share: the Triton oracle, kernel generators and the corpus."""
