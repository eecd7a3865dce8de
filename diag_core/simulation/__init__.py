"""A physics-based engine, for the demo and for tests against known truth.

A `scenario` drives each `cylinder`, whose torque turns the crank (`engine_run`). The `excitation` reaches the
sensors by `transmission`, and `recording` makes the record.
"""

from diag_core.simulation.campaigns import CAMPAIGNS, Acquisition, plan_campaign, write_campaign
from diag_core.simulation.recording import Simulation, scenario_rig, simulate
from diag_core.simulation.scenario import CHANNELS, Faults, Scenario
from diag_core.simulation.truth import Truth, load_truth

__all__ = [
    "CAMPAIGNS",
    "CHANNELS",
    "Acquisition",
    "Faults",
    "Scenario",
    "Simulation",
    "Truth",
    "load_truth",
    "plan_campaign",
    "scenario_rig",
    "simulate",
    "write_campaign",
]
