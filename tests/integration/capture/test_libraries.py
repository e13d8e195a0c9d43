"""What libraries ask about the GPU, and the kernels that `torch.compile` generates."""

import json
from pathlib import Path

from tests.integration.capture.programs import needs_torch
from tests.support import needs_triton

pytestmark = [needs_triton, needs_torch]

PROBES = """
    import re, subprocess, sys, uuid
    import amdsmi, torch

    def ask(command):
        return subprocess.check_output(command, shell=True, text=True)

    about = torch.cuda.get_device_properties(0)
    agent = ask("rocminfo").split("Agent 1")[1]
    assert re.search(r"gfx\\w+", agent)[0] == "gfx942" and re.search(r"Device Type: +GPU", agent)
    assert int(re.search(r"Compute Unit: +(\\d+)", agent)[1]) == about.multi_processor_count == 304
    assert ask("rocm_agent_enumerator; amdgpu-arch; offload-arch").split() == ["gfx942"] * 3
    assert ask("hipconfig --version") == "the real one\\n"
    assert re.match(r"\\d+\\.\\d+", torch.version.rocm) and torch.version.hip
    assert uuid.UUID(str(about.uuid)).bytes == bytes(about.uuid.bytes)
    (gpu,) = amdsmi.amdsmi_get_processor_handles()
    assert amdsmi.amdsmi_get_gpu_asic_info(gpu)["target_graphics_version"] == "gfx942"
    child = "import amdsmi; assert amdsmi.amdsmi_get_processor_handles()"
    subprocess.run([sys.executable, "-c", child], check=True)
    flip[(1,)](x, y, 32)
"""


def test_probes_find_the_chip_even_beside_a_real_rocm(folder):
    for name in ("rocminfo", "hipconfig"):
        folder.write("echo the real one", f"rocm/{name}", prelude="#!/bin/sh\n").chmod(0o700)
    folder.write("raise OSError('no driver')", "amdsmi.py", prelude="")
    folder.environment["PATH"] += f":{folder.path / 'rocm'}"
    outcome = folder.capture(PROBES, "--target", "gfx942")
    assert outcome.code == 0, outcome.err


COMPILED = """
    import os
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.abspath("my_cache")
    import torch
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def check(function, reference, *shapes, **options):
        inputs = [torch.randn(s, device="cuda").half().requires_grad_() for s in shapes]
        results = torch.compile(function, fullgraph=True, **options)(*inputs), reference(*inputs)
        assert results[0].is_cuda
        found, wanted = ([r, *torch.autograd.grad(r.square().sum(), inputs)] for r in results)
        torch.testing.assert_close(found, wanted, atol=0.05, rtol=0.02)

    def layer(a, b):
        assert a.is_cuda and torch.cuda.is_available()
        return ((a @ b) / 8 + torch.arange(32, device="cuda").to(a.dtype) / 32).tanh()

    config = torch._inductor.config
    config.triton.autotune_pointwise, config.test_configs.max_mm_configs = False, 2
    check(layer, layer, (32, 64), (64, 32), mode="max-autotune")

    mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, 64, 64, device="cuda")
    attend = torch.nn.functional.scaled_dot_product_attention
    check(
        lambda q, k, v: flex_attention(q, k, v, block_mask=mask),
        lambda q, k, v: attend(q, k, v, is_causal=True),
        *[(1, 1, 64, 16)] * 3,
    )

    q = torch.ones(1, 1, 16, 16, device="cuda")
    assert flex_attention(q, q, q).is_cuda  # which torch compiles with its "eager" backend
    assert torch.compile(lambda: torch.ones(1, device="cuda"), backend=print)().is_cuda

    def on_host(tensor):
        return tensor + tensor.is_cuda

    assert not torch.compile(on_host)(torch.zeros(2)).any()

    def fail(graph):
        if graph.find_nodes(op="call_function", target=torch.ops.aten.cos.default):
            raise ValueError("no backward graph today")

    def sine(tensor):
        return tensor.sin()

    config.post_grad_custom_post_pass = fail
    check(sine, torch.sin, (8,))
"""


def test_torch_compile_gives_kernels_and_right_results(folder):
    outcome = folder.capture(COMPILED, "--target", "gfx942", "--json")
    assert outcome.code == 0, outcome.err
    found = json.loads(outcome.out)

    templates = [name for name in folder.saved if name.startswith("triton_tem_fused")]
    for part in ("mm", "flex_attention", "flex_attention_backward"):
        assert any(part in name for name in templates), folder.saved
    ranked = {tuner["name"]: tuner["configs"] for tuner in found["autotuned"]}
    first, second = (config["score"] for config in ranked["triton_mm"])
    assert first <= second and any(name.startswith("triton_poi") for name in ranked)

    saved = json.loads((folder.path / "captured" / f"{templates[0]}.json").read_text())
    source = Path(saved["source"].rpartition(":")[0])
    assert saved["launches"] and f"def {saved['name']}(" in source.read_text()
    assert not (folder.path / "my_cache").exists()

    warnings = [(failure["code"], failure["line"]) for failure in found["failures"]]
    places = "backend=print", "def on_host(", "def sine("
    assert warnings == [("not-captured", folder.line_of(place)) for place in places]
    assert "ValueError: no backward graph today" in outcome.err
