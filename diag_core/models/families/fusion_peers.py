"""The six networks that the CDCFN paper compares with. It only names them, so each is our reading: the same
two branches with that network's own kind of fusion."""

import torch
from torch import nn
from torch.nn import functional

from diag_core.models.attention import ChannelGate, TemporalGate, bottleneck
from diag_core.models.branches import DenseHead, register_dual_branch


class JointFusion(nn.Module):
    """A fusion that works on the two maps stacked as one, of twice the channels."""

    def forward(self, *maps: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.fuse(torch.cat(maps, dim=1)).chunk(2, dim=1)

    def fuse(self, both: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


class CBAM(JointFusion):
    """Channel attention, then temporal attention."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel_gate, self.temporal_gate = ChannelGate(2 * channels), TemporalGate()

    def fuse(self, both: torch.Tensor) -> torch.Tensor:
        both = both * self.channel_gate(both)
        return both * self.temporal_gate(both)


class SqueezeExcitation(JointFusion):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bottleneck = bottleneck(2 * channels)

    def fuse(self, both: torch.Tensor) -> torch.Tensor:
        return both * self.bottleneck(both.mean(dim=2)).sigmoid()[..., None]


class ExternalAttention(JointFusion):
    """Attention to a small learnt memory, normalised over positions and then over its slots."""

    def __init__(self, channels: int, slots: int = 8) -> None:
        super().__init__()
        self.keys = nn.Conv1d(2 * channels, slots, 1, bias=False)
        self.values = nn.Conv1d(slots, 2 * channels, 1, bias=False)

    def fuse(self, both: torch.Tensor) -> torch.Tensor:
        return both + self.values(self.keys(both).log_softmax(dim=2).softmax(dim=1))


class CrossMixing(JointFusion):
    """Each branch gains a convolution of the other."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mixing = nn.Conv1d(2 * channels, 2 * channels, 1, groups=2)

    def fuse(self, both: torch.Tensor) -> torch.Tensor:
        return both + self.mixing(both.roll(both.shape[1] // 2, dims=1)).relu()


class NonLocalHead(nn.Module):
    """An embedded-Gaussian non-local block over the last maps, then the dense classifier."""

    def __init__(self, classes: int, length: int) -> None:
        super().__init__()
        self.embeddings = nn.Conv1d(2 * classes, 3 * classes, 1)
        self.restore = nn.Conv1d(classes, 2 * classes, 1)
        self.dense = DenseHead(classes, length)

    def forward(self, *maps: torch.Tensor) -> torch.Tensor:
        both = torch.cat(maps, dim=1)
        query, key, value = self.embeddings(both).mT[:, None].contiguous().chunk(3, dim=3)
        return self.dense(
            both + self.restore(functional.scaled_dot_product_attention(query, key, value)[:, 0].mT)
        )


class PatchTransformerHead(nn.Module):
    """A transformer encoder over patches of the fused maps. It is classified by its class token."""

    def __init__(self, classes: int, length: int, patch: int = 12, width: int = 64) -> None:
        super().__init__()
        self.patches = nn.Conv1d(2 * classes, width, patch, stride=patch)
        self.positions = nn.Parameter(0.02 * torch.randn(1 + length // patch, width))
        self.encoder = nn.TransformerEncoderLayer(width, 4, 2 * width, 0.0, batch_first=True, norm_first=True)
        self.classifier = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, *maps: torch.Tensor) -> torch.Tensor:
        tokens = functional.pad(self.patches(torch.cat(maps, dim=1)), (1, 0)).mT + self.positions
        return self.classifier(self.encoder(tokens)[:, 0]).log_softmax(dim=1)


register_dual_branch("mja-net", "MJA-Net", "Two branches fused by CBAM", CBAM, DenseHead)
register_dual_branch("smja-net", "SMJA-Net", "Fused by squeeze and excitation", SqueezeExcitation, DenseHead)
register_dual_branch("emja-net", "EMJA-Net", "Fused by external attention", ExternalAttention, DenseHead)
register_dual_branch("nlnn", "NLNN", "Fused by a non-local block", None, NonLocalHead)
register_dual_branch(
    "visiont",
    "VisionT",
    "A transformer over patches of the fused maps",
    CBAM,
    PatchTransformerHead,
    max_gradient_norm=1.0,  # as ViT is trained; without it, training breaks down as the rate nears 0.1
)
register_dual_branch("cmcnn", "CMCNN", "Cross-modal convolutions, with no attention", CrossMixing, DenseHead)
