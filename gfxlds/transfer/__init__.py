"""Plans and legality checks for LDS traffic other than plain loads and stores, free of any IR."""
