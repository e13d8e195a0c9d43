"""Finds inputs for which a store and a load overlap, and keeps them only if they show a race."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import inf

from gfxlds.analysis.ir.global_accesses import is_plain_load, is_plain_store
from gfxlds.analysis.races.control import Automaton
from gfxlds.analysis.races.global_memory.interpreter import CannotRun, Interpreter, Touch
from gfxlds.analysis.races.global_memory.overlap import Overlap
from gfxlds.analysis.races.global_memory.search import OverlapSearch
from gfxlds.analysis.races.global_memory.steps import Fence, queue_of_access
from gfxlds.analysis.races.global_memory.strides import natural_strides
from gfxlds.analysis.races.happens_before.cluster import race_across_workgroups
from gfxlds.analysis.races.happens_before.faults import Moment, Race
from gfxlds.analysis.races.happens_before.trace import MemoryAccess, Mode, WarpTrace
from gfxlds.analysis.races.replay import Run, replay
from gfxlds.analysis.symbolic import terms
from gfxlds.analysis.symbolic.choosing import choose_model
from gfxlds.analysis.symbolic.program import Assume, Havoc
from gfxlds.analysis.symbolic.solver import Solver
from gfxlds.analysis.symbolic.terms import Role, Symbol, Term, constant
from gfxlds.analysis.symbolic.translation import translate
from gfxlds.dialects.common import parameter_name
from gfxlds.layout.footprint import Footprint
from gfxlds.support.structs import replace
from gfxlds.support.witnesses import Witness

_ITERATIONS = (0, 1, 2, 3, 4, 8, 32, 256, 4096)
"""The limits on a witness's iterations, which are tried in turn."""
_Moments = dict[int, list[Moment]]
"""For each address, the executions of one op that touch it, in order."""


def find_race(
    search: OverlapSearch, overlap: Overlap, premise: Term, fences: Sequence[Fence]
) -> tuple[Run, Race] | None:
    """Return a run in which an overlap is a race, among the inputs that meet `premise`."""
    # Which workgroup copies which element is not known exactly, so the two may be the same.
    is_plain = is_plain_store(overlap.store.op) and is_plain_load(overlap.load.op)
    if overlap.pair.is_across_workgroups and not is_plain:
        return None
    inputs = search.program.inputs
    common = search.arrays[overlap.store.op] & search.arrays[overlap.load.op]
    array = next((parameter_name(array) for array in inputs.parameters if array in common), None)
    chosen = _choose_inputs(search, overlap, premise) if array else None
    confirmed = chosen and _common_touches(search, overlap, *chosen)
    if not confirmed:
        return None
    witness, touches = confirmed
    later_mode = Mode.WRITE if is_plain_store(overlap.load.op) else Mode.READ
    store, load = (
        MemoryAccess(access.op, queue_of_access(access.op), mode, None, array=array)
        for access, mode in ((overlap.store, Mode.WRITE), (overlap.load, later_mode))
    )
    steps = search.steps(fences, (store, load))
    program = translate(search.kernel, inputs, steps.watched)
    run = replay(Automaton(program, steps, is_precise=False), witness)
    if run.breaks_assumption:
        return None
    stored, loaded = _mark(run.trace, dict(zip((store, load), touches)))
    if overlap.pair.is_across_workgroups:
        race = _first_race_across_workgroups(stored, loaded)
        return (run, race) if race else None
    for race in run.faults:
        if isinstance(race, Race) and race.earlier.access.array:
            earlier, later = race.earlier.access, race.later.access
            is_either_order = race.earlier.trace is not race.later.trace
            if earlier.op is not later.op and (earlier.op is store.op or is_either_order):
                return run, race
    return None


def _first_race_across_workgroups(stored: _Moments, loaded: _Moments) -> Race | None:
    """Return the first race between a load and the last store to its address before it."""
    for address, loads in loaded.items():
        for load in loads:
            earlier = [store for store in stored.get(address, ()) if store.at < load.at]
            if earlier and (race := race_across_workgroups(earlier[-1], load)):
                return race
    return None


