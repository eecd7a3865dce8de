"""Crank angle from encoders, toothed wheels, cams, single pulses and the compression stroke."""

from diag_core.signals.crank.compression import decode_pressure
from diag_core.signals.crank.decode import PULSE, decode_cam, decode_crank
from diag_core.signals.crank.flywheel import with_flywheel
from diag_core.signals.crank.pattern import ToothGuess, guess_teeth
from diag_core.signals.crank.phase import settle_phase

__all__ = [
    "PULSE",
    "ToothGuess",
    "decode_cam",
    "decode_crank",
    "decode_pressure",
    "guess_teeth",
    "settle_phase",
    "with_flywheel",
]
