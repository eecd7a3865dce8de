"""What the manual of version 0.1.0 showed must keep working. Add to these lists, and never remove from them."""

import inspect
from pkgutil import resolve_name

import pytest
import typer

from diag_core import cli

NAMES = {
    "diagnosis": "diagnose evidence_sentences verdict_sentence",
    "engine": "PRESETS load_rig",
    "errors": "CrankscopeError",
    "evaluation": "evaluate train",
    "explain": "explain_record headline",
    "models": "ModelSpec all_models register",
    "models.fused": "plain_layers",
    "models.network": "Network",
    "quality": "check_record find_shortcuts overlap_groups propose_channels",
    "records": "read_lift_table read_record",
    "records.builder": "Track",
    "signals": "Cycles Mark align anchor_cycles cylinder_contributions order_map with_envelopes",
    "signals.combustion": "analyse_combustion",
    "signals.events": "analyse_events describe_events findings",
    "simulation": "Faults Scenario load_truth simulate write_campaign",
    "studies": "Study run_study",
    "studies.tables": "summary_table",
    "workspace": "Workspace back_up bin_contents delete_records import_paths restore_backup restore_from_bin",
    "workspace.verdicts": "plan_retraining settle_verdict",
}
KEYWORDS = {
    "diagnosis:diagnose": "rig",
    "explain:explain_record": "rig",
    "models:ModelSpec": "input build recipe recipe_changes space",
    "records:read_lift_table": "path firing_tdc_deg",
    "simulation:Faults": "misfiring misfire_rate",
    "simulation:Scenario": "rpm seconds channels faults",
    "studies:Study": "models splits window_s",
    "studies:run_study": "manifest",
}
ANCHORING = "mark-deg mark-event mark-cylinder anchor-to anchor-rig"
OPTIONS = {
    "serve": "no-browser port host sharing",
    "simulate": "json out seed loads acquisitions seconds",
    "inspect": "json rig",
    "import": "json rig label",
    "align": f"json rig out {ANCHORING}",
    "tdc": "json rig write",
    "combustion": "json rig report out pegging intake-bar gamma knock-band",
    "events": f"json rig baseline report {ANCHORING}",
    "models": "json",
    "train": "json rig model hold-out protocol refit trials healthy resume device out"
    " window-s rate-hz fft-size low-hz high-hz",
    "evaluate": "json rig device",
    "study": "json manifest seeds epochs hold-out scheduler plan device out report",
    "explain": "json rig against method layer tests device out report",
    "diagnose": "json rig device report",
    "export": "json out",
    "records": "json",
    "delete": "json",
    "bin": "json restore empty",
    "backup": "json out",
    "restore": "json",
}


@pytest.mark.parametrize("module", NAMES)
def test_the_names_are_where_they_were(module):
    found = resolve_name(f"diag_core.{module}")
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []


@pytest.mark.parametrize("name", KEYWORDS)
def test_the_keywords_are_accepted(name):
    assert set(KEYWORDS[name].split()) <= set(inspect.signature(resolve_name(f"diag_core.{name}")).parameters)


def test_the_commands_keep_their_options():
    commands = typer.main.get_command(cli.app).commands
    for name, options in OPTIONS.items():
        known = {option for param in commands[name].params for option in (*param.opts, *param.secondary_opts)}
        assert {f"--{option}" for option in ["workspace", *options.split()]} - known == set(), name
