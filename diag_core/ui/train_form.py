"""The form of the Train page: model, split, device and expert settings."""

from typing import Any

import pandas as pd
import streamlit as st

from diag_core.evaluation.options import HOLD_OUT, MAX_EPOCHS, MAX_SEEDS, MAX_TRIALS, split_options
from diag_core.models import all_models, get_model
from diag_core.models.devices import available_devices
from diag_core.models.registry import DEFAULT_MODEL, RECOMMENDED_NETWORK
from diag_core.ui.widgets import choose, choose_count, choose_number, switch

PROTOCOL_TITLES = {
    "random-windows": "Random windows (within-recording)",
    "cdcfn": "CDCFN protocol (within-recording)",
    "bigrut": "BiGRUT protocol (within-recording)",
}
_HIGHEST_HZ = 200_000.0


def choose_options(records: pd.DataFrame, conditions: pd.DataFrame) -> dict[str, Any]:
    """Keywords for `train`."""
    models = {spec.name: f"{spec.title}: {spec.summary}" for spec in all_models()}
    splits = split_titles(records, conditions)
    advice = f"For a network that holds on new recordings, choose **{get_model(RECOMMENDED_NETWORK).title}**."
    first = st.container()
    second, third = st.columns(2)
    with first:
        model = choose("Model", list(models), key="architecture", describe=models.__getitem__)
        if get_model(model).input == "cycles":
            st.caption(
                f"This network is as published, and learns the sensors' mounting with the fault. {advice}"
            )
        elif model == DEFAULT_MODEL:
            st.caption(advice)
    with second:
        split = choose(
            "Hold out", list(splits), key="split", describe=splits.__getitem__,
            help="What the model never sees, and is scored on. Hold out what will differ next time: the car, "
            "the load or the day.",
        )  # fmt: skip
    with third:
        device = choose_device()
    chosen = {"model": model, "device": device}
    return chosen | split_options(split) | _expert_options(records, model)


def split_titles(records: pd.DataFrame, conditions: pd.DataFrame) -> dict[str, str]:
    """The splits that these records allow, by name."""
    return {
        "acquisition": "The records marked 'test'"
        if (records["split"] != "").any()
        else "Whole acquisitions",
        **{HOLD_OUT + name: f"Each {name} in turn" for name in conditions if conditions[name].nunique() > 1},
        **PROTOCOL_TITLES,
    }


def choose_device() -> str:
    devices = available_devices()
    device = choose("Device", list(devices), key="device", describe=devices.__getitem__)
    gpus = [name for key, name in devices.items() if key != "cpu"]
    st.caption(f"Found: {', '.join(gpus)}" if gpus else "No GPU was found, so training runs on the CPU.")
    return "auto" if device == next(iter(devices)) else device


def _expert_options(records: pd.DataFrame, model: str) -> dict[str, Any]:
    with st.expander("Expert settings"):
        with st.container(horizontal=True):
            options: dict[str, Any] = {
                "epochs": choose_count(
                    "Epochs", (1, MAX_EPOCHS), key="epochs", placeholder="The model's own"
                ),
                "seeds": choose_count("Seeds", (1, MAX_SEEDS), key="seeds", placeholder="1") or 1,
                "trials": choose_count("Tuning trials", (0, MAX_TRIALS), key="trials", placeholder="0") or 0,
                "sensor": _optional("Sensor", ["vibration", "sound", "pressure"], "sensor", "All it takes"),
                "healthy": _optional(
                    "Healthy label", list(records["label"].unique()), "healthy", "By its name"
                ),
            }
        refit = model == DEFAULT_MODEL and bool((records["split"] == "").all())
        options["refit"] = switch("After scoring, learn from all the records", key="refit", default=refit)
        st.caption("For log-mel models")
        with st.container(horizontal=True):
            return options | {
                "window_s": choose_number("Window (s)", (0.25, 60.0), key="window", placeholder="2"),
                "rate_hz": choose_count("Sample rate (Hz)", (100, 400_000), key="rate", placeholder="16000"),
                "fft_size": choose_count("FFT size", (128, 65_536), key="fft", placeholder="1024"),
                "low_hz": choose_number("Lowest band (Hz)", (0.0, _HIGHEST_HZ), key="low", placeholder="20"),
                "high_hz": choose_number(
                    "Highest band (Hz)", (1.0, _HIGHEST_HZ), key="high", placeholder="Half the rate"
                ),
            }


def _optional(label: str, names: list[str], key: str, otherwise: str) -> str | None:
    return choose(label, ["", *names], key=key, describe=lambda name: name or otherwise) or None
