"""Choosing DS instructions: an Access becomes a Plan, and a Plan becomes addresses."""
