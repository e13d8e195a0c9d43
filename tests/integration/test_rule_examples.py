"""Each example of `gfxlds rule` draws its code from real Triton's output, and its fix does not.

An example of an older release's problem is compiled by the installed Triton, and analysed as that
release's.
"""

import importlib.util

import numpy as np
import pytest

import gfxlds
from gfxlds.interop.driver import answering_for
from gfxlds.interop.kernels import bind
from gfxlds.rules import all_rules
from gfxlds.support.codes import RACES
from gfxlds.target import target_named
from tests.support import needs_triton

EXAMPLES = [rule for rule in all_rules().values() if rule.example]
POINTERS = {"float16": "*fp16", "uint8": "*u8"}


def ttgir_of(rule, is_fixed, folder):
    """Compile an example as far as TTGIR, since Triton's later stages abort on some."""
    import triton
    from triton._C.libtriton import ir

    path = folder / ("fixed.py" if is_fixed else "faulty.py")
    path.write_text(rule.program(is_fixed))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
    arguments = dict.fromkeys(("src", "dst"), POINTERS[rule.pointers])
    with answering_for(target_named(rule.target)) as target:
        binding = bind(example.kernel, example.kernel, arguments, rule.options, target)
        backend = triton.compiler.make_backend(target)
        options = backend.parse_options(binding.options)
        backend.add_stages(stages := {}, options, binding.source.language)
        ir.load_dialects(context := ir.context())
        backend.load_dialects(context)
        hooks = backend.get_codegen_implementation(options), backend.get_module_map()
        module = binding.source.make_ir(target, options, *hooks, context)
        for name in ("ttir", "ttgir"):
            module = stages[name](module, {}) if name in stages else module
        return str(module)


def diagnostics_of(rule, ttgir):
    try:
        if rule.n is None:
            build = (
                {"build": True, "options": rule.options} if rule.code == "register-spill" else {}
            )
            return gfxlds.analyze(ttgir, triton=rule.triton, **build).diagnostics
        arrays = [np.zeros(rule.n, rule.pointers) for _ in range(2)]
        gfxlds.run(ttgir, 1, [*arrays, rule.n], step_limit=2000)
    except (gfxlds.InputError, gfxlds.KernelFault) as error:
        return [error.diagnostic]
    return []


@needs_triton
@pytest.mark.parametrize("rule", EXAMPLES, ids=lambda rule: rule.code)
def test_an_example_has_its_finding_and_its_fix_removes_it(rule, tmp_path, capfd):
    if rule.refusal:
        with pytest.raises(Exception) as error:
            ttgir_of(rule, False, tmp_path)
        assert rule.refusal in f"{error.value}{capfd.readouterr().err}"
    else:
        found = diagnostics_of(rule, ttgir_of(rule, False, tmp_path))
        assert rule.code in {diagnostic.code for diagnostic in found}
    left = diagnostics_of(rule, ttgir_of(rule, True, tmp_path))
    assert not [
        diagnostic.headline
        for diagnostic in left
        if diagnostic.code in {rule.code, *RACES} or diagnostic.severity == "error"
    ]
