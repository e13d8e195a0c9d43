// The stages of a function's LDS map. Stage 0 is before Triton's allocator runs, stage n is after
// its step n, and the last stage is the report's own placement.
// As in the table, a callee's frame is shown at the lowest offset that a call gives it.

class Stages {
  constructor(frame, optimize) {
    this.frame = frame;
    this.optimize = optimize;
    this.base = frame.bases[0] ?? 0;
    this.steps = frame.steps ?? [];
    this.last = this.steps.length + 1;
  }

  // Returns the sibling buffers that are placed at a stage, each with its offset and size.
  pieces(stage) {
    const { buffers } = this.frame;
    if (stage === this.last) {
      return buffers.flatMap((buffer) =>
        buffer.offsets.map((offset, sibling) => ({
          buffer,
          sibling,
          offset: this.base + offset,
          bytes: buffer.bytes,
        })),
      );
    }
    const placed = new Map();
    for (const { piece, offset_bytes } of this.steps.slice(0, stage).filter((step) => step.piece)) {
      const buffer = buffers[piece[0]];
      placed.set(String(piece), {
        buffer,
        sibling: piece[1],
        offset: this.base + offset_bytes,
        bytes: buffer.triton_bytes,
      });
    }
    return [...placed.values()];
  }

  // Returns the allocator's free slots at a stage, each with its offset and its range of time.
  freeSlots(stage) {
    const slots = stage === 0 ? [[0, 0, Infinity]] : (this.steps[stage - 1]?.open_slots ?? []);
    return slots.map(([offset, start, end]) => ({ offset: this.base + offset, start, end }));
  }

  // Returns the size of the frame at a stage, in bytes.
  height(stage) {
    return Math.max(...this.pieces(stage).map(({ offset, bytes }) => offset + bytes)) - this.base;
  }

  describe(stage) {
    if (stage === this.last) return this.describeResult();
    if (stage === 0)
      return "Triton starts with one free slot, for all time, and tries the largest buffers first.";
    const ending = this.optimize
      ? "That is Triton's placement; the next step is that of --optimize."
      : "That is the last.";
    return joinSentences(
      `Step ${stage} of ${this.optimize ? this.last : this.steps.length}.`,
      this.describeStep(this.steps[stage - 1]),
      stage === this.steps.length && ending,
    );
  }

  describeStep({ action, offset_bytes, piece, slot, clashes }) {
    const { buffers, lines } = this.frame;
    const at = formatNumber(this.base + offset_bytes);
    const name = ([index, sibling]) => pieceName({ buffer: buffers[index], sibling });
    if (action === "lift")
      return `Triton lifts ${name(piece)} to ${at}, clear of ${clashes.map(name).join(", ")}.`;
    if (action === "place")
      return `Triton puts ${name(piece)} at ${at}, in the lowest of the free slots (thick lines).`;
    const lineAt = (time) => lines[time] ?? lines.at(-1);
    const span = `from line ${lineAt(slot[1])} to line ${lineAt(slot[2] - 1)}`;
    if (action === "close")
      return `Triton closes the slot at ${at}, ${span}, which no buffer can take.`;
    return joinSentences(
      `Triton raises the lowest slot, ${span}, to ${at}:`,
      "below that, each candidate would share a partition with a sibling.",
    );
  }

  describeResult() {
    const calls =
      this.frame.bases.length > 1 &&
      `Calls put this frame at ${this.frame.bases.map(formatNumber).join(" and at ")}.`;
    if (!this.frame.steps)
      return joinSentences(
        "The table's offsets. There are too many buffers to show the allocator's steps.",
        calls,
      );
    if (!this.optimize)
      return joinSentences(
        "The table's offsets, which are Triton's. Step back to see how they came about.",
        calls,
      );
    return joinSentences(
      `Step ${this.last} of ${this.last}. --optimize gives the table's offsets,`,
      `which take ${formatNumber(this.height(this.last))} B`,
      `where Triton's take ${formatNumber(this.height(this.last - 1))} B.`,
      "The steps before this one are Triton's.",
      calls,
    );
  }
}

const pieceName = ({ buffer, sibling }) =>
  (buffer.offsets.length > 1 ? `sibling ${sibling} of ` : "") + buffer.name;

function describeLife({ lifetime: { first_line, last_line } }) {
  return first_line === last_line
    ? `live on line ${first_line}`
    : `live on lines ${first_line} to ${last_line}`;
}
