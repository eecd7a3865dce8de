"""Saliency maps of every method behind `make_map`, their folding into crank angle, and their sanity checks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.special import softmax

from diag_core.errors import CrankscopeError, suggest
from diag_core.explain.question import Question
from diag_core.explain.regions import Region, Share, evidence_shares
from diag_core.explain.removal import Perturbation
from diag_core.explain.settings import SETTINGS
from diag_core.signals.cycles import Cycles
from diag_core.signals.mel import log_mel

METHODS = {
    "layercam": "LayerCAM",
    "gradcam": "Grad-CAM",
    "integrated-gradients": "Integrated gradients",
    "attention": "Temporal attention",
    "occlusion": "Occlusion",
}
LAYER_METHODS = ("layercam", "gradcam", "attention")
"""The methods that look at one layer."""
DELETED = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1])
"""The fractions of a window that are replaced along a deletion curve."""


@dataclass(frozen=True, eq=False, repr=False)
class Map:
    """A saliency map: how much each place in each window counts for the explained class."""

    question: Question
    method: str
    layer: str | None
    index: np.ndarray
    """(window,), rising: which of the question's windows were mapped."""
    values: np.ndarray
    """(window, sensor, point), or (window, sensor, mel band, frame) for a model of time windows, with one
    frame for occlusion. Each window sums to 1, or is all zero."""
    reach: float
    """Half the receptive field of a position, in points."""

    def __repr__(self) -> str:
        return f"<Map: {self.title} for {self.question.label!r}, {self.values.shape}>"

    @property
    def title(self) -> str:
        return METHODS[self.method]

    @property
    def empty(self) -> bool:
        return not self.values.any()

    @cached_property
    def profile(self) -> np.ndarray:
        """(window, sensor, position): by point of the cycle, or by mel band."""
        return self.values if self.values.ndim == 3 else self.values.sum(axis=3)

    @cached_property
    def shares(self) -> list[Share]:
        """Every region's share of the map, the largest first."""
        regions = self.question.regions(self.reach)
        sums = [self.profile[:, region.sensor, region.positions].sum(axis=1) for region in regions]
        return evidence_shares(regions, np.column_stack(sums))

    def share_of(self, region: Region) -> float:
        """The part of the map that lies in any given region."""
        return float(self.profile[:, region.sensor, region.positions].sum() / (self.profile.sum() or 1))


def resolve_method(question: Question, method: str | None, layer: str | None) -> tuple[str, str | None]:
    """Check a choice of method and layer, and fill in the defaults. A method without layers gets None."""
    methods, layers = question.probe.methods, question.probe.layers
    method = (method or methods[0]).lower()
    if method not in METHODS:
        raise CrankscopeError(f"there is no method '{method}'", suggest(method, methods))
    if method not in methods:
        raise CrankscopeError(f"{METHODS[method]} does not suit this model", suggest(method, methods))
    if method not in LAYER_METHODS:
        return method, None
    if layer and layer not in layers:
        raise CrankscopeError(f"the model has no layer '{layer}'", f"Use one of: {', '.join(layers)}")
    return method, layer or layers[0]


def make_map(pairs: Perturbation, method: str, layer: str | None) -> Map:
    """Map every window, or only the paired ones if the method needs baselines."""
    question = pairs.question
    if layer:
        index, against = np.arange(len(question)), question.alternative_columns if question.against else None
        values, reach = question.probe.layer_map(
            method, layer, question.features(), question.spec.points, question.target, against
        )
    else:
        values, reach = _occlusion(pairs) if method == "occlusion" else (_integrated_gradients(pairs), 0.0)
        index = np.unique(pairs.index)
        values = np.maximum([values[pairs.index == at].mean(axis=0) for at in index], 0)
    total = values.sum(axis=tuple(range(1, values.ndim)), keepdims=True)
    return Map(question, method, layer, index, values / np.where(total > 0, total, 1), reach)


def _integrated_gradients(pairs: Perturbation) -> np.ndarray:
    question = pairs.question
    original, baselines = (question.features(x, pairs.index) for x in (pairs.original, pairs.baselines))
    values = question.probe.integrated_gradients(
        original, baselines, question.target, question.alternative_columns
    )
    if not question.spec.in_angle:
        return values[:, None]
    width = round(SETTINGS.smoothing_cycles * question.spec.points) | 1
    return ndimage.uniform_filter1d(question.probe.by_point(values, question.spec.points), width, mode="wrap")


def _occlusion(pairs: Perturbation) -> tuple[np.ndarray, float]:
    """Slide a patch of two cells along each sensor. A cell gets the mean fall of the patches that cover it."""
    cell, sensors = pairs.cell, pairs.mask_shape[0]
    cells = int(cell[-1]) + 1
    patches = np.eye(cells - 1, cells, dtype=bool) | np.eye(cells - 1, cells, 1, dtype=bool)
    masks = np.kron(np.eye(sensors, dtype=bool), patches)
    falls = pairs.falls(pairs.score(masks.reshape(-1, sensors, cells)[..., cell]))
    values = (falls.T @ masks / masks.sum(axis=0)).astype(np.float32).reshape(-1, sensors, cells)[..., cell]
    return (values, len(cell) / cells / 2) if pairs.question.spec.in_angle else (values[..., None], 0.0)


