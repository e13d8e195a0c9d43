"""Executes the gfx1250 pseudo-ISA with numpy."""
