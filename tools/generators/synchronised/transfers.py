"""The ways in which a pipeline brings a tile into its rings, waits for it, and reads it."""


def declare_rings(draft, size, count=1):
    """Allocate `count` rings, and return their names.

    Every slot is written first. Otherwise `run` could stop at a read of LDS that was never
    written, before it reaches a race.
    """
    names = ["ring", "second"][:count]
    for name in names:
        draft.add(f"buffers {name} {size}", *(f"write {name}[{slot}]" for slot in range(size)))
    return names


class Transfers:
    """Writes the statements that fetch, await and read one tile in each ring.

    `engine` is "tdm", "async" or "plain".
    """

    def __init__(self, draft, engine, rings):
        self.draft, self.engine, self.rings = draft, engine, rings
        self.way = draft.rng.choice(["columns", "columns", "columns", "rows"])
        is_async = engine == "async"
        self.is_relaxed = is_async and draft.maybe("relaxed loads", 0.3)
        self.other = "0" if draft.rng.random() < 0.6 else ""

    def views(self, slot):
        return [slot] if len(self.rings) == 1 else [f"{ring}[{slot}]" for ring in self.rings]

    def fetch(self, slot, predicate=None):
        """Start to fetch a tile. A copy whose predicate is off still counts in the waits."""
        self.issue(slot, predicate)
        self.commit()

    def issue(self, slot, predicate=None):
        draft = self.draft
        for view in self.views(slot):
            if self.engine == "tdm":
                draft.add(f"fill {view} {predicate or ''}")
            elif self.engine == "async" and predicate:
                draft.note("mask with other" if self.other else "mask without other")
                draft.add(f"copy {view} {predicate} {self.other}")
            elif self.engine == "async":
                draft.add(f"copy {view}")
            else:
                draft.add(f"if {predicate}; write {view}; end" if predicate else f"write {view}")

    def commit(self):
        if self.engine == "async":
            self.draft.statement("missing commit", "commit", "")

    def wait(self, tiles):
        """Wait until only the latest `tiles` fetches may be in flight."""
        draft = self.draft
        if self.engine == "plain":
            return
        name, other = ("wait", "wait_group") if self.engine == "tdm" else ("wait_group", "wait")
        count = tiles * len(self.rings) if self.engine == "tdm" else tiles
        right = f"{name} {count}"
        if count and draft.maybe("a stricter wait under a rare condition", 0.06):
            right = f"if {draft.rng.choice(draft.rare_conditions)}; {name} 0; else; {right}; end"
        mistakes = [f"{name} {count + 1}"] * 3 + [""]
        if self.engine == "tdm":  # gfx950, which also has async copies, has no TDM wait
            mistakes.append(f"{other} {count}")
        draft.statement("wait count", right, *mistakes)

    def read(self, slot):
        flag = "relaxed" if self.is_relaxed else ""
        self.draft.add(*(f"read {view} {self.way} {flag}" for view in self.views(slot)))
