"""Every diagnostic's code, with its summary and its properties. Scripts may rely on the codes.

Each code also needs an explanation in one of the files of `gfxlds/rules`.
"""

from enum import Flag, auto


class Property(Flag):
    """Flags that classify a finding, for the code that ranks findings or compares kernels."""

    SYNCHRONISATION = auto()
    """The kernel has a race, hangs, or indexes outside a ring buffer.

    Such a finding makes `verify` fail and `run` raise a fault.
    """
    MISCOMPILE = auto()
    """Triton generates wrong code for the kernel, or fails to compile it.

    The finding's severity may still be only "warning".
    """
    SLOW = auto()
    """An access takes more cycles than it needs."""
    WASTEFUL = auto()
    """Marks a finding about LDS space that the kernel takes without any benefit."""
    PRICED = auto()
    """Marks a finding that the tuner recomputes for each candidate layout.

    An LDS overflow is one example. The tuner therefore ignores such findings in the original
    kernel's report.
    """


_FINDINGS: dict[str, str | tuple[str, Property]] = {
    "bank-conflict": (
        "Lanes that are served together access different dwords of one LDS bank.",
        Property.SLOW,
    ),
    "partition-conflict": (
        "Warps on different SIMD pairs use one 64 KiB partition at once.",
        Property.SLOW,
    ),
    "register-spill": "Triton's build spills VGPRs to memory.",
    "repeated-matrix-work": "Several warps compute the same part of a dot.",
    "score-rises": "`diff` estimates that the second kernel takes longer for the same work.",
    "narrow-load": ("An LDS load moves less than 4 bytes for each lane.", Property.SLOW),
    "narrow-store": (
        "An LDS store moves less than 4 bytes for each lane.",
        Property.SLOW,
    ),
    "misaligned-transposed-load": (
        "A transposed load is misaligned, so its data may be wrong.",
        Property.MISCOMPILE | Property.PRICED,
    ),
    "misaddressed-access": (
        "Triton 3.8 and older compute wrong addresses under this swizzle.",
        Property.MISCOMPILE,
    ),
    "misaligned-access": "An address is not a multiple of the access's width.",
    "lds-overflow": ("The kernel needs more LDS than a workgroup can have.", Property.PRICED),
    "lds-headroom": "`optimize` placed the buffers in less LDS than Triton does.",
    "allocation-step": "One step of Triton's allocator, which `allocate-lds` shows with `trace`.",
    "buffer-too-small": (
        "Triton reserves fewer bytes for a buffer than its elements take.",
        Property.MISCOMPILE,
    ),
    "slot-out-of-range": ("An index is outside its ring of slots.", Property.SYNCHRONISATION),
    "lds-race": (
        "Two warps use the same bytes, one writing, and nothing orders them.",
        Property.SYNCHRONISATION,
    ),
    "lds-copy-not-awaited": (
        "LDS is used while a copy may still be writing it.",
        Property.SYNCHRONISATION,
    ),
    "lds-copy-still-reading": (
        "LDS is written while a copy may still be reading it.",
        Property.SYNCHRONISATION,
    ),
    "lds-buffers-overlap": (
        "A buffer is read after another, in the same bytes, was written.",
        Property.SYNCHRONISATION,
    ),
    "global-race": (
        "A warp loads from global memory what another stores, and nothing orders them.",
        Property.SYNCHRONISATION,
    ),
    "global-copy-not-awaited": (
        "Global memory is used while a copy may still be writing it.",
        Property.SYNCHRONISATION,
    ),
    "masked-copy-keeps-old-data": (
        "A masked copy with no `other` leaves old bytes in LDS, and the kernel uses them.",
        Property.SYNCHRONISATION,
    ),
    "precondition": "The kernel's synchronisation is safe only if a size is large enough.",
    "wait-too-strict": "A wait is safe with a higher count, or Triton lowers it to a stricter one.",
    "deadlock": (
        "A wait on an mbarrier, a cluster barrier, a lock or a poll can never end.",
        Property.SYNCHRONISATION,
    ),
    "needless-barrier": "A barrier, yours or one that Triton inserts, is not needed.",
    "allocator-hangs": "Triton 3.8 never finishes placing some partitioned buffers.",
    "buffer-outlives-call": "A function returns a buffer whose bytes are reused once it returns.",
    "useless-partitioning": (
        "A partitioned layout costs LDS and removes no conflict.",
        Property.WASTEFUL,
    ),
    "partition-layout-shape": "`partitionLayout` is larger than one piece, which wastes LDS.",
    "unreachable-elements": "An access needs elements that no DS instruction can reach.",
    "conversion-aborts-triton": (
        "Triton aborts on this `convert_layout`.",
        Property.MISCOMPILE,
    ),
    "collective-aborts-triton": "Triton cannot reduce or scan a tensor in this layout.",
    "atomic-aborts-triton": "Triton cannot pass an atomic's result to other workgroups.",
    "call-not-inlined": "Triton would inline this call, and so may choose other offsets.",
    "dead-code": "Nothing needs this op, so Triton removes it before it allocates LDS.",
    "unknown-op": "An unknown op, or a call to a function with no body: its LDS is not reported.",
    "unsupported-op": "The chip has no instruction for this op.",
    "early-stage": "The IR is from before Triton's last LDS pass, so the report is incomplete.",
    "older-triton": "The dump is from Triton 3.5 or older. The results predict Triton 3.6.",
    "triton-disagrees": "Triton's own total of LDS differs from gfxlds's, so nothing is proved.",
    "missing-locations": "Some `#loc` lines are missing, so some ops have no source line.",
    "fp4-repack-layout": "The layouts of a 4-bit repacking load do not suit its instruction.",
    "barrier-count": "An mbarrier is given more arrivals than it can count.",
    "indexed-partitioned": "A gather, scatter or atomic uses a partitioned buffer.",
    "async-copy-narrow": "An async copy cannot move enough contiguous bytes for each lane.",
    "async-copy-wide": "Triton aborts on a contiguity hint that is too large.",
    "async-copy-partitioned": "An async copy uses a partitioned buffer.",
    "async-copy-cluster": "A cluster splits an async copy's pointers and its buffer differently.",
    "direct-load-not-coalesced": "The lanes of a direct-to-LDS load do not fill LDS in order.",
    "direct-load-width": "The chip has no direct-to-LDS load of the width that a lane needs.",
    "direct-load-pad-interval": "A pad falls inside what one warp loads directly to LDS.",
    "direct-load-swizzle-vec": "A swizzle splits the bytes that a lane loads directly to LDS.",
    "direct-load-swizzle-warps": "A swizzle moves data out of what one warp loads directly to LDS.",
    "direct-load-subslice": "Triton misplaces a direct-to-LDS load into a swizzled subslice.",
    "direct-load-other": "Triton 3.7 and older do not write the `other` of a buffer load to LDS.",
    "direct-load-overhead": "A swizzle or an `other` adds DS instructions to a direct-to-LDS load.",
    "multicast-split": "More workgroups share some data than one multicast reaches.",
    "tdm-block-shape": "A TDM block has too many dimensions, or a shape that the copy cannot use.",
    "tdm-cluster": "Triton cannot compile this TDM copy in a cluster.",
    "tdm-fusion": "The members of a fused TDM load are not compatible.",
    "tdm-idle-warps": "Some warps move no tile, and so do not arrive at the copy's mbarrier.",
    "tdm-in-flight": "A pipeline needs more tensor instructions in flight than a wave can have.",
    "tdm-layout-mismatch": "The descriptor and the buffer have different layouts.",
    "tdm-narrow-rows": "A buffer's pieces cut TDM's rows to less than a cache line.",
    "tdm-not-row-major": "TDM lays rows end to end, and the buffer's layout does not.",
    "tdm-pad-amount": "The pad is one that TDM cannot encode.",
    "tdm-pad-interval": "The pad interval is one that TDM cannot encode.",
    "tdm-pad-row": "The rows of a TDM copy do not suit the pad interval, or are too short to pad.",
    "tdm-partitioned": "This TDM copy cannot use a partitioned buffer.",
    "tdm-row-indices": "The row indices of a gather or scatter have a layout that TDM cannot use.",
    "tdm-subslice": "Triton's TDM copy ignores where a subslice starts.",
    "tdm-swizzle": "TDM cannot write or read a swizzled layout.",
    "tdm-two-pads": "The layout has several pad rules, and TDM supports one.",
    "tdm-warp-hint": "`warp_used_hint` names a set of warps that TDM cannot use.",
}
"""A map from each finding's code to its description, with its `Property` flags if any."""

