"""The byte addresses of a run of DS instructions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gfxlds.target import Instruction

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Traffic:
    """Issue i addresses `held[registers[i]] + immediates[i]`, as the hardware forms it.

    Many issues share a register, and so its bank pattern, which is what makes pricing quick.
    A two-address instruction counts as two issues.
    """

    instruction: Instruction
    held: Integers
    """[register, warp, lane]."""
    registers: Integers
    immediates: Integers

    @staticmethod
    def at(instruction: Instruction, addresses: ArrayLike) -> Traffic:
        """Traffic from addresses written out as [issue, warp, lane]."""
        held = np.asarray(addresses, dtype=np.int64)
        return Traffic(instruction, held, np.arange(len(held)), np.zeros(len(held), np.int64))

    @property
    def addresses(self) -> Integers:
        """[issue, warp, lane]."""
        return self.held[self.registers] + self.immediates[:, None, None]

    def issue(self, index: int) -> Integers:
        """[warp, lane]."""
        return self.held[self.registers[index]] + self.immediates[index]
