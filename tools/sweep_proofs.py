"""Compares what `verify` proves of random pipelined kernels with what `run` finds in them.

python -m tools.sweep_proofs --kernels 2000 [--start N] [--jobs N] [--inputs N]
python -m tools.sweep_proofs --show SEED [--ttgir]

It exits with 1 if they disagree on any kernel.
"""

import argparse
import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

import gfxlds
from gfxlds.api import executable
from gfxlds.execution.proof.verdict import Failure
from gfxlds.execution.runtime import Executable
from gfxlds.support.codes import RACES
from gfxlds.support.diagnostics import Diagnostic
from tools.generators.synchronised import Kernel, random_inputs, random_kernel
from tools.generators.synchronised.inputs import TABLES, Inputs, assumptions_of, holds

INPUTS = 20
"""The number of random launches of each kernel."""
STATUSES = "proved", "conditional", "failed", "unknown", "crashed"
_WITNESS_TABLE_ELEMENTS = 1 << 16


@dataclass(frozen=True)
class Outcome:
    """What `verify` and `run` said of one kernel."""

    seed: int
    is_mutated: bool
    status: str
    """The verdict's status, or "crashed" if `verify` raised an exception."""
    is_racy: bool
    """Whether `run` met a fault on one of the random inputs."""
    has_witness: bool
    """Whether `run` met a fault on the witness of one of the verdict's failures."""
    verify_seconds: float
    disagreements: tuple[str, ...]


def check_seed(seed: int, inputs: int = INPUTS) -> Outcome:
    """Verify and run the kernel of one seed. All is well if the result has no disagreements."""
    kernel = random_kernel(seed)
    lowered = executable(kernel.text)
    found = _first_fault(lowered, kernel, inputs)
    outcome = partial(Outcome, seed, kernel.mutation is not None, is_racy=found is not None)
    started = time.process_time()
    try:
        verdict = gfxlds.verify(kernel.text)
    except Exception as error:  # one crash must not end a long sweep
        crash = (f"verify raised {error!r}",)
        return outcome("crashed", has_witness=False, verify_seconds=0, disagreements=crash)
    seconds = time.process_time() - started

    disagreements: list[str] = []
    if found and verdict.status == "proved":
        disagreements.append(f"proved, but {found}")
    if verdict.status == "conditional":
        disagreements += _objections_to_conditions(lowered, kernel, verdict.conditions, inputs)
    if verdict.status in ("failed", "conditional") and not verdict.failures:
        disagreements.append(f"{verdict.status}, but it lists no failure")
    objections = [_objection_to_witness(lowered, kernel, failure) for failure in verdict.failures]
    disagreements += filter(None, objections)
    has_witness = None in objections
    # The kernels take a flag to be 0 or positive, which a verdict may state as its condition.
    expects_flags = verdict.conditions and all(c.endswith(">= 0") for c in verdict.conditions)
    if kernel.mutation is None and (found or (has_witness and not expects_flags)):
        evidence = found or f"it faults with {verdict.failures[objections.index(None)].witness}"
        disagreements.append(f"generated as safe, but {evidence}")
    return outcome(
        verdict.status,
        has_witness=has_witness,
        verify_seconds=seconds,
        disagreements=tuple(disagreements),
    )


def _fault_of(
    lowered: Executable,
    grid: int | Sequence[int],
    args: dict,
    program_id: Sequence[int] | None = None,
) -> Diagnostic | None:
    # A launch changes its arrays, such as the queue, and a report should show them as they were.
    copies = {name: np.copy(arg) if np.ndim(arg) else arg for name, arg in args.items()}
    try:
        lowered.launch(grid, copies, progress=False, program_id=program_id)
    except gfxlds.KernelFault as fault:
        return fault.diagnostic
    return None


def _first_fault(
    lowered: Executable, kernel: Kernel, inputs: int, conditions: Sequence[str] = ()
) -> str | None:
    """Describe the first fault on random inputs that meet `conditions`, or return None.

    Any fault counts, since the kernels can go wrong only in their synchronisation.
    """
    for launch in random_inputs(kernel, inputs, conditions):
        if fault := _fault_of(lowered, *launch):
            return f"run meets {fault.code} on line {fault.line} with {launch}"
    return None


def _objections_to_conditions(
    lowered: Executable, kernel: Kernel, conditions: Sequence[str], inputs: int
) -> Iterator[str]:
    claim = f"proved if {' and '.join(conditions)}"
    try:
        is_met = next(random_inputs(kernel, inputs, conditions), None) is not None
    except (NameError, SyntaxError) as error:
        yield f"{claim}, which cannot be evaluated: {error}"
        return
    if not is_met:
        yield f"{claim}, but no random input meets that"
    elif found := _first_fault(lowered, kernel, inputs, conditions):
        yield f"{claim}, but {found}"