FINDINGS = {code: row if isinstance(row, str) else row[0] for code, row in _FINDINGS.items()}
"""The codes and descriptions of the problems that analysis can find in a kernel.

They exclude errors in reading the input. `--fail-on` accepts these codes.
"""

REFUSALS = {
    "unreadable": "The file cannot be opened.",
    "unwritable": "The output cannot be written, or would replace the input.",
    "usage": "The options cannot be used together.",
    "wrong-file": "The input is not one module of TTGIR for gfx1250, gfx950 or gfx942.",
    "syntax": "The text cannot be parsed.",
    "invalid-encoding": "A layout is illegal, or does not suit its shape.",
    "cta-layout-not-surjective": "A WMMA `ctaLayout` leaves some tiles to no warp or register.",
    "invalid-type": "A type is illegal.",
    "invalid-ir": "An op breaks one of Triton's rules.",
    "unknown-function": "A call names a function that the module lacks.",
    "bad-capture": "A worker partition captures a value that cannot pass through LDS.",
    "input-limit": "The input is past a limit on size or nesting.",
    "limit-exceeded": "The kernel is past a limit of an analysis or of the listing.",
    "unknown-alias": "`--set` names an alias that the file lacks.",
    "no-access": "`explain` finds no access on that line.",
    "missing-pass": "A pass needs another to run first.",
    "stale-plan": "The IR was edited after instructions were selected.",
    "bad-plugin": "A pass plugin cannot be loaded, defines no pass, or raises an exception.",
    "user-pass": "A pass of your own reported this, with `gfxlds.emit_diagnostic`.",
    "triton-missing": "Compiling a Python kernel needs Triton.",
    "triton-too-old": "The installed Triton is 3.5 or older, with which gfxlds cannot compile.",
    "no-ttir": "`tune --launch-options` has no TTIR from which Triton makes this kernel.",
    "kernel-not-compiled": "The Python file cannot be run, or Triton refuses its kernel.",
    "out-of-resources": "Under `capture`, Triton refuses to launch a kernel that does not fit.",
    "not-captured": "Under `capture`, `torch.compile` runs a function eagerly, with no kernels.",
    "bad-launch": "The `launches` in the `.json` file beside a dump are malformed.",
    "bad-argument": "An argument of a Python function is illegal, or does not suit the kernel.",
    "cannot-run": "`run` cannot carry out this op.",
    "internal-error": "A bug in gfxlds. `GFXLDS_TRACEBACK=1` shows where it is.",
}

