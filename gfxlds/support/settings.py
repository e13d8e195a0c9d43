"""The record of what a kernel was compiled with, as far as its TTGIR does not say."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct, field


class Settings(Struct, frozen=True):
    """Triton's options and the kernel's constexprs. Both maps may be empty."""

    options: Mapping[str, object] = field(default_factory=dict[str, object])
    constants: Mapping[str, object] = field(default_factory=dict[str, object])

    @property
    def num_stages(self) -> int | None:
        stages = self.options.get("num_stages")
        return stages if type(stages) is int else None
