"""Programs for `gfxlds capture` to run. Those that need no torch have a tensor of their own."""

import importlib.util
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.commands import Outcome
from tests.support import ROOT

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")

PRELUDE = """\
import numpy as np
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.gfx1250 import tdm


class Tensor:
    def __init__(self, array):
        self.array, self.dtype, self.shape = array, array.dtype, array.shape

    def data_ptr(self):
        return self.array.ctypes.data


@triton.jit
def flip(src, dst, B: tl.constexpr):
    places = tl.arange(0, B)[:, None] * B + tl.arange(0, B)[None, :]
    tl.store(dst + places, tl.trans(tl.load(src + places)))


@gluon.jit
def fetch(src, dst, WAITS: gl.constexpr):
    shared: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    held: gl.constexpr = gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0])
    tile = gl.allocate_shared_memory(gl.float32, [32, 32], shared)
    tdm.async_load(tdm.make_tensor_descriptor(src, [32, 32], [32, 1], [32, 32], shared), [0, 0], tile)
    if WAITS:
        tdm.async_wait(0)
    values = tile.load(held)
    rows = gl.arange(0, 32, gl.SliceLayout(1, held))[:, None]
    gl.store(dst + rows * 32 + gl.arange(0, 32, gl.SliceLayout(0, held))[None, :], values)


@triton.jit
def matmul(a, b, c, K, BM: tl.constexpr, BK: tl.constexpr):
    rows, depth = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BK)
    total = tl.zeros([BM, 64], tl.float32)
    for k in range(0, K, BK):
        lhs = tl.load(a + rows[:, None] * K + (k + depth)[None, :])
        total += tl.dot(lhs, tl.load(b + (k + depth)[:, None] * 64 + tl.arange(0, 64)[None, :]))
    tl.store(c + rows[:, None] * 64 + tl.arange(0, 64)[None, :], total)


x = Tensor(np.arange(1024, dtype=np.float32).reshape(32, 32))
y = Tensor(np.zeros((32, 32), np.float32))
a, b = (Tensor(np.random.randint(-2, 3, s).astype(np.float16)) for s in ((64, 256), (256, 64)))
c, product = Tensor(np.zeros((64, 64), np.float32)), a.array.astype(np.float32) @ b.array
"""  # noqa: E501


class Folder:
    """A user's project, with a home of its own."""

    def __init__(self, path):
        self.path = path
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("TRITON_")}
        # The inherited path may select another release of Triton.
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        self.environment |= {"PYTHONPATH": paths, "TRITON_HOME": str(path), "COLUMNS": "120"}

    def write(self, body, name="main.py", prelude=PRELUDE):
        (file := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(prelude + textwrap.dedent(body))
        return file

    def python(self, *arguments):
        settings = {"cwd": self.path, "env": self.environment, "text": True}
        done = subprocess.run([sys.executable, *arguments], capture_output=True, **settings)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def gfxlds(self, *arguments):
        return self.python("-m", "gfxlds", *arguments)

    def capture(self, body, *flags):
        self.write(body)
        return self.gfxlds("capture", *flags, "main.py")

    @property
    def saved(self):
        return sorted(path.stem for path in (self.path / "captured").rglob("*.ttgir"))

    def files(self):
        """Return the bytes of everything in the output folder, by name."""
        return {path.name: path.read_bytes() for path in (self.path / "captured").iterdir()}

    def start(self, *arguments):
        """Start `gfxlds` in a process group of its own, with `tmp` as its temporary folder."""
        (self.path / "tmp").mkdir(exist_ok=True)
        return subprocess.Popen(
            [sys.executable, "-m", "gfxlds", *map(str, arguments)],
            cwd=self.path,
            env=self.environment | {"TMPDIR": str(self.path / "tmp")},
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            # A shell that runs the tests in the background makes them ignore Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def line_of(self, text):
        lines = (self.path / "main.py").read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if text in line)


def processes_using(folder):
    """Return the command lines of the processes that `Folder.start` led to."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"TMPDIR={folder.path}/tmp".encode() in (process / "environ").read_bytes():
                found.append((process / "cmdline").read_bytes())
    return found


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def require_nothing_left(folder):
    assert eventually(lambda: not processes_using(folder)), processes_using(folder)
    assert not os.listdir(folder.path / "tmp")
