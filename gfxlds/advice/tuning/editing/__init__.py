"""From the tuned layouts back to the kernel's Python, which is parsed and never run."""
