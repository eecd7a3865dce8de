"""Models of time windows: bands of frequency, and a log-mel's map folded into crank angle."""

from dataclasses import replace

import numpy as np
import pytest

from diag_core.datasets import open_entries
from diag_core.evaluation import train
from diag_core.explain import explain_record, headline, wording
from diag_core.plots.explanation import folded_figure, gallery_figure
from diag_core.signals import AngleTrack, cut_cycles
from tests.explain.one_event import record_of
from tests.tasks import tone_manifest


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    return tone_manifest(tmp_path_factory.mktemp("tones"), takes=6, seconds=1)


def test_a_classical_model_is_explained_by_the_band_of_the_tone(tones):
    """The healthy tone is at 900 Hz and the whine at 1800: the one is missing, and the other is there."""
    found = explain_record(train(tones, model="svc", window_s=0.25), tones.with_name("1-take-a.wav"))
    band_hz = found.question.spec.mel.band_hz
    tone_bands = {np.abs(band_hz - hz).argmin() for hz in (900, 1800)}
    assert found.events == [] and wording.evidence_sentence(found).startswith("The band from ")
    assert headline(found).startswith("Verdict: whine (")
    assert tone_bands & set(found.leading.positions) and tone_bands & set(found.map().shares[0].positions)
    assert len(gallery_figure(found, found.gallery(), 0).data) == 4


def test_a_map_of_frames_is_folded_onto_the_angle_at_which_they_sound(tones):
    """Five cycles a second, heard 50 ms late, with the map on the frames that sound at 195°."""
    record = record_of("healthy", 0, seconds=2.1)
    channels = [
        replace(c, spec=c.spec.changed(distance_m=None, delay_ms=50)) if c.role == "sound" else c
        for c in record.channels
    ]
    track = AngleTrack(np.array([0, 2.0]), np.array([0, 7200.0]), "made", absolute=False)
    cycles = cut_cycles(replace(record, channels=tuple(channels)), track)
    found = explain_record(train(tones, model="gru", window_s=0.5, epochs=1), cycles)
    time_s = found.question.windows.start_s[:, None] + np.arange(32) * 0.016 - 0.05
    swell = 1 + np.cos(2 * np.pi * (5 * time_s - 195 / 720))
    shown = replace(found.map(), values=swell[:, None, None].repeat(64, axis=2))
    assert found.folded(shown).peak_deg == 195 and found.folded(shown).contrast == pytest.approx(2, abs=0.1)
    assert "Folded into relative angle, it peaks at 195°" in wording.map_sentence(found, shown)


def test_real_cars_are_explained_in_relative_angle(real_data):
    with open_entries(real_data / "misfire-cars" / "manifest.csv") as entries:
        car = [entry for entry in entries if entry.conditions["car"] == entries[0].conditions["car"]]
        some = [
            entry for label in {e.label for e in car} for entry in [e for e in car if e.label == label][:2]
        ]
        found = explain_record(train(some, model="bigrut", epochs=2), entries[-1].path, rig=entries[-1].rig)
    folded = found.folded(found.map())
    assert (
        found.events == [] and not folded.cycles.absolute and folded.values.min() >= 0 < folded.values.max()
    )
    assert "TDC is not known" in folded_figure(found, found.map(), folded).layout.xaxis.title.text
