"""The yardstick: both papers' networks and one eager training loop, as a researcher would write them.

It uses nothing of Crankscope.
"""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset


def block(inputs: int, middle: int, outputs: int, kernel: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv1d(inputs, middle, kernel, padding=1),
        nn.BatchNorm1d(middle),
        nn.ReLU(),
        nn.MaxPool1d(2),
        nn.Conv1d(middle, outputs, 3, padding=1),
        nn.BatchNorm1d(outputs),
        nn.ReLU(),
    )


class MCAM(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.temporal = nn.ModuleList(nn.Conv1d(2, 1, 7, padding=3, bias=False) for _ in range(2))
        self.shared = nn.Sequential(
            nn.Linear(2 * channels, channels // 2, bias=False),
            nn.ReLU(),
            nn.Linear(channels // 2, 2 * channels, bias=False),
        )

    def forward(self, *branches: torch.Tensor) -> tuple[torch.Tensor, ...]:
        gated = [
            x * torch.sigmoid(convolution(torch.stack([x.max(1).values, x.mean(1)], 1)))
            for x, convolution in zip(branches, self.temporal, strict=True)
        ]
        both = torch.cat(gated, 1)
        weights = torch.sigmoid(self.shared(both.max(2).values) + self.shared(both.mean(2)))
        return (both * weights[..., None]).chunk(2, 1)


class CDCFN(nn.Module):
    """A/V. Its parameters are in the order of Crankscope's."""

    def __init__(self, points: int, classes: int) -> None:
        super().__init__()
        widths, length = [(1, 32, 4, 32), (4, 8, 8, 3), (8, classes, classes, 3)], (points - 29) // 8
        self.vibration = nn.ModuleList(block(*width) for width in widths)
        self.sound = nn.ModuleList(block(*width) for width in widths)
        self.mcams = nn.ModuleList(MCAM(width[2]) for width in widths)
        self.query, self.key = nn.Linear(length, length), nn.Linear(length, length)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        vibration, sound = x[:, :1], x[:, 1:]
        for of_vibration, of_sound, mcam in zip(self.vibration, self.sound, self.mcams, strict=True):
            vibration, sound = mcam(of_vibration(vibration), of_sound(sound))
        scores = self.query(vibration) @ self.key(sound).mT / math.sqrt(sound.shape[2])
        return torch.log(scores.softmax(2).mean(1) + 1e-12)


class BiGRUT(nn.Module):
    def __init__(self, frames: int, classes: int) -> None:
        super().__init__()
        phase = torch.arange(frames)[:, None] / 10_000 ** (torch.arange(0, 128, 2) / 128)
        self.positions = nn.Buffer(torch.stack([phase.sin(), phase.cos()], 2).flatten(1))
        self.projection = nn.Linear(64, 128)
        self.encoder = nn.TransformerEncoderLayer(128, 4, 128, dropout=0.0, batch_first=True)
        self.gru = nn.GRU(128, 128, batch_first=True, bidirectional=True)
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(256, classes))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        _, states = self.gru(self.encoder(self.projection(x.mT) + self.positions))
        return self.classifier(torch.cat([*states], 1)).log_softmax(1)


def train(
    features: np.ndarray, labels: np.ndarray, epochs: int, seed: int, device: torch.device
) -> nn.Module:
    """CDCFN on (cycle, 2, point) or BiGRUT on (window, 64, frame), each by its paper's recipe."""
    torch.manual_seed(seed)
    cycles = features.shape[1] == 2
    model = (CDCFN if cycles else BiGRUT)(features.shape[2], int(labels.max()) + 1).to(device)
    optimiser: torch.optim.Optimizer
    if cycles:
        optimiser = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, weight_decay=1e-4)
        schedule = torch.optim.lr_scheduler.CyclicLR(
            optimiser, 1e-4, 0.1, 2500, mode="triangular2", cycle_momentum=False
        )
    else:
        optimiser = torch.optim.AdamW(model.parameters(), 1e-3)
    data = TensorDataset(torch.from_numpy(features), torch.from_numpy(labels))
    loader = DataLoader(data, 16 if cycles else 128, shuffle=True)
    for _ in range(epochs):
        total = 0.0
        for x, y in loader:
            optimiser.zero_grad()
            loss = functional.nll_loss(model(x.to(device)), y.to(device))
            loss.backward()
            optimiser.step()
            if cycles:
                schedule.step()
            total += loss.item()
    return model.eval()


@torch.no_grad()
def predict(model: nn.Module, features: np.ndarray, device: torch.device) -> np.ndarray:
    return torch.cat([model(x.to(device)) for x in torch.from_numpy(features).split(100)]).exp().cpu().numpy()


def layer_cam(model: CDCFN, features: np.ndarray, target: int, device: torch.device) -> list[torch.Tensor]:
    """Of each branch's last convolution, one cycle at a time."""
    maps: list[torch.Tensor] = []
    kept: list[torch.Tensor] = []
    layers = [branch[2][4] for branch in (model.vibration, model.sound)]
    hooks = [layer.register_forward_hook(lambda *call: kept.append(call[2])) for layer in layers]
    for x in torch.from_numpy(features).split(1):
        kept.clear()
        slopes = torch.autograd.grad(model(x.to(device))[0, target], kept)
        maps.append((torch.cat(slopes).relu() * torch.cat(kept).detach()).sum(1).relu().cpu())
    for hook in hooks:
        hook.remove()
    return maps


def log_mels(paths: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Standardised log-mels of each 2 s of the files, by librosa, and the file of each."""
    import librosa

    windows, files = [], []
    for index, path in enumerate(paths):
        sound, rate = librosa.load(path, sr=16000)
        for start in range(0, len(sound) - 2 * rate + 1, 2 * rate):
            power = librosa.feature.melspectrogram(
                y=sound[start : start + 2 * rate],
                sr=rate,
                n_fft=1024,
                hop_length=256,
                n_mels=64,
                fmin=20,
                fmax=8000,
            )
            windows.append(librosa.power_to_db(power, ref=np.max))
            files.append(index)
    stacked = np.array(windows)
    return (stacked - stacked.mean((0, 2), keepdims=True)) / stacked.std((0, 2), keepdims=True), np.array(
        files
    )
