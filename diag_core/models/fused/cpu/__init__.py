"""The kernels for a CPU, in numba. They are compiled for the machine at first use, and cached on disk."""

from diag_core.models.fused.cpu.attention import run_dense, run_mcam
from diag_core.models.fused.cpu.blocks import run_blocks
from diag_core.models.fused.cpu.gru import last_states

__all__ = ["last_states", "run_blocks", "run_dense", "run_mcam"]
