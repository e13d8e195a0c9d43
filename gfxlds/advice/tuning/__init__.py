"""The search for better layouts, and its result in forms that are ready to use: see `tuner`."""
