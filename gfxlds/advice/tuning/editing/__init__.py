"""`tune --patch`: writes the tuner's layouts and waits into the kernel's Python source.

The source is parsed and never run. `plan.py` takes these steps:

1. `source` matches the dump's ops with the kernel and the helpers that were inlined into it.
2. `sites` finds each call that is given a layout (a site), and traces where the layout comes from.
3. `launch` refuses a source that is no longer the one that was compiled.
4. `replacements` chooses the expressions to replace, so that every site gets its layout.
   `counts` finds the calls of the waits that get higher counts.
5. `guard` writes the condition `TUNED`, which holds only for the specialisation that was tuned.
6. `writing` turns each replacement into `NEW if TUNED else OLD`, and `patch` prints the diff.

Since the old expression always remains, any other launch or caller compiles as it did before.
"""