FAILED_CHECKS = {
    "verify-wrong-element": "A lowered access moves another element than its layouts promise.",
    "verify-padding": "A lowered access touches padding.",
    "verify-out-of-buffer": "A lowered access touches bytes outside its buffer.",
    "verify-missing-store": "No lane stores some element.",
    "verify-stray-store": "The code of a load writes to LDS.",
    "verify-missing-barrier": "A barrier is missing from the lowered code, or misplaced.",
    "verify-missing-code": "An access was lowered to nothing.",
    "verify-wrong-operand": "The lowered code uses a value that the source op does not.",
    "not-proved": "`--fail-on` names a race, and races are neither found nor ruled out.",
    "no-patch": "`tune --patch` has no edit to print, or cannot make it safely.",
    "patch-elsewhere": "The source that `tune --patch` edits is outside the current folder.",
    "limit-unmet": "`tune` found no layouts within the limits, or none that fix an error.",
    "missing-diagnostic": "An `expected-` comment of `--verify-diagnostics` was not met.",
}

FAULTS = {
    "argument-divisibility": "An argument is not the multiple that the kernel was compiled for.",
    "assertion-failed": "A `device_assert` fails.",
    "ds-result-not-ready": "A load's result is used before a wait covers it.",
    "false-assumption": "The condition of a `tl.assume` is false.",
    "global-out-of-bounds": "An unmasked access is outside every argument or its buffer's range.",
    "index-out-of-bounds": "An index of `tt.gather` is past its axis.",
    "lds-index-out-of-range": "An index of an LDS gather, scatter or atomic is past its axis.",
    "lds-never-written": "A read of LDS that nothing has written.",
    "lds-out-of-range": "An address is past the end of LDS.",
    "multicast-mismatch": "Workgroups that share a multicast ask for different data.",
    "read-only-array": "A store to an array that numpy marks read-only.",
    "step-limit": "The kernel runs for more than `step_limit` steps.",
    "tdm-index-order": "In a TDM gather or scatter, a row past the tensor precedes one within it.",
    "tdm-stride": "A TDM descriptor's innermost stride is not 1.",
}
"""The codes and descriptions of the errors that can occur while a kernel runs on the CPU."""

CODES = FINDINGS | REFUSALS | FAILED_CHECKS | FAULTS


def codes_with(properties: Property) -> frozenset[str]:
    """Return the codes of the findings that have any of these properties."""
    rows = _FINDINGS.items()
    return frozenset(code for code, row in rows if isinstance(row, tuple) and row[1] & properties)


RACES = codes_with(Property.SYNCHRONISATION)
SLOW_ACCESSES = codes_with(Property.SLOW)
