"""`python -m gfxlds` is the `gfxlds` command."""

import sys

from gfxlds.cli.main import main

sys.exit(main())
