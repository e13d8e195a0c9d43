"""torch's ways of asking for a GPU, and its tensors in `run`."""

import pytest

import gfxlds
from tests.integration.capture.programs import needs_torch
from tests.support import dump, needs_triton

pytestmark = needs_torch

DEVICES = """
    import threading
    import torch

    gpu = triton.runtime.driver.active.get_active_torch_device()
    assert torch.cuda.is_available() and torch.version.hip and torch.cuda.device_count() == 1
    about = torch.cuda.get_device_properties(0)
    assert (about.gcnArchName, about.warp_size) == ("gfx1250", 32)
    host = torch.randn(32, 32)
    with torch.device("cuda"):
        by_default = torch.ones(3)
    there = [
        host.cuda(), host.to("cuda"), host.to(gpu, torch.half), host.to(device=0), by_default,
        torch.zeros(2, device="cuda:0") + 1, torch.empty_like(host, device=gpu)[1:],
        torch.tensor([1], device="cuda"), torch.nn.Linear(2, 2).cuda().weight,
        torch.randn(2, device=gpu, generator=torch.Generator(device="cuda").manual_seed(1)),
        torch.as_tensor(host, device="cuda"), torch.from_numpy(x.array).pin_memory().cuda(),
    ]
    thread = threading.Thread(target=lambda: there.append(torch.ones(1, device="cuda")))
    thread.start(), thread.join()
    assert [t.is_cuda and t.device == gpu for t in there] == [True] * 13
    here = [host, host * 2, there[0].cpu(), there[0].to("cpu"), torch.from_numpy(x.array) + 1]
    assert [t.device.type for t in here] == ["cpu"] * 5 and there[0].cuda() is there[0]

    torch.manual_seed(5)
    stream = torch.cuda.default_generators[0]
    assert (stream.initial_seed(), stream.get_offset()) == (5, 0)

    out = host.cuda()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in "ab")
    with torch.cuda.device(out.device), torch.cuda.stream(torch.cuda.Stream()):
        start.record()
        flip[(1,)](host.cuda(), out, 32)
        end.record()
    torch.cuda.synchronize()
    torch.testing.assert_close(out.cpu(), host.T)
    assert str(start.elapsed_time(end)) == "nan"


    def flipped(tensor):
        assert tensor.is_cuda
        found = torch.empty(32, 32, dtype=tensor.dtype, device="cuda")
        flip[(1,)](tensor.contiguous(), found, 32)
        return found


    class Flip(torch.autograd.Function):
        forward = staticmethod(lambda context, tensor: flipped(tensor))
        backward = staticmethod(lambda context, gradient: flipped(gradient))


    @torch.library.custom_op("mine::flip", mutates_args=())
    def operator(tensor: torch.Tensor) -> torch.Tensor:
        return flipped(tensor)


    weight = host.bfloat16().cuda().requires_grad_()
    (Flip.apply(weight) * out.bfloat16()).sum().backward()
    assert weight.grad.is_cuda and torch.equal(weight.grad, out.bfloat16().T)
    torch.optim.Adam([weight]).step()
    assert torch.equal(operator(out), out.T) and torch.equal(torch.compile(flipped)(out), out.T)
    with torch.autocast("cuda"):
        assert (out @ out).dtype == torch.get_autocast_dtype("cuda") == torch.float16
"""


@needs_triton
def test_a_script_finds_a_gpu(folder):
    outcome = folder.capture(DEVICES, "--run")
    assert outcome.code == 0, outcome.err


def test_run_writes_into_tensors():
    import torch

    a, b = torch.ones(128, 64).half().requires_grad_(), torch.ones(64, 128).half()
    whole = torch.zeros(129, 128).half()
    gfxlds.run(dump("naive_gemm_no_padding"), 1, [a, b, whole[1:], 128, 128, 64])
    assert (whole[1:] == 64).all() and not whole[0].any()


@pytest.mark.parametrize(
    ("options", "complaint"), [({"device": "meta"}, "on meta"), ({}, "but is bfloat16")]
)
def test_a_tensor_that_does_not_suit(options, complaint):
    import torch

    a = torch.ones(128, 128, dtype=torch.bfloat16, **options)
    with pytest.raises(gfxlds.InputError, match=complaint):
        gfxlds.run(dump("naive_gemm_no_padding"), 1, [a, a, a, 128, 128, 128])
