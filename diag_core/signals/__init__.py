"""Crank angle, resampling, spectra, combustion and event timing."""

from diag_core.signals.cycles import POINTS, Cycles, Dropped, cut_cycles
from diag_core.signals.track import AngleTrack, Gap

__all__ = ["POINTS", "AngleTrack", "Cycles", "Dropped", "Gap", "cut_cycles"]
