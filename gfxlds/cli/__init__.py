"""The `gfxlds` and `gfxlds-opt` commands: arguments, output and exit codes."""
