"""The kernels for a CUDA card, in Triton. They are compiled at first use, and cached on disk.

One launch serves both branches, so a step of CDCFN is about a hundred kernels.
No sum uses atomics, so runs repeat exactly.
"""

from diag_core.models.fused.gpu.attention import run_mcam
from diag_core.models.fused.gpu.blocks import run_blocks

__all__ = ["run_blocks", "run_mcam"]
