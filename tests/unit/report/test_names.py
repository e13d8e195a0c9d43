"""Long kernel names in tables."""

from itertools import product

from gfxlds.report.terminal.names import short_names
from gfxlds.report.terminal.page import Page
from gfxlds.report.terminal.summary import summary_page
from gfxlds.support.diagnostics import Diagnostic, Position

GEMM = "_gemm_a16_w16_kernel_BLOCK_SIZE_M_{}_BLOCK_SIZE_N_{}_BLOCK_SIZE_K_64_EVEN_K_1"
FUSED = "triton_per_fused__softmax_add_arange_gelu_mul_ones_prepare_softmax_online_0"


def test_a_long_name_keeps_its_ends():
    assert short_names(["gemm", FUSED, f"{FUSED}-2"]) == {
        "gemm": "gemm",
        FUSED: "triton_per_fused__softmax..._0",
        f"{FUSED}-2": "triton_per_fused__softmax..._0-2",
    }


def test_names_that_start_alike_keep_their_differences():
    short = short_names(GEMM.format(*sizes) for sizes in product((32, 64), (16, 128)))
    assert short[GEMM.format(64, 16)] == "_gemm_a16_w16_kernel_BLOCK..._M_64..._N_16..._1"
    assert len(set(short.values())) == 4


def test_names_stay_whole_if_their_short_forms_are_equal():
    names = [FUSED, "triton_per_fused__softmax..._0"]
    assert list(short_names(names).values()) == names


def test_a_folder_of_long_names_has_one_line_for_each_kernel():
    files = [f"{letter * 52}/{FUSED}.ttgir" for letter in "AB"]
    unread = Diagnostic("error", "unreadable", "", Position())
    page = summary_page(dict.fromkeys(files, unread), False, 100)
    labels = [row.split()[0] for row in str(page).splitlines()[1:3]]
    assert labels == [f"{letter * 8}/triton_per_fused__softmax..._0" for letter in "AB"]


def test_a_table_wraps_a_config_before_it_splits_a_name():
    page, name = Page(64), "triton_poi_fused_add_clone_permute_2-10"
    page.table(("kernel", "config"), [(name, "XBLOCK=128 YBLOCK=128 num_warps=8")], indent=0)
    assert name in str(page)
