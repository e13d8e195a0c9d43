"""Old import paths. This folder is on `gfxlds.__path__`, so `gfxlds.allocation` is found here."""