@dataclass(frozen=True, eq=False)
class FoldedMap:
    """A map over log-mel frames, averaged by crank angle."""

    cycles: Cycles
    angle_deg: np.ndarray
    """(bin,): the centre of each bin."""
    level_db: np.ndarray
    values: np.ndarray
    """Both (band, bin): the mean of the frames whose centres lie in each bin."""
    blur_deg: float
    """The width at half height of a frame's taper."""

    @property
    def peak_deg(self) -> float:
        return float(self.angle_deg[self.values.sum(axis=0).argmax()])

    @property
    def contrast(self) -> float:
        """The highest bin over the mean one."""
        by_angle = self.values.sum(axis=0)
        return float(by_angle.max() / by_angle.mean())


def fold(shown: Map, cycles: Cycles) -> FoldedMap | None:
    """Fold the sensor that holds most of the map. None if the map is empty or too few frames lie in whole cycles.

    Occlusion has no frames, so each band's share goes to its frames in proportion to their power. A
    recurrent network favours a window's ends at whatever angle they lie, so a map is divided by its mean by frame.
    """
    question, mel, cycle_deg = shown.question, shown.question.spec.mel, cycles.engine.cycle_deg
    bins = SETTINGS.folded_bins
    sensor = shown.profile.sum(axis=(0, 2)).argmax()
    channel, values = question.channels[sensor], shown.values[:, sensor]
    level_db = log_mel(question.windows.signals[shown.index, sensor], mel)
    if values.shape[2] == 1:
        values = values * softmax(level_db * np.log(10) / 10, axis=2)
    elif len(values) >= SETTINGS.min_folded_windows:
        values = values / (values.mean(axis=(0, 1)) + 1e-30)
    frames_s = np.arange(values.shape[2]) * mel.hop / mel.rate_hz
    time_s = question.windows.start_s[shown.index, None] + frames_s + channel.start_s - channel.delay_s
    number, angle_deg = np.divmod(cycles.track.angle_at(time_s), cycle_deg)
    inside = (angle_deg * bins // cycle_deg)[..., None] == np.arange(bins)
    inside &= np.isin(number, cycles.numbers)[..., None]
    counts = inside.sum(axis=(0, 1))
    if (filled := counts > 0).sum() < 3 or shown.empty:
        return None
    middles_deg = (np.arange(bins) + 0.5) * cycle_deg / bins

    def folded(image: np.ndarray) -> np.ndarray:
        """A speed in step with the frame rate leaves some bins empty. They are interpolated."""
        means = (image @ inside[..., filled].astype(np.float32)).sum(axis=0) / counts[filled]
        return np.array([np.interp(middles_deg, middles_deg[filled], row, period=cycle_deg) for row in means])

    blur_deg = 6 * cycles.mean_rpm * mel.fft_size / 2 / mel.rate_hz
    return FoldedMap(cycles, middles_deg, folded(level_db), folded(values), blur_deg)


@dataclass(frozen=True, eq=False)
class Deletion:
    """Deletion curves (Petsiuk and others, 2018): the part of the evidence left at each fraction in `DELETED`."""

    by_map: np.ndarray
    """With the map's highest cells replaced first."""
    at_random: np.ndarray

    @property
    def areas(self) -> tuple[float, float]:
        """Under each curve."""
        return float(np.trapezoid(self.by_map, DELETED)), float(np.trapezoid(self.at_random, DELETED))

    @property
    def beats_random(self) -> bool:
        return self.areas[0] < self.areas[1] - SETTINGS.deletion_margin


def deletion_curves(pairs: Perturbation, shown: Map) -> Deletion | None:
    """None if there is no evidence to delete."""
    if pairs.total_evidence <= 0 or shown.empty:
        return None
    cell, generator = pairs.cell, np.random.default_rng(0)
    heights = _mean_by_cell(shown.profile[np.searchsorted(shown.index, pairs.index)], cell)

    def curve(heights: np.ndarray) -> np.ndarray:
        flat = heights.reshape(len(heights), -1)
        rank = np.lexsort([generator.random(flat.shape), -flat]).argsort().reshape(heights.shape)
        masks = rank < np.round(DELETED * flat.shape[1])[:, None, None, None]
        return 1 - pairs.falls(pairs.score(masks[..., cell])).mean(axis=1) / pairs.total_evidence

    by_map = curve(heights)
    return Deletion(by_map, np.mean([curve(0 * heights) for _ in range(SETTINGS.random_orders)], axis=0))


def randomisation_correlation(pairs: Perturbation, shown: Map) -> float | None:
    """The model randomisation test (Adebayo and others, 2018). None for an empty map or a model without weights.

    It correlates the mean map with that of the same model after each weight array is shuffled. A map that
    survives this shows the signal, not what the model learnt.
    """
    question = pairs.question
    if shown.empty or (estimator := question.probe.randomised()) is None:
        return None
    untrained = question.rescored(model=replace(question.model, estimator=estimator))
    other = make_map(replace(pairs, question=untrained), shown.method, shown.layer)
    means = [_mean_by_cell(each.profile.mean(axis=0), pairs.cell).ravel() for each in (shown, other)]
    return float(np.corrcoef(means)[0, 1]) if min(map(np.ptp, means)) > 0 else 0.0


def _mean_by_cell(profile: np.ndarray, cell: np.ndarray) -> np.ndarray:
    _, starts, counts = np.unique(cell, return_index=True, return_counts=True)
    return np.add.reduceat(profile, starts, axis=-1) / counts
