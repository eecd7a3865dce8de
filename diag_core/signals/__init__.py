"""Crank angle, resampling, spectra, combustion and event timing."""

from diag_core.signals.alignment import align
from diag_core.signals.cycles import POINTS, Cycles, Dropped, cut_cycles
from diag_core.signals.export import save_cycles
from diag_core.signals.track import AngleTrack, Gap

__all__ = ["POINTS", "AngleTrack", "Cycles", "Dropped", "Gap", "align", "cut_cycles", "save_cycles"]
