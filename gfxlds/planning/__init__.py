"""The decisions, on plain records: placement, instructions, scratch, copies and their cost."""
