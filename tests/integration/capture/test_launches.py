"""The launches that `gfxlds capture` records."""

import json

import pytest

import gfxlds
from gfxlds.capture.saving import MOST_LAUNCHES
from tests.integration.capture.programs import needs_torch
from tests.support import needs_triton

pytestmark = needs_triton

FILL = """
    @triton.jit(do_not_specialize=["n"])
    def fill(dst, n):
        tl.store(dst, n)
"""


def launches(folder, stem):
    return json.loads((folder.path / f"captured/{stem}.json").read_text())["launches"]


def summary(folder, stem="fill"):
    return [(one["grid"][0], one["args"]["n"], one["count"]) for one in launches(folder, stem)]


@pytest.mark.parametrize("flag", ["--run", "--no-run"])
def test_launches_are_counted_over_all_processes_even_if_they_are_killed(folder, flag):
    body = f"""{FILL}
    import os
    compiled = fill[(1,)](x, 5)
    fill[(0,)](x, 5)
    compiled[(1, 1, 1)](x, 5)
    if not os.fork():
        fill[(1,)](x, 5)
        fill[(1,)](x, 7)
        os._exit(0)
    os.wait()
    os.kill(os.getpid(), 9)
    """
    folder.capture(body, flag)
    assert summary(folder) == [(1, 7, 1), (1, 5, 3)]
    assert launches(folder, "fill")[0] == {
        "grid": [1, 1, 1],
        "count": 1,
        "args": {"n": 7},
        "array_bytes": {"dst": 4096},
    }


def test_only_the_largest_launches_are_kept(folder):
    body = f"""{FILL}
    for n in range(3000):
        fill[(2,)](x, n)
        fill[(1 + n % 3,)](x, -(2**31))
    """
    folder.capture(body, "--no-run")
    latest = [(2, 2999 - back, 1) for back in range(MOST_LAUNCHES - 1)]
    assert summary(folder) == [(3, -(2**31), 1000), *latest]


def test_a_command_replaces_its_own_launches_and_keeps_those_of_others(folder):
    body = f"{FILL}\n    import sys\n    fill[(1,)](x, SIZE)\n"
    folder.capture(body.replace("SIZE", "9"), "--no-run")
    first = folder.files()
    folder.gfxlds("capture", "--no-run", "main.py")
    assert folder.files() == first
    folder.write(body.replace("SIZE", "int(sys.argv[1]) if sys.argv[1:] else 4"))
    folder.gfxlds("capture", "--no-run", "main.py", "6")
    assert summary(folder) == [(1, 9, 1), (1, 6, 1)]
    folder.gfxlds("capture", "--no-run", "main.py")
    assert summary(folder) == [(1, 6, 1), (1, 4, 1)] and folder.saved == ["fill"]


def test_a_file_that_is_edited_while_the_program_runs_is_left_alone(folder):
    body = f"""{FILL}
    fill[(1,)](x, 5)
    with open("captured/fill.json", "a") as file:
        file.write(" ")
    """
    folder.capture(body, "--no-run")
    assert folder.files()["fill.json"].endswith(b"}\n ")


def test_each_config_has_its_own_grid_even_if_it_does_not_fit(folder):
    body = """
    from gfxlds.capture import autotuning
    report = autotuning._report
    autotuning._report = lambda kernel, launch: print(launch.grid) or report(kernel, launch)
    configs = [triton.Config({"BM": 16, "BK": 32}), triton.Config({"BM": 64, "BK": 512})]
    triton.autotune(configs, [])(matmul)[lambda meta: (64 // meta["BM"],)](a, b, c, 256)
    """
    outcome = folder.capture(body, "--no-run", "--target", "gfx942")
    assert "(4, 1, 1)\n(1, 1, 1)\n" in outcome.out and "overflows LDS" in outcome.out
    for stem, programs in ("matmul", 4), ("matmul-2", 1):
        [launch] = launches(folder, stem)
        assert (launch["grid"][0], launch["count"], launch["args"]) == (programs, 1, {"K": 256})


@needs_torch
@pytest.mark.parametrize("target", ["gfx942", "gfx1250"])
def test_every_kind_of_argument_gets_its_parameters_name(folder, target):
    body = """
    import torch
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def kinds(desc, group, none, one, wide, bits, limit, scale, flag):
        tl.store(wide + tl.arange(0, 32), tl.sum(desc.load([0, 0]), 0))

    t = torch.empty(64, 32, device="cuda")
    desc, bits = TensorDescriptor.from_tensor(t, [32, 32]), triton.reinterpret(t[:2], tl.int32)
    kinds[(3, 2)](desc, (5, 1, t[:, :4]), None, 1, t[0].expand(9, 32), bits, np.inf, 0.5, True)
    """
    folder.capture(body, "--no-run", "--target", target)
    dump = folder.path / "captured/kinds.ttgir"
    launch = gfxlds.analyze(dump).given_launch
    bounds = {"desc.shape.0": 64, "desc.shape.1": 32, "desc.stride.0": 32, "desc.stride.1": 1}
    scalars = {name: value for name, value in launch.args.items() if name in bounds or value}
    assert scalars == bounds | {"group.0": 5, "scale": 0.5, "flag": 1}
    assert launch.array_bytes == {"desc": 8192, "group.2": 1024, "wide": 128, "bits": 256}
    args = {"desc": (64, 32), "group": (5, 1, (64, 4))}
    given = gfxlds.analyze(dump, grid=1, args=args).given_launch
    assert given.args.items() <= launch.args.items() and given.array_bytes["group.2"] == 1024
