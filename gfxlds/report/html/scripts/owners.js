// Says which buffers own a byte of LDS, under the offsets in the report's table.

// Parses a decimal or hexadecimal address, ignoring separators. Returns null if it is neither.
function parseByte(text) {
  const digits = text.replace(/[,_\s]/g, "");
  return /^(\d{1,15}|0x[\da-f]{1,12})$/i.test(digits) ? Number(digits) : null;
}

// Returns each sibling buffer that contains `byte`, with the byte's offset within it.
function ownersOf(byte, frames) {
  return frames.flatMap(({ bases, buffers }) =>
    bases.flatMap((base) =>
      buffers.flatMap((buffer) =>
        buffer.offsets
          .map((offset, sibling) => ({ buffer, sibling, within: byte - base - offset }))
          .filter(({ within }) => within >= 0 && within < buffer.bytes),
      ),
    ),
  );
}

function describeOwner(owner) {
  const { buffer, within } = owner;
  const { memory, slots, slot_elements } = buffer;
  let part = "";
  if (memory) {
    // Binary search for the last element that starts at or before the byte.
    let offset = 0;
    for (let step = 2 ** 40; step >= 1; step /= 2) {
      if (offset + step < slots * slot_elements && byteOffset(memory, offset + step) <= within)
        offset += step;
    }
    if (within - byteOffset(memory, offset) >= memory.element_bytes) part += "padding in ";
    if (slots > 1) part += `slot ${Math.floor(offset / slot_elements)} of `;
  }
  return `${part}${pieceName(owner)}, ${describeLife(buffer)}`;
}

function describeByte(text, { frames, gaps, bytes }) {
  if (!text.trim()) return "";
  const byte = parseByte(text);
  if (byte === null) return "Give a byte's address, such as 4096 or 0x1000.";
  const subject = `Byte ${formatNumber(byte)}`;
  const owners = ownersOf(byte, frames);
  if (owners.length) return `${subject} belongs to ${owners.map(describeOwner).join("; and to ")}.`;
  if (byte >= bytes) return `${subject} is past the kernel's ${formatNumber(bytes)} B.`;
  const gap = gaps.find((gap) => byte >= gap.offset && byte < gap.offset + gap.bytes);
  const causes = {
    alignment: "alignment",
    partition: "keeping partitions apart",
    placement: "placement",
  };
  const why = gap
    ? `: it is in a gap of ${formatNumber(gap.bytes)} B, lost to ${causes[gap.cause]}`
    : "";
  return `${subject} belongs to no buffer${why}.`;
}
