"""What limits the speed of a kernel: LDS, matrix work, global traffic and registers."""
