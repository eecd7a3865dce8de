"""A short stretch of a channel at another rate, to listen to or to take a log-mel of."""

from dataclasses import replace

import numpy as np

from diag_core.errors import CrankscopeError
from diag_core.records.record import Channel
from diag_core.signals.spans import Span, sample_range, sample_times
from diag_core.signals.spectra import FEWEST_SAMPLES

MIN_SECONDS, MAX_SECONDS = 0.1, 30.0
MAX_SAMPLES = 1 << 23


def excerpt(channel: Channel, span: Span | None, rate_hz: float) -> Channel:
    """The first `MAX_SECONDS` of ``span`` at ``rate_hz``, less its mean, with missing samples silent."""
    import soxr

    own_hz = channel.require_rate_hz()
    start, stop = sample_range(channel, span)
    samples = channel.read(start, min(stop, start + min(int(MAX_SECONDS * own_hz), MAX_SAMPLES)))
    known = np.isfinite(samples)
    if known.sum() < max(MIN_SECONDS * own_hz, FEWEST_SAMPLES):
        raise CrankscopeError(
            f"channel '{channel.key}' holds too little here to be heard", f"Choose at least {MIN_SECONDS:g} s"
        )
    centred = np.where(known, samples - samples[known].mean(), 0).astype(np.float32)
    return replace(
        channel,
        samples=soxr.resample(centred, own_hz, rate_hz),
        rate_hz=rate_hz,
        scale=1.0,
        offset=0.0,
        start_s=float(sample_times(channel, np.array([start]))[0]),
        time_s=None,
    )
