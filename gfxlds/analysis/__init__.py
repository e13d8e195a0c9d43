"""Facts about the IR that the passes and the report build on. Nothing here changes it."""
