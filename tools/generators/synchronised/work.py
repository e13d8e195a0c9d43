"""How a kernel finds its work: the loop over tiles, and the bounds of each tile's inner loop.

The inner loop counts `i` from `first` to `stop`. `first` is never negative, but `stop` may be
below it.
"""

from contextlib import ExitStack, contextmanager

from tools.generators.synchronised.draft import plus

BLOCK = 64
"""The elements per iteration, where `n` counts elements."""

BOUNDS = {
    "n": ("0", "n"),
    "cdiv": ("0", f"cdiv(n,{BLOCK})"),
    "causal": ("0", "min(tile+1,n)"),
    "loaded per program": ("0", "lengths[pid]"),
    "loaded per tile": ("0", "lengths[tile]"),
    "loaded and clamped": ("0", "min(lengths[tile],n)"),
    "difference of loads": ("0", "starts[tile+1]-starts[tile]"),
    "between two loads": ("starts[tile]", "starts[tile+1]"),
    "split-K, fixed chunks": ("pid*7", "min(pid*7+7,n)"),
    "split-K, chunks of n": ("pid*n", "pid*n+n"),
    "split-K, even chunks": ("pid*cdiv(n,programs)", "min((pid+1)*cdiv(n,programs),n)"),
}
_TILE_LOOPS = ("none", "none", "none", "for", "persistent", "persistent while")


class Work:
    """One random choice of loops and bounds. Each partition of a kernel may write it again."""

    def __init__(self, draft, allows_queue, needs_size_argument):
        self.draft = draft
        queue = ["atomic queue"] if allows_queue else []
        self.tile_loop = draft.pick("tile loop", *_TILE_LOOPS, *queue)
        others = () if needs_size_argument else BOUNDS
        self.bounds = draft.pick("bounds", *others, "n", "n", "n", "cdiv", "cdiv")
        self.form = draft.pick("inner loop", "for", "for", "step 64", "while")
        self.skips_tiles = draft.maybe("tiles skipped by a loaded flag", 0.12)
        self.first = "0" if BOUNDS[self.bounds][0] == "0" else "first"
        self.is_clamped = False
        if draft.maybe("early return", 0.2):
            test = draft.rng.choice(["pid>=tiles", "lengths[pid]==0", "flags[pid]==0", "pid*2>n"])
            draft.head.append(f"return_if {test}")

    @property
    def unit(self):
        """How much `n` grows for each further iteration."""
        return BLOCK if self.bounds == "cdiv" else 1

    @property
    def trips(self):
        return "stop" if self.first == "0" else "stop-first"

    @contextmanager
    def tiles(self):
        """Return a context for the statements of one tile, which may use `first` and `stop`."""
        draft = self.draft
        with self._tile_loop(), ExitStack() as guards:
            if self.skips_tiles:
                guards.enter_context(draft.block("if flags[tile]!=0"))
            first, stop = BOUNDS[self.bounds]
            if first != "0":
                draft.add(f"set first {first}")
            draft.add(f"set stop {stop}")
            yield

    @contextmanager
    def _tile_loop(self):
        draft = self.draft
        match self.tile_loop:
            case "none":
                draft.add("set tile pid")
                yield
            case "for" | "persistent":
                bounds = "0 tiles 1" if self.tile_loop == "for" else "pid tiles programs"
                with draft.block(f"range tile {bounds}", "tile==2"):
                    yield
            case _:
                is_queue = self.tile_loop == "atomic queue"
                draft.add("set tile take(queue)" if is_queue else "set tile pid")
                with draft.block("loop tile<tiles", "tile==2"):
                    yield
                    draft.add("set tile take(queue)" if is_queue else "set tile tile+programs")

    @contextmanager
    def steps(self, fewer=0, stop=None):
        """Return a context for the inner loop's body. The loop ends `fewer` iterations early."""
        draft = self.draft
        counts_elements = self.bounds == "cdiv" and not self.is_clamped and stop is None
        stop = plus(stop or "stop", -fewer)
        rare = "i==37", "i>20", "i%7==6", "i==stop-1", "flags[i]==3"
        match self.form:
            case "for":
                with draft.block(f"range i {self.first} {stop} 1", *rare):
                    yield
            case "step 64":
                start = "0" if self.first == "0" else f"first*{BLOCK}"
                limit = plus("n", -fewer * BLOCK) if counts_elements else f"({stop})*{BLOCK}"
                with draft.block(f"range k {start} {limit} {BLOCK}", *rare):
                    draft.add(f"set i k//{BLOCK}")
                    yield
            case "while":
                draft.add(f"set i {self.first}", f"set limit {stop}")
                with draft.block("loop i<limit", *rare):
                    yield
                    draft.add("set i i+1")

    @contextmanager
    def at_least(self, trips):
        """Return a context within a tile in which the inner loop has at least `trips` trips."""
        draft = self.draft
        # A loop that is too short gives a negative slot. This buffer is larger than any ring, so it
        # is placed first, and that slot is still inside LDS, where the race check sees it.
        draft.head.append("buffers spare 6")
        ways = ["branch", "clamp"]
        if self.bounds in ("n", "cdiv"):
            ways += ["assume", "assume", "early return"]
        if self.bounds == "n":
            ways.append("divisibility")
        way = draft.pick("short loops ruled out by", *ways)
        if way == "divisibility":
            draft.multiple = 16
            yield
            return
        least = draft.constant("least trip count", str(trips), str(trips - 1), "0", "0")
        draft.favoured_kinds.add("least trip count")
        if way == "branch":
            with draft.block(f"if {self.trips}>={least}"):
                yield
            return
        stop = BOUNDS[self.bounds][1]
        if way == "clamp":
            self.is_clamped = True
            draft.add(f"set stop max(stop,{self.first}+{least})")
        elif way == "assume":
            draft.head.insert(0, f"assume {stop}>={least}")
        else:
            draft.head.append(f"return_if {stop}<{least}")
        yield

    def make_trips_a_multiple(self, factor):
        """Declare that `n` is a multiple of `factor`. The bounds must be "n"."""
        draft = self.draft
        if 16 % factor == 0 and draft.maybe("whole turns by divisibility", 0.5):
            draft.multiple = 16
            return
        draft.note("whole turns by assume")
        test = draft.constant("assumption", f"n%{factor}==0", "n>0", f"n%{factor + 1}==0")
        draft.head.insert(0, f"assume {test}")
