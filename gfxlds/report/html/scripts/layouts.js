// Linear layouts, as in gfxlds.layout. Bases are XORed into an element offset, and then padding
// and the buffer's base address are added.

const isSet = (number, bit) => (number >> bit) & 1;

// Returns the XOR of the columns that the bits of `number` select.
const apply = (columns, number) =>
  columns.reduce((image, column, bit) => (isSet(number, bit) ? image ^ column : image), 0);

// Returns the result of `apply` for every number, in order.
const images = (columns) =>
  columns.reduce((span, column) => [...span, ...span.map((image) => image ^ column)], [0]);

// Returns `point` XORed with the bases, each a list of coordinates, that `number` selects.
const applyToPoint = (point, bases, number) =>
  point.map(
    (start, dim) =>
      start ^
      apply(
        bases.map((basis) => basis[dim]),
        number,
      ),
  );

// Returns the byte offset of an element offset, with the padding before it.
function byteOffset({ element_bytes, padding }, offset) {
  const pads = padding.map(([interval, pad]) => Math.floor(offset / interval) * pad);
  return (offset + sum(pads)) * element_bytes;
}

// Splits a place into a sibling buffer's index (the high bits) and an element offset (the low).
function splitPlace({ offset_bits }, view, place) {
  const whole = place ^ view.origin;
  return { sibling: whole >> offset_bits, offset: whole & ((1 << offset_bits) - 1) };
}

function addressOf(memory, view, place) {
  const { sibling, offset } = splitPlace(memory, view, place);
  return view.bases[sibling] + byteOffset(memory, offset);
}

const partitionOf = (address) => Math.floor(address / chip.partition_bytes);
const dwordOf = (address) => Math.floor(address / chip.bank_bytes);

// Returns the indices of the dwords that `bytes` bytes at `address` cover.
function dwordsOf(address, bytes) {
  const first = dwordOf(address);
  return range(dwordOf(address + Math.ceil(bytes) - 1) - first + 1).map((index) => first + index);
}
