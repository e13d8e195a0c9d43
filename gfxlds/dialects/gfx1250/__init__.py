"""The pseudo-ISA of every chip: real mnemonics on SSA registers. See `namespace` for its name."""
