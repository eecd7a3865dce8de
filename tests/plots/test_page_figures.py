"""The downloads of the figures that only a page draws. conftest.py checks the others where tests make them."""

from types import SimpleNamespace as Stub

import numpy as np
import pytest

from diag_core.plots import combustion, cycle, explanation, health, scores, spectra
from diag_core.signals import align
from diag_core.signals.combustion import analyse_combustion, find_tdc
from diag_core.signals.instantaneous_speed import cylinder_contributions, speed_ripple
from diag_core.signals.spectra import angle_frequency_map, order_map, spectrum
from diag_core.simulation import Scenario, simulate
from tests.plots.downloads import check_download

RANDOM = np.random.default_rng(0).random((3, 4))


def recorded(**settings):
    return simulate(Scenario(seconds=1, channels=("vibration", "pressure", "wheel"), **settings)).record


@pytest.fixture(scope="module")
def cycles():
    return align(recorded())


def test_the_cycle_pages_figures(cycles):
    channel, orders = cycles.record.channel("vibration"), order_map(cycles, "vibration", 12)
    by_frequency = cycle.frequency_row(angle_frequency_map(cycles, "vibration", 36), channel, False)
    for figure in (
        spectra.spectrum_figure(spectrum(channel), channel, log_frequency=True, simulated=True),
        spectra.mel_figure(np.arange(4.0), np.array([50.0, 90, 200]), RANDOM, channel, True),
        spectra.order_spectrum_figure(orders, channel, 3, True),
        spectra.order_map_figure(orders, channel, 3, True),
        cycle.over_engine([by_frequency, cycle.ripple_row(speed_ripple(cycles))], cycles, None),
        cycle.contribution_figure(cylinder_contributions(cycles), True),
    ):
        check_download(figure)


def test_the_combustion_pages_figures_with_an_overlay(cycles):
    motored = recorded(motored=True)
    fired, others = analyse_combustion(cycles), [analyse_combustion(align(motored))]
    for figure in (
        combustion.burn_figure(fired, 1, others),
        combustion.pv_figure(fired, None, others),
        combustion.by_cycle_figure(fired, others),
        combustion.tdc_figure(find_tdc(motored)),
    ):
        check_download(figure)


def test_a_health_checks_picture():
    series = [
        Stub(x=[1, 2, 2], y=RANDOM[n, :3], name="a", style=s, stands_out=False)
        for n, s in enumerate(["bars", "line"])
    ]
    picture = Stub(x_title="x", y_title="y", series=series, ordinary=(0, 1), limit=2, in_angle=False)
    check_download(health.health_figure(picture, Stub(record=Stub(simulated=True))))


def test_the_figures_of_a_networks_training_and_attention():
    question = Stub(classes="abcd", channels=[Stub(key="vibration"), Stub(key="sound")])
    found, origins = Stub(question=question, simulated=True), [Stub(name=n, label=n) for n in "aab"]
    scorecard = Stub(origins=origins, classes=["a", "b"], simulated=True)
    attention = Stub(
        channel_weights={"1": RANDOM[:2], "2": RANDOM[1:]}, branch_sensors=(slice(1), slice(1, 2))
    )
    run = Stub(embedding=[(at, *RANDOM[at, :2]) for at in range(3)], origin=range(3))
    for figure in (
        scores.loss_figure({"one": [3.0, 2.0, 1.5], "two": [3.1, 1.0]}),
        scores.embedding_figure(scorecard, run, "label"),
        explanation.matrix_figure(found, RANDOM),
        explanation.channel_weights_figure(found, attention),
    ):
        check_download(figure)
