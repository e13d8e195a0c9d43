// Linear layouts, as in gfxlds.layout: bases XOR, and then padding and a buffer's base add.
const isSet = (number, bit) => (number >> bit) & 1;

const apply = (columns, number) =>
  columns.reduce((image, column, bit) => (isSet(number, bit) ? image ^ column : image), 0);

const images = (columns) =>
  columns.reduce((found, column) => [...found, ...found.map((each) => each ^ column)], [0]);

// As `apply`, for bases that are coordinates.
const moved = (point, bases, number) =>
  point.map(
    (start, dim) =>
      start ^
      apply(
        bases.map((basis) => basis[dim]),
        number,
      ),
  );

function byteOffset({ element_bytes, padding }, offset) {
  const pads = padding.map(([interval, pad]) => Math.floor(offset / interval) * pad);
  return (offset + sum(pads)) * element_bytes;
}

// A place is an offset, below the number of the base pointer that it counts from.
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

function dwordsOf(address, bytes) {
  const first = dwordOf(address);
  return range(dwordOf(address + Math.ceil(bytes) - 1) - first + 1).map((index) => first + index);
}
