"""The measurements behind `python -m tools.bench_speed`."""
