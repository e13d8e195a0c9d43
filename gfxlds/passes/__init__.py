"""The passes: thin xDSL ModulePasses around algorithms that live elsewhere."""
