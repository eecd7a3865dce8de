"""CDCFN and its ablations, from "A Conditional Dual-Branch Cross-Fusion Network with Cross-Modal Attention for
Vibro-Acoustic Engine Fault Diagnosis". docs/methods/published-models.md has our reading of it."""

import math
from functools import partial

import torch
from torch import nn

from diag_core.models.attention import ChannelGate, TemporalGate
from diag_core.models.branches import DenseHead, register_dual_branch
from diag_core.models.fused import kernels_for


class MCAM(nn.Module):
    """Temporal attention on each branch alone, then one channel attention over both."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.vibration_gate, self.sound_gate = TemporalGate(), TemporalGate()
        self.channel_gate = ChannelGate(2 * channels)

    def forward(self, vibration: torch.Tensor, sound: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if kernels := kernels_for(vibration, *self.children()):
            return kernels.run_mcam(list(self.parameters()), (vibration, sound))
        both = torch.cat([vibration * self.vibration_gate(vibration), sound * self.sound_gate(sound)], dim=1)
        return (both * self.channel_gate(both)).chunk(2, dim=1)


class CMCD(nn.Module):
    """Attention between the branches, with channels as tokens. Its mean over queries is the class probabilities."""

    def __init__(self, classes: int, length: int, *, vibration_queries: bool) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(length, length), nn.Linear(length, length)
        self.vibration_queries = vibration_queries

    def forward(self, vibration: torch.Tensor, sound: torch.Tensor) -> torch.Tensor:
        for_query, for_key = (vibration, sound) if self.vibration_queries else (sound, vibration)
        if for_query.is_cpu and (kernels := kernels_for(for_query, self.query, self.key)):
            queries, keys = kernels.run_dense((self.query, self.key), (for_query, for_key))
        else:
            queries, keys = self.query(for_query), self.key(for_key)
        scores = queries @ keys.mT / math.sqrt(for_query.shape[-1])
        # The mean of soft-maxed rows already sums to one, so its logarithm is the log-probability.
        return scores.log_softmax(dim=2).logsumexp(dim=1) - math.log(scores.shape[1])


_AV, _VA = partial(CMCD, vibration_queries=True), partial(CMCD, vibration_queries=False)

register_dual_branch("cdcfn-av", "CDCFN A/V", "Vibration and sound; vibration gives the queries", MCAM, _AV)
register_dual_branch("cdcfn-va", "CDCFN V/A", "Vibration and sound; sound gives the queries", MCAM, _VA)
register_dual_branch("dcfn", "DCFN", "CDCFN with a dense classifier instead of CMCD", MCAM, DenseHead)
register_dual_branch("mcnn", "MCNN", "CDCFN with neither MCAM nor CMCD", None, DenseHead)
register_dual_branch("mcnncd-av", "MCNNCD A/V", "CDCFN A/V without MCAM", None, _AV)
register_dual_branch("mcnncd-va", "MCNNCD V/A", "CDCFN V/A without MCAM", None, _VA)
