"""What every package shares: diagnostics and their codes, escaping, phrases and progress."""
