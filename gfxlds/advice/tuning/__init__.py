"""The tuner, which searches for better layouts. Start with `tuner`, which has its five steps."""
