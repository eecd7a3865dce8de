"""The shift of an impact between the coarse mean envelopes that a model stores."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter1d

from diag_core.signals.events import mean_envelope_shift_deg

OTHERS_DEG = (40, 90, 330, 450, 570)


def log_envelopes(angle_deg, gain=1.0, tdc_error_deg=0.0):
    """(band, cell): impacts that decay over 4°, their power smoothed and averaged in cells of 2° as a model's is."""
    fine_deg, power = np.arange(0, 720, 0.05), 1.0
    for start_deg, strength in [(angle_deg, gain), *((other, 1.0) for other in OTHERS_DEG)]:
        power = power + 100 * strength * np.exp(-((fine_deg - start_deg - tdc_error_deg) % 720) / 4)
    return np.log([uniform_filter1d(power, 40, mode="wrap").reshape(360, -1).mean(axis=1)] * 3)


@pytest.mark.parametrize(("angle_deg", "tdc_deg"), [(210.3, 1.2), (718.9, 1.2), (210.3, -6)])
@pytest.mark.parametrize(("shift_deg", "gain"), [(-5.1, 4), (-1.7, 1), (0, 0.3), (2.5, 1), (7.8, 0.25)])
def test_the_shift_depends_on_neither_the_strength_nor_an_error_of_tdc(angle_deg, tdc_deg, shift_deg, gain):
    before, after = log_envelopes(angle_deg), log_envelopes(angle_deg + shift_deg, gain, tdc_deg)
    found_deg = mean_envelope_shift_deg(before, after, angle_deg, 14, 720, 1200)
    assert found_deg == pytest.approx(shift_deg, abs=1)  # half a cell


@pytest.mark.parametrize("after", [log_envelopes(210, gain=0), np.zeros((3, 360))])
def test_an_impact_that_has_gone_has_no_shift(after):
    assert mean_envelope_shift_deg(log_envelopes(210), after, 210, 14, 720, 1200) is None
