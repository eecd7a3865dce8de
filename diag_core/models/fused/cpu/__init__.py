"""The kernels for a CPU, in numba. They are compiled for the machine at first use, and cached on disk."""

from diag_core.models.fused.cpu.blocks import run_blocks
from diag_core.models.fused.cpu.mcam import run_mcam

__all__ = ["run_blocks", "run_mcam"]
