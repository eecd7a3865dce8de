"""The kernels for a CUDA card, in Triton. They are compiled at first use, and cached on disk.

One launch serves both branches, so a step of CDCFN is about a hundred kernels. No sum uses atomics, so a run repeats.
"""

from diag_core.models.fused.gpu.blocks import run_blocks
from diag_core.models.fused.gpu.mcam import run_mcam

__all__ = ["run_blocks", "run_mcam"]
