"""Seeded generators of valid input."""
