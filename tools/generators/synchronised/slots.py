"""The ways in which a kernel keeps track of its place in a ring."""

from tools.generators.synchronised.draft import modulo, plus


def pick_counter_style(draft, size):
    styles = ["growing", "remainder", "select", "select on equal", "branch"]
    if size in (2, 4):
        styles += ["mask", "growing with mask"]
    if size == 2:
        styles.append("xor")
    return draft.pick("counter", *styles)


class Counter:
    """A variable that goes round a ring, and that may have an mbarrier phase."""

    def __init__(self, draft, name, size, style, has_phase=False):
        self.draft, self.name, self.size, self.style = draft, name, size, style
        self.grows = style.startswith("growing")
        self.phase_name = f"{name}_phase" if has_phase and not self.grows else None

    @property
    def slot(self):
        if self.style == "growing with mask":
            return f"({self.name}&{self.size - 1})"
        return modulo(self.name, self.size) if self.grows else self.name

    @property
    def phase(self):
        return self.phase_name or f"({self.name}//{self.size}&1)"

    def reset(self, position=0):
        """Return the statements that set the counter to a position in the ring's first turn."""
        text = f"set {self.name} {position if self.grows else position % self.size}"
        return f"{text}; set {self.phase_name} 0" if self.phase_name else text

    def advance(self):
        right = self._step(self.size)
        if self.grows:
            mistakes = ["", f"set {self.name} {self.name}+2"]
        else:
            mistakes = [self._step(self.size + 1), self._step(self.size - 1)]
        if self.style == "xor":
            mistakes = ["", f"set {self.name} {self.name}|1"]
        self.draft.statement("counter step", right, *mistakes)
        if self.phase_name:
            phase = self.phase_name
            flips = [
                f"set {phase} select({self.name}=={slot},{phase}^1,{phase})" for slot in (0, 1)
            ]
            self.draft.statement("phase flip", *flips, f"set {phase} {phase}^1", "")

    def _step(self, size):
        name = self.name
        match self.style:
            case "remainder":
                return f"set {name} ({name}+1)%{size}"
            case "select":
                return f"set {name} select({name}+1<{size},{name}+1,0)"
            case "select on equal":
                return f"set {name} select({name}=={size - 1},0,{name}+1)"
            case "branch":
                return f"set {name} {name}+1; if {name}>={size}; set {name} 0; end"
            case "mask":
                return f"set {name} ({name}+1)&{size - 1}"
            case "xor":
                return f"set {name} {name}^1"
        return f"set {name} {name}+1"


def slot_site(draft, slot, size):
    """Return a site for a slot's index, whose mistakes are the neighbouring slots."""
    neighbours = (modulo(plus(slot, offset), size) for offset in (1, size - 1))
    return draft.expression("slot offset", slot, *neighbours)


class SlotsByPosition:
    """A pipeline's slots, computed from the loop's variable.

    This and the next two classes give the slots of a pipeline that fetches `depth` tiles ahead.
    """

    def __init__(self, draft, work, size, depth):
        self.draft, self.size, self.depth, self.first = draft, size, depth, work.first
        self.is_relative = work.first != "0" and draft.maybe("slots counted from the start", 0.4)
        self.uses_mask = size in (2, 4) and draft.maybe("slots by mask", 0.3)

    def reset(self):
        pass

    def advance(self):
        pass

    def in_prologue(self, number):
        if self.is_relative or self.first == "0":
            return slot_site(self.draft, str(number), self.size)
        return self.draft.expression("start slot", self.at(plus("first", number)), str(number))

    def to_fill(self):
        return slot_site(self.draft, self.at(plus("i", self.depth)), self.size)

    def to_read(self, position="i"):
        return slot_site(self.draft, self.at(position), self.size)

    def at(self, position):
        if self.is_relative:
            position = f"{position}-first"
        return f"(({position})&{self.size - 1})" if self.uses_mask else modulo(position, self.size)


class SlotsByCounters:
    """A pipeline's slots, kept in a counter for reading and perhaps another for filling."""

    def __init__(self, draft, size, depth):
        self.draft, self.size, self.depth = draft, size, depth
        self.is_carried = False
        """Whether a prologue starts where the previous tile left the counters."""
        style = pick_counter_style(draft, size)
        self.reader = Counter(draft, "head", size, style)
        self.filler = None
        if draft.maybe("two counters", 0.65):
            self.filler = Counter(draft, "tail", size, style)

    def reset(self):
        self.draft.add(self.reader.reset())
        if self.filler:
            resets = (self.filler.reset(self.depth + error) for error in (0, -1, 1))
            self.draft.add(self.draft.constant("counter start", *resets))

    def advance(self):
        self.reader.advance()
        if self.filler:
            self.filler.advance()

    def in_prologue(self, number):
        if not self.is_carried:
            return slot_site(self.draft, str(number), self.size)
        slot = modulo(plus("head", number), self.size)
        return self.draft.expression("start slot", slot, str(number))

    def to_fill(self):
        slot = self.filler.slot if self.filler else modulo(plus("head", self.depth), self.size)
        return slot_site(self.draft, slot, self.size)

    def to_read(self, position="i"):
        return slot_site(self.draft, self.reader.slot, self.size)


class SlotsByViews:
    """A pipeline's slots, as memdescs that the loop carries, like those of Triton's pipeliner."""

    def __init__(self, draft, size, depth):
        self.draft, self.size, self.depth = draft, size, depth
        self.filler = Counter(draft, "tail", size, pick_counter_style(draft, size))

    def reset(self):
        self.draft.add(self.filler.reset(self.depth))
        self.draft.add(*(f"set view{number} ring[{number}]" for number in range(self.depth)))

    def advance(self):
        sources = [f"view{number}" for number in range(1, self.depth)]
        sources.append(f"ring[{self.filler.slot}]")
        moves = [f"set view{number} {source}" for number, source in enumerate(sources)]
        self.draft.statement("view rotation", ";".join(moves), ";".join(moves[1:]))
        self.filler.advance()

    def in_prologue(self, number):
        return f"view{number}"

    def to_fill(self):
        return slot_site(self.draft, self.filler.slot, self.size)

    def to_read(self, position="i"):
        return self.draft.expression("slot offset", "view0", f"ring[{self.filler.slot}]")
