"""Advice on what to change in a kernel: `tune`, `explain` and `price_access`."""
