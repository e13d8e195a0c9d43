"""What consumes the lowered code: the simulator, `run`, the proofs and the assembly listing."""
