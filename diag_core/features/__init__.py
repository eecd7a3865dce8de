"""From a record to what a model sees: its sensors, their windows, and each window's features."""

from diag_core.features.sensors import sensor_channels
from diag_core.features.spec import InputSpec, Sensor, features, features_in_chunks
from diag_core.features.windows import (
    OperatingPoint,
    Windows,
    cut_windows,
    cycle_windows,
    operating_point,
)

__all__ = [
    "InputSpec",
    "OperatingPoint",
    "Sensor",
    "Windows",
    "cut_windows",
    "cycle_windows",
    "features",
    "features_in_chunks",
    "operating_point",
    "sensor_channels",
]
