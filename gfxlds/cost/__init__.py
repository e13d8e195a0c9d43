"""The lockstep cost model: byte addresses in, bank and partition conflicts and cycles out."""