def _choose_inputs(
    search: OverlapSearch, overlap: Overlap, premise: Term
) -> tuple[Witness, dict[Symbol, Term]] | None:
    """Return plausible inputs for which an overlap may occur, and the two elements' positions."""
    store, load, program = overlap.store, overlap.load, search.program
    conditions = [premise, overlap.condition, overlap.has_same_loaded_indices]
    position = (*store.position, *load.position)
    corner = {symbol: constant(int(symbol.range.high)) for symbol in position}
    addresses = [store.address, load.address]
    natural = list(natural_strides(addresses))
    wishes = [
        *_assumptions(search, overlap),
        *_few_iterations(overlap.condition),
        *(terms.substitute(wish, corner) for wish in natural),
        *natural,
    ]
    named = (symbol for symbol in program.symbols if symbol.role in (Role.ARGUMENT, Role.GRID))
    mentioned = [*addresses, *named]
    found = choose_model(Solver(is_exact=True), program.inputs, conditions, wishes, mentioned)
    if found is None:
        return None
    witness, model = found
    return witness, {symbol: constant(model.value(symbol)) for symbol in position}


def _assumptions(search: OverlapSearch, overlap: Overlap) -> Iterator[Term]:
    """Yield what the kernel assumes of its inputs, and the values of unknown results in a run."""
    for statement in search.program.statements:
        if isinstance(statement, Assume):
            if not statement.condition.has(Role.VARIABLE, Role.UNKNOWN):
                yield statement.condition
        elif isinstance(statement, Havoc) and statement.example:
            is_example = terms.equal(statement.symbol, search.loops.rewritten(statement.example))
            yield is_example
            if statement.increment is None:
                yield terms.substitute(is_example, overlap.pair.renamed)


def _few_iterations(condition: Term) -> Iterator[Term]:
    variables = (symbol for symbol in condition.symbols if symbol.role is Role.VARIABLE)
    total = terms.linear((count, 1) for count in variables if count.range[:2] == (0, inf))
    return (terms.less(total, limit + 1) for limit in _ITERATIONS)


def _common_touches(
    search: OverlapSearch, overlap: Overlap, witness: Witness, position: dict[Symbol, Term]
) -> tuple[Witness, list[list[Touch]]] | None:
    """Return where the store and the load touch common addresses, whatever is not known.

    The witness that is returned also sets the elements that the run loads.
    """
    pair = overlap.pair
    reads = search.accesses(pair.load)
    read = next(read for read in reads if read.position == overlap.load.position)
    accesses = {
        pair.store: overlap.store.with_values(position),
        pair.load: read.with_values(position),
    }
    runs = [Interpreter(search.program, search.loops, witness, accesses, guess) for guess in (0, 1)]
    try:
        touches = [run.common_touches() for run in runs]
    except CannotRun:
        return None
    first, second = ([[touch.execution for touch in side] for side in run] for run in touches)
    if first != second or not all(first):
        return None
    return replace(witness, fills=dict.fromkeys(runs[0].arrays_read, 0)), touches[0]


def _mark(trace: WarpTrace, touches: dict[MemoryAccess, list[Touch]]) -> list[_Moments]:
    """Give each execution of two steps a footprint, so that the model can compare them.

    A footprint is a set of LDS bytes, so each global address gets a made-up byte of its own.
    Return the executions that were marked, for each step.
    """
    byte_of: dict[int, int] = {}
    marked: dict[MemoryAccess, _Moments] = {step: {} for step in touches}
    for step, touched in touches.items():
        places = [
            (part, at)
            for part in (trace, *trace.workers)
            for at, other in enumerate(part.steps)
            if other is step
        ]
        for execution, address, warp in touched:
            if execution < len(places):
                part, at = places[execution]
                byte = byte_of.setdefault(address, len(byte_of))
                by_warp = [0] * part.warps
                by_warp[warp] = 1 << byte
                footprint = Footprint(byte, byte + 1, partial(list, by_warp))
                part.steps[at] = replace(step, footprint=footprint)
                marked[step].setdefault(address, []).append(Moment(part, at))
    return list(marked.values())
