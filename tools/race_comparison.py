"""What `verify` and `run` say of one mutant, and why, where they differ."""

import re

import numpy as np

import gfxlds
from gfxlds.support.codes import RACES
from tools.corpus import dump
from tools.references import LAUNCHES, launch

PIPELINED = [
    name for name in sorted(LAUNCHES) if re.search("_wait|wait_barrier", dump(name).read_text())
]
UNEXPLAINED = "unexplained"
_ELEMENTS = 1 << 20


def fault_of(name, text, witness=None):
    case = launch(name)
    grid, args, program_id = case.grid, case.args, None
    if witness:
        # The witness may describe a larger problem than the reference launch does.
        larger = {key: np.resize(arg, _ELEMENTS) for key, arg in args.items() if np.ndim(arg)}
        grid, args, program_id = witness.grid, witness.applied_to(args | larger), witness.program_id
    try:
        gfxlds.run(text, grid, args, program_id=program_id)
    except gfxlds.KernelFault as fault:
        return fault.diagnostic
    return None


def compare(name, text):
    verdict, fault = gfxlds.verify(text), fault_of(name, text)
    if verdict.ok == (fault is None):
        return "both pass" if verdict.ok else "both fail"
    if fault and fault.code == "lds-never-written":
        return "run alone: it reads a slot that nothing wrote, which is no race"
    if fault and fault.code in RACES and verdict.warnings:
        return "run alone: its loop is shorter than the precondition that verify states"
    if fault and any(gap.line == fault.line for gap in verdict.unchecked):
        return "run alone: verify lists that op as unchecked"
    if fault:
        return f"{UNEXPLAINED}, run alone: {fault}"
    for failure in verdict.failures:
        again = fault_of(name, text, failure.witness)
        if again and again.code in RACES:
            return "verify alone: run faults too, once it is given the witness's arguments"
    return f"{UNEXPLAINED}, verify alone: {verdict}"
