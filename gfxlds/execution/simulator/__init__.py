"""Executes the pseudo-ISA with numpy."""