def _objection_to_witness(lowered: Executable, kernel: Kernel, failure: Failure) -> str | None:
    """Return what is wrong with a failure's witness, or None if `run` confirms it."""
    claim, witness = f"{failure.code} on line {failure.line}", failure.witness
    if witness is None:
        return f"{claim} has no witness"
    claim += f" with {witness}"
    try:
        args = witness.applied_to(_with_long_tables(next(random_inputs(kernel, 1))))
        broken = [test for test in assumptions_of(kernel) if not holds(test, args)]
        if broken:
            return f"{claim}, which breaks the assumption {broken[0]}"
        fault = _fault_of(lowered, witness.grid, args, witness.program_id)
    except (gfxlds.InputError, LookupError, OverflowError) as error:
        return f"{claim}, which cannot be run: {error!r}"
    if fault is None:
        return f"{claim}, but run meets no fault"
    if fault.code not in RACES:
        return f"{claim}, but run meets {fault.code}: {fault.message}"
    return None


def _with_long_tables(launch: Inputs) -> dict:
    """Return a launch's arguments, with room for a witness that has many tiles or iterations."""
    tables = {name: np.resize(launch.args[name], _WITNESS_TABLE_ELEMENTS) for name in TABLES}
    return launch.args | tables


def summary(outcomes: Sequence[Outcome]) -> str:
    """Return the table of verdicts, the share of racy kernels with a witness, and the times."""
    groups = {
        "unmutated": [outcome for outcome in outcomes if not outcome.is_mutated],
        "mutated": [outcome for outcome in outcomes if outcome.is_mutated],
        "racy under run": [outcome for outcome in outcomes if outcome.is_racy],
    }
    lines = [f"{'':14}" + "".join(f"{title:>13}" for title in ("kernels", *STATUSES))]
    for title, group in groups.items():
        counts = Counter(outcome.status for outcome in group)
        cells = len(group), *(counts[status] for status in STATUSES)
        lines.append(f"{title:14}" + "".join(f"{cell:13}" for cell in cells))
    racy = groups["racy under run"]
    missed = [outcome.seed for outcome in racy if not outcome.has_witness]
    lines.append(f"{len(racy) - len(missed)} of the {len(racy)} racy kernels have a witness")
    lines += _seed_list("racy, with no witness", missed)
    unproved = [outcome.seed for outcome in groups["unmutated"] if outcome.status != "proved"]
    lines += _seed_list("unmutated, but not proved", unproved)
    median = statistics.median(outcome.verify_seconds for outcome in outcomes)
    slowest = max(outcomes, key=lambda outcome: outcome.verify_seconds)
    lines.append(
        f"verify's processor time: median {median:.2f} s, "
        f"worst {slowest.verify_seconds:.2f} s (seed {slowest.seed})"
    )
    disagreeing = [outcome.seed for outcome in outcomes if outcome.disagreements]
    lines += _seed_list("disagreements", disagreeing) or ["no disagreements"]
    return "\n".join(lines)


def _seed_list(title: str, seeds: Sequence[int]) -> list[str]:
    return [f"{title} ({len(seeds)}): seeds {' '.join(map(str, seeds))}"] if seeds else []


def _outcomes(seeds: range, inputs: int, jobs: int) -> Iterator[Outcome]:
    check = partial(check_seed, inputs=inputs)
    if jobs == 1:  # in this process, so that a debugger or a patched prover applies
        yield from map(check, seeds)
        return
    with ProcessPoolExecutor(jobs) as pool:
        yield from pool.map(check, seeds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kernels", type=int, default=2000, help="how many seeds to check")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--inputs", type=int, default=INPUTS, help="launches of each kernel")
    parser.add_argument("--show", type=int, metavar="SEED", help="only print this seed's kernel")
    parser.add_argument("--ttgir", action="store_true", help="with --show, print it as TTGIR")
    options = parser.parse_args()
    if min(options.kernels, options.jobs, options.inputs) < 1 or options.start < 0:
        parser.error("--kernels, --jobs and --inputs must be positive, and --start not negative")
    if options.show is not None:
        kernel = random_kernel(options.show)
        print(kernel.text if options.ttgir else kernel)
        return 0
    outcomes: list[Outcome] = []
    seeds = range(options.start, options.start + options.kernels)
    for outcome in _outcomes(seeds, options.inputs, options.jobs):
        outcomes.append(outcome)
        for disagreement in outcome.disagreements:
            print(f"seed {outcome.seed}: {disagreement}", flush=True)
    print(summary(outcomes))
    return int(any(outcome.disagreements for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
