"""The diagnostics about a kernel whose buffers are placed and whose instructions are chosen."""
