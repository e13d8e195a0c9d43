"""Runs the lit suite of this folder."""

import subprocess
import sys
from pathlib import Path


def test_lit_suite(tmp_path):
    lit = [sys.executable, "-c", "from lit.main import main; main()"]
    command = [*lit, "--verbose", f"--param=output={tmp_path}", str(Path(__file__).parent)]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
