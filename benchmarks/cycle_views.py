"""What the Cycle page's views cost on the server, and how long a zoom takes from click to picture.

python -m benchmarks.cycle_views [--gigabytes 2]
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import soundfile

from benchmarks.timing import print_table, side_by_side
from diag_core.plots.cycle import cycle_figure, frequency_row, image_row, over_engine, ripple_row
from diag_core.plots.spectra import order_map_figure, spectrum_figure
from diag_core.signals import align
from diag_core.signals.instantaneous_speed import speed_ripple
from diag_core.signals.spectra import MAP_CYCLES, angle_frequency_map, order_map, spectrum
from diag_core.signals.synchronous import cycle_image, sample_cycles, take_cycles, with_envelopes
from diag_core.simulation import Scenario, simulate
from diag_core.workspace import Workspace, import_paths, load_demo
from tests.browser.driver import Tab, chromium, serving

RATE_HZ, CHANNELS, BLOCK = 51_200, 4, 1 << 20
CLICK_AND_WAIT = """async button => {
    const plot = () => document.querySelector(".js-plotly-plot");
    const start = () => plot()?._fullLayout?.xaxis.range[0];
    const frame = () => new Promise(requestAnimationFrame);
    const [before, clicked] = [start(), performance.now()];
    document.querySelector(`.st-key-${button} button`).click();
    while ([before, undefined].includes(start())) await frame();
    await frame();
    return [performance.now() - clicked, plot()._fullData.map(trace => Math.max(...trace.y))];
}"""
ENTER_AND_WAIT = """() => {
    const drawn = () => document.querySelector(".js-plotly-plot")?._fullData?.[0]?.y?.[900];
    const [before, frame] = [drawn(), () => new Promise(requestAnimationFrame)];
    window.elapsed = new Promise(done => document.addEventListener("keydown", async () => {
        const pressed = performance.now();
        while ([before, undefined].includes(drawn())) await frame();
        await frame();
        done(performance.now() - pressed);
    }, {once: true, capture: true}));
}"""


def milliseconds(draw: Callable[[], go.Figure]) -> str:
    draw()
    return f"{1000 * side_by_side(lambda: draw().to_json())[0]:.0f}"


def angle_views() -> Iterator[tuple[str, str]]:
    whole = align(simulate(Scenario(seconds=30)).record)
    cycles, keys, channel = sample_cycles(whole), ["vibration", "sound"], whole.record.channel("vibration")
    few, numbers = sample_cycles(whole, MAP_CYCLES), np.arange(len(cycles))

    def image() -> go.Figure:
        angle_deg, values = cycle_image(cycles, channel.key)
        return over_engine([image_row(angle_deg, numbers, values, channel, False)], cycles, 6)

    views = {
        "One cycle": lambda: cycle_figure(take_cycles(whole, [100]), keys, 0, 6),
        "Mean cycle": lambda: cycle_figure(cycles, keys, None, 6),
        "Mean envelope": lambda: cycle_figure(with_envelopes(cycles), keys, None, 6),
        "All cycles": image,
        "Angle-frequency": lambda: over_engine(
            [frequency_row(angle_frequency_map(few, channel.key), channel, False)], few, 6
        ),
        "Orders": lambda: order_map_figure(order_map(whole, channel.key), channel, 3, True),
        "Speed": lambda: over_engine([ripple_row(speed_ripple(cycles))], cycles, 6),
        "Spectrum": lambda: spectrum_figure(spectrum(channel), channel, log_frequency=True, simulated=True),
    }
    return ((name, milliseconds(draw)) for name, draw in views.items())


def switches(folder: Path) -> Iterator[tuple[str, str, str]]:
    """From Enter to the new picture in Chromium, for other cycles of the demo and for its other records."""
    load_demo(Workspace(folder))
    names = Workspace(folder).records()["name"].iloc[1:6]
    with serving(folder) as address, chromium() as browser:
        for path, role, label, texts in (
            ("Cycle?view=cycle", "spinbutton", "Cycle", "23456"),
            ("Combustion?single=True", "spinbutton", "Cycle", "23456"),
            ("Cycle", "combobox", "Record", names),
            ("Combustion", "combobox", "Record", names),
        ):
            tab, times = Tab(browser, address).open(path), []
            tab.trace_names()
            for text in texts:
                box = tab.page.get_by_role(role, name=label).first
                box.click()
                box.fill(text)
                if role == "combobox":
                    box.press("ArrowDown")
                tab.settle().page.evaluate(ENTER_AND_WAIT)
                box.press("Enter")
                times.append(tab.page.evaluate("window.elapsed"))
            tab.page.close()
            yield path.partition("?")[0], label.lower(), f"{statistics.median(times):.0f}"


def zooms(folder: Path, gigabytes: float) -> Iterator[tuple[str, str, bool]]:
    """Four channels of noise with one loud sample in the middle, zoomed in on by fours in Chromium."""
    blocks = 2 * max(1, round(gigabytes * 1e9 / (8 * CHANNELS * BLOCK)))
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, (BLOCK, CHANNELS)).astype(np.float32)
    with soundfile.SoundFile(folder / "long.wav", "w", RATE_HZ, CHANNELS, "FLOAT") as file:
        for block in range(blocks):
            noise[0] = 1 if block == blocks // 2 else 0
            file.write(noise)
    import_paths(Workspace(folder / "workspace"), [folder / "long.wav"])
    with serving(folder / "workspace") as address, chromium() as browser:
        tab = Tab(browser, address).open("Cycle")
        tab.trace_names()
        length_s = blocks * BLOCK / RATE_HZ
        while length_s > 0.005:
            times = []
            for button in ("zoom_in", "zoom_out", "zoom_in", "zoom_out", "zoom_in"):
                elapsed_ms, peaks = tab.settle().page.evaluate(CLICK_AND_WAIT, button)
                times.append(elapsed_ms)
            length_s /= 4
            yield f"{length_s:.4g}", f"{statistics.median(times[::2]):.0f}", peaks == [1] * CHANNELS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    size = parser.parse_args().gigabytes
    print_table(["View of 30 s, simulated", "Record to figure (ms)"], angle_views())
    print()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["Page", "Another", "Key to picture (ms)"], switches(Path(scratch) / "demo"))
        print()
        print_table(
            [f"Span of a {size:g} GB record (s)", "Click to picture (ms)", "Impact kept"],
            zooms(Path(scratch), size),
        )
