"""Typical engines to start a rig file from. Their figures are plausible for the kind, not a maker's."""

from diag_core.engine.spec import Engine, Valves

PRESETS: dict[str, Engine] = {
    "Six-cylinder truck diesel": Engine(
        cylinders=6,
        firing_order=(1, 5, 3, 6, 2, 4),
        reference_cylinder=6,
        bore_mm=126,
        stroke_mm=155,
        rod_mm=253,
        compression_ratio=17,
        rpm_range=(600, 2200),
        valves=Valves(intake_open_deg=700, intake_close_deg=210, exhaust_open_deg=490, exhaust_close_deg=40),
    ),
    "Four-cylinder petrol car": Engine(
        cylinders=4,
        firing_order=(1, 3, 4, 2),
        bore_mm=82,
        stroke_mm=75.5,
        rod_mm=130,
        compression_ratio=11,
        rpm_range=(650, 6000),
        valves=Valves(intake_open_deg=708, intake_close_deg=228, exhaust_open_deg=492, exhaust_close_deg=14),
    ),
    "Single-cylinder petrol": Engine(
        cylinders=1,
        bore_mm=68,
        stroke_mm=54,
        rod_mm=84,
        compression_ratio=8.5,
        rpm_range=(1000, 4000),
        valves=Valves(intake_open_deg=705, intake_close_deg=225, exhaust_open_deg=495, exhaust_close_deg=15),
    ),
    "Single-cylinder two-stroke": Engine(
        cylinders=1,
        strokes=2,
        bore_mm=54,
        stroke_mm=54.5,
        rod_mm=105,
        compression_ratio=12,
        rpm_range=(1500, 9000),
    ),
    "V8 petrol": Engine(
        cylinders=8,
        firing_order=(1, 8, 4, 3, 6, 5, 7, 2),
        bore_mm=101.6,
        stroke_mm=88.4,
        rod_mm=144.8,
        compression_ratio=9.5,
        rpm_range=(550, 5500),
        valves=Valves(intake_open_deg=700, intake_close_deg=240, exhaust_open_deg=480, exhaust_close_deg=20),
    ),
}
