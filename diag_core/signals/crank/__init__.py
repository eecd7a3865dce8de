"""Crank angle from encoders, toothed wheels, cams, single pulses and the compression stroke."""

from diag_core.signals.crank.decoding import decode_cam, decode_crank
from diag_core.signals.crank.flywheel import with_flywheel
from diag_core.signals.crank.learning import learn_pattern
from diag_core.signals.crank.pattern import Pattern
from diag_core.signals.crank.phase_references import resolve_phase
from diag_core.signals.crank.pressure_marks import decode_pressure
from diag_core.signals.crank.wheel import Wheel

__all__ = [
    "Pattern",
    "Wheel",
    "decode_cam",
    "decode_crank",
    "decode_pressure",
    "learn_pattern",
    "resolve_phase",
    "with_flywheel",
]
