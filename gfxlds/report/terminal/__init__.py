"""Results as text. Each module lays one kind of record out on a `Page`, and decides nothing."""
