"""What the tuner makes of a build, with a stand-in for Triton that answers as each test needs."""

import re

import pytest

import gfxlds
from gfxlds.advice.tuning import choose
from gfxlds.advice.tuning.tuner import Request, tune_module
from gfxlds.analysis.findings.checks import KernelFacts
from gfxlds.analysis.performance.registers import Registers
from gfxlds.dialects.common import error_at
from gfxlds.support.structs import replace
from tests.support import dump
from tools.generators.tuning import KERNELS

WARPS = "warp = [[0, 1], [1, 0]]"


def tuned(retiled, **options):
    """`retiled` builds each version that has another ctaLayout. All others take 200 VGPRs."""

    def build(module):
        is_original = WARPS in gfxlds.print_module(module)
        return Registers(200, 0, "build") if is_original else retiled(module)

    return tune_module(gfxlds.parse(KERNELS["gemm"]), Request(KernelFacts(), build, **options))


def kinds(changes):
    return {change.kind for change in changes}


def refuse(module):
    raise error_at(module, "Triton cannot build this kernel: no", "kernel-not-compiled")


def test_a_build_without_regressions_is_taken_with_its_figures():
    tuning = tuned(lambda _: Registers(208, 0, "build"))
    assert kinds(tuning.changes) == {"wmma", "buffer"} and tuning.not_built is None
    assert (tuning.figures_before.vgprs, tuning.figures_after.vgprs) == (200, 208)


@pytest.mark.parametrize(
    ("retiled", "price"),
    [
        (lambda _: Registers(200, 3, "build"), "It spills 3 VGPRs, up from 0."),
        (lambda _: Registers(1000, 0, "build"), "Occupancy falls from 4"),
        (refuse, "Triton cannot build this kernel"),
    ],
    ids=["spill", "workgroup", "refusal"],
)
def test_a_build_that_regresses_is_passed_over_and_the_free_gain_is_kept(retiled, price):
    tuning = tuned(retiled)
    assert kinds(tuning.changes) == {"buffer"} and tuning.speedup > 4
    assert any(price in " ".join(other.price) for other in tuning.passed_over)


def test_fewest_cycles_takes_the_spill_and_lists_it():
    tuning = tuned(lambda _: Registers(200, 3, "build"), fewest_cycles=True)
    assert "wmma" in kinds(tuning.changes) and "It spills 3 VGPRs, up from 0." in tuning.costs


def test_if_the_original_does_not_build_the_tuner_goes_by_estimates_and_says_so():
    tuning = tune_module(gfxlds.parse(KERNELS["gemm"]), Request(KernelFacts(), refuse))
    assert tuning.changed and tuning.figures_after.spills is None
    assert "was not built (Triton cannot build" in " ".join(str(tuning).split())


def test_without_triton_it_says_that_nothing_was_built():
    assert gfxlds.tune(KERNELS["gemm"]).not_built == "Triton is not installed"
    with pytest.raises(gfxlds.InputError, match="needs Triton"):
        gfxlds.tune(KERNELS["gemm"], build=True)


def test_only_refuses_a_name_that_the_kernel_lacks():
    with pytest.raises(gfxlds.InputError, match="no buffer or dot named 'c'"):
        gfxlds.tune(KERNELS["gemm"], only=["c"])


def test_with_no_build_a_kernel_at_its_limit_of_registers_is_left_alone():
    tuning = gfxlds.tune(KERNELS["gemm"], options={"waves_per_eu": 8})
    assert not tuning.changed and "may spill" in tuning.passed_over[0].price[0]


def test_a_limit_that_costs_cycles_is_not_called_a_gain():
    fast = gfxlds.tune(KERNELS["gemm"], fewest_cycles=True).ttgir
    assert "within its limits, but takes" in str(gfxlds.tune(fast, max_lds=65536))


@pytest.mark.parametrize("is_given", [False, True])
def test_keep_occupancy_is_cited_only_if_it_was_given(is_given):
    text = str(tuned(lambda _: Registers(1000, 0, "build"), keep_occupancy=is_given))
    assert "Occupancy falls" in text and ("--keep-occupancy" in text) == is_given


@pytest.mark.parametrize("is_given", [False, True])
def test_fewest_cycles_is_offered_only_if_it_was_not_given(is_given):
    text = str(tuned(refuse, fewest_cycles=is_given))
    assert "Faster but rejected" in text and ("--fewest-cycles" in text) != is_given


def tuned_with_spills(spills):
    """Tune with a build that spills where `spills(text)` is true. Also return the texts built."""
    original = gfxlds.print_module(gfxlds.parse(KERNELS["gemm"]))
    texts = []

    def build(module):
        text = gfxlds.print_module(module)
        texts.append(text)
        return Registers(200, 3 if text != original and spills(text) else 0, "build")

    return tune_module(gfxlds.parse(KERNELS["gemm"]), Request(KernelFacts(), build)), texts


def test_if_every_build_spills_few_are_tried_and_nothing_changes():
    tuning, texts = tuned_with_spills(lambda _: True)
    assert not tuning.changed and 3 < len(texts) <= choose._MOST_BUILDS
    assert len(set(texts)) == len(texts)


def test_the_limit_on_builds_stops_the_tuner(monkeypatch):
    monkeypatch.setattr(choose, "_MOST_BUILDS", 3)
    assert len(tuned_with_spills(lambda _: True)[1]) == 3


def test_if_partitioned_buffers_spill_the_bank_conflicts_are_still_removed():
    tuning, _ = tuned_with_spills(lambda text: "partitioned_shared" in text)
    assert tuning.speedup > 4 and "partitioned_shared" not in tuning.ttgir


def test_a_ctalayout_that_gains_no_cycles_is_kept_if_it_saves_a_workgroup():
    text = dump("matmul_tn_fp8").read_text()
    (warps,) = set(re.findall(r"ctaLayout = \{.*?\}", text))

    def build(module):
        """Give Triton's figures: the new buffers take more VGPRs under the input's ctaLayout."""
        printed = gfxlds.print_module(module)
        encodings = re.findall(r"(?m)^#shared\d* = (.*)", printed)
        has_new_buffers = any(encoding not in text for encoding in encodings)
        return Registers(195 if has_new_buffers and warps in printed else 177, 0, "build")

    tuning = tune_module(gfxlds.parse(text), Request(KernelFacts(), build))
    assert kinds(tuning.changes) == {"wmma", "buffer"}
    assert tuning.figures_after.workgroups_per_wgp == tuning.figures_before.workgroups_per_wgp


@pytest.mark.parametrize("status", ["conditional", "unknown", "failed"])
def test_a_worse_verdict_on_synchronisation_is_a_regression(monkeypatch, status):
    def analyse(*arguments):
        version = real(*arguments)
        return replace(version, report=replace(version.report, synchronisation=status))

    real = choose.analyse
    monkeypatch.setattr(choose, "analyse", analyse)
    tuning = gfxlds.tune(KERNELS["gemm"], fewest_cycles=True)
    assert not tuning.changes
    assert f"Its synchronisation is {status}, where it was proved." in tuning.passed_over[0].price
