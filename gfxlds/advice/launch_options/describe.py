"""Turns the configs that the search chose into a `Tuning`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gfxlds.advice.launch_options.costs import cost_of, model_of
from gfxlds.advice.launch_options.space import Options, OptionSpace
from gfxlds.advice.tuning.configs import Config, config_text
from gfxlds.advice.tuning.records import Tuning
from gfxlds.report.build import Report
from gfxlds.support.structs import replace


def describe(
    builds: Mapping[Options, Report], tunings: Mapping[Options, Tuning], space: OptionSpace
) -> Tuning:
    """Return the result that advises the first of `builds`, and lists all of them.

    `tunings` has the tuned layouts of that config and of the original, and perhaps of others.
    """
    best, layouts_alone = next(iter(builds)), tunings[space.original]
    before = layouts_alone.before
    configs = tuple(
        _config(options, space.original, before, report, tunings.get(options))
        for options, report in builds.items()
    )
    notes = tuple(_notes(configs, space, before))
    tuning = replace(tunings[best], configs=configs, launch_notes=notes)
    if best == space.original:
        return tuning
    return replace(
        tuning,
        launch_options=best.changes_from(space.original),
        before=before,
        figures_before=layouts_alone.figures_before,
        races=layouts_alone.races,
        # These three compare with the new options under Triton's layouts, and not with the input.
        costs=(),
        independent=(),
        passed_over=(),
        patch=None,
        not_patched="the launch options change, and a patch edits only Gluon layouts",
        not_patched_fix="paste the first of the configs",
    )


def _config(
    options: Options, original: Options, before: Report, built: Report, tuned: Tuning | None
) -> Config:
    changed = options.changes_from(original)
    passed = {"num_warps": options.num_warps, "num_stages": options.num_stages}
    passed |= options.changes_from(Options()) | changed
    if built.workgroups > 1:
        passed["num_ctas"] = built.workgroups
    speedup, lds_gain = _gains(before, built)
    tuned_speedup, tuned_lds_gain = _gains(before, tuned.after) if tuned else (None, None)
    return Config(
        options=passed,
        changed=changed,
        text=config_text(passed),
        speedup=speedup,
        lds_gain=lds_gain,
        tuned_speedup=tuned_speedup,
        tuned_lds_gain=tuned_lds_gain,
        lds_bytes=built.lds_bytes,
        vgprs=built.registers.vgprs,
        spills=built.registers.spills or 0,
    )


def _gains(before: Report, after: Report) -> tuple[float | None, float | None]:
    """Return the factors by which the estimate and the LDS cycles fall, where they are finite."""
    if not before.fits:
        return None, None
    old, new = (cost_of(model_of(report), model_of(before)) for report in (before, after))
    speedup = old.cycles / new.cycles if new.cycles else 1
    return speedup, old.lds_cycles / new.lds_cycles if new.lds_cycles else None


def _notes(configs: Sequence[Config], space: OptionSpace, before: Report) -> Iterator[str]:
    for name, reason in space.fixed.items():
        yield f"{name} was left alone: {reason}."
    changed = {name for config in configs for name in config.changed}
    if changed & {"num_warps", "kpack", "matrix_instr_nonkdim"}:
        yield "Other warps, kpack or MFMA sizes may add floats in another order."
    if not before.launch:
        yield "A launch that fills the chip is assumed. Give yours with --grid and --arg."
    elif model_of(before).is_small:
        yield "This launch leaves most of the chip idle. A larger one may want other options."
