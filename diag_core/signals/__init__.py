"""Crank angle, resampling, spectra, combustion and event timing."""

from diag_core.signals.alignment import align
from diag_core.signals.anchor import Anchor, Mark, anchor_cycles
from diag_core.signals.angle_track import AngleReference, AngleTrack, Gap
from diag_core.signals.cam_timing import cam_phase
from diag_core.signals.compression import relative_compression
from diag_core.signals.cycles import POINTS, Cycles, Dropped, cut_cycles, save_cycles
from diag_core.signals.envelope import envelope
from diag_core.signals.instantaneous_speed import cylinder_contributions, speed_ripple
from diag_core.signals.spectra import angle_frequency_map, order_map, spectrum
from diag_core.signals.synchronous import sample_cycles, with_envelopes
from diag_core.signals.torsion import torsional_vibration

__all__ = [
    "POINTS",
    "Anchor",
    "AngleReference",
    "AngleTrack",
    "Cycles",
    "Dropped",
    "Gap",
    "Mark",
    "align",
    "anchor_cycles",
    "angle_frequency_map",
    "cam_phase",
    "cut_cycles",
    "cylinder_contributions",
    "envelope",
    "order_map",
    "relative_compression",
    "sample_cycles",
    "save_cycles",
    "spectrum",
    "speed_ripple",
    "torsional_vibration",
    "with_envelopes",
]
