"""What to change: the tuner, `explain`, and the price of an access that does not exist yet."""
