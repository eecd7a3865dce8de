"""Crankscope: engine fault diagnosis in crank angle.

Every name here is defined in `diag_core` and imported on first use, so importing this package takes milliseconds.

Examples
--------
>>> import crankscope as cs
>>> cycles = cs.align(cs.read("healthy.flac", rig="rig.toml"))
>>> cycles.absolute
True
"""

TYPE_CHECKING = False  # type checkers know this name, and importing it from `typing` is slow

# The API reference lists the names in this order. Add a new one to the imports below too.
_DEFINITIONS = {
    "PRESETS": "diag_core.engine:PRESETS",
    "Rig": "diag_core.engine:Rig",
    "load_rig": "diag_core.engine:load_rig",
    "Record": "diag_core.records:Record",
    "read": "diag_core.records:read_record",
    "check_record": "diag_core.quality:check_record",
    "check_wheel": "diag_core.quality:check_wheel",
    "propose_rig": "diag_core.quality:propose_rig",
    "Cycles": "diag_core.signals:Cycles",
    "align": "diag_core.signals:align",
    "Mark": "diag_core.signals:Mark",
    "anchor_cycles": "diag_core.signals:anchor_cycles",
    "spectrum": "diag_core.signals:spectrum",
    "order_map": "diag_core.signals:order_map",
    "cylinder_contributions": "diag_core.signals:cylinder_contributions",
    "relative_compression": "diag_core.signals:relative_compression",
    "cam_phase": "diag_core.signals:cam_phase",
    "torsional_vibration": "diag_core.signals:torsional_vibration",
    "analyse_combustion": "diag_core.signals.combustion:analyse_combustion",
    "analyse_events": "diag_core.signals.events:analyse_events",
    "health": "diag_core.health:check_health",
    "Health": "diag_core.health:Health",
    "measure": "diag_core.campaign:measure",
    "fit_sweep": "diag_core.campaign.sweep:fit_sweep",
    "Sweep": "diag_core.campaign.sweep:Sweep",
    "compare": "diag_core.campaign.comparison:compare",
    "Comparison": "diag_core.campaign.comparison:Comparison",
    "train": "diag_core.evaluation:train",
    "Model": "diag_core.models.model:Model",
    "load_model": "diag_core.models.checkpoint:load_model",
    "Prediction": "diag_core.models.prediction:Prediction",
    "Scorecard": "diag_core.scoring:Scorecard",
    "Diagnosis": "diag_core.diagnosis:Diagnosis",
    "Explanation": "diag_core.explain:Explanation",
    "CrankscopeClassifier": "diag_core.evaluation.sklearn_classifier:CrankscopeClassifier",
    "ModelSpec": "diag_core.models:ModelSpec",
    "register": "diag_core.models:register",
    "Study": "diag_core.studies:Study",
    "run_study": "diag_core.studies:run_study",
    "Workspace": "diag_core.workspace:Workspace",
    "import_paths": "diag_core.workspace:import_paths",
    "engines": "diag_core.workspace.histories:list_engines",
    "history": "diag_core.workspace.histories:engine_history",
    "History": "diag_core.history:History",
    "Logbook": "diag_core.history:Logbook",
    "edit_logbook": "diag_core.workspace.logbooks:edit_logbook",
    "mark_stretch": "diag_core.workspace.stretches:mark_stretch",
    "watch": "diag_core.workspace.watching:watch",
    "Scenario": "diag_core.simulation:Scenario",
    "Faults": "diag_core.simulation:Faults",
    "simulate": "diag_core.simulation:simulate",
    "write_campaign": "diag_core.simulation:write_campaign",
    "CrankscopeError": "diag_core.errors:CrankscopeError",
    "AmbiguousSpeedError": "diag_core.errors:AmbiguousSpeedError",
}
__all__ = list(_DEFINITIONS)

if TYPE_CHECKING:
    from diag_core.campaign import measure as measure
    from diag_core.campaign.comparison import Comparison as Comparison
    from diag_core.campaign.comparison import compare as compare
    from diag_core.campaign.sweep import Sweep as Sweep
    from diag_core.campaign.sweep import fit_sweep as fit_sweep
    from diag_core.diagnosis import Diagnosis as Diagnosis
    from diag_core.engine import PRESETS as PRESETS
    from diag_core.engine import Rig as Rig
    from diag_core.engine import load_rig as load_rig
    from diag_core.errors import AmbiguousSpeedError as AmbiguousSpeedError
    from diag_core.errors import CrankscopeError as CrankscopeError
    from diag_core.evaluation import train as train
    from diag_core.evaluation.sklearn_classifier import CrankscopeClassifier as CrankscopeClassifier
    from diag_core.explain import Explanation as Explanation
    from diag_core.health import Health as Health
    from diag_core.health import check_health
    from diag_core.history import History as History
    from diag_core.history import Logbook as Logbook
    from diag_core.models import ModelSpec as ModelSpec
    from diag_core.models import register as register
    from diag_core.models.checkpoint import load_model as load_model
    from diag_core.models.model import Model as Model
    from diag_core.models.prediction import Prediction as Prediction
    from diag_core.quality import check_record as check_record
    from diag_core.quality import check_wheel as check_wheel
    from diag_core.quality import propose_rig as propose_rig
    from diag_core.records import Record as Record
    from diag_core.records import read_record
    from diag_core.scoring import Scorecard as Scorecard
    from diag_core.signals import Cycles as Cycles
    from diag_core.signals import Mark as Mark
    from diag_core.signals import align as align
    from diag_core.signals import anchor_cycles as anchor_cycles
    from diag_core.signals import cam_phase as cam_phase
    from diag_core.signals import cylinder_contributions as cylinder_contributions
    from diag_core.signals import order_map as order_map
    from diag_core.signals import relative_compression as relative_compression
    from diag_core.signals import spectrum as spectrum
    from diag_core.signals import torsional_vibration as torsional_vibration
    from diag_core.signals.combustion import analyse_combustion as analyse_combustion
    from diag_core.signals.events import analyse_events as analyse_events
    from diag_core.simulation import Faults as Faults
    from diag_core.simulation import Scenario as Scenario
    from diag_core.simulation import simulate as simulate
    from diag_core.simulation import write_campaign as write_campaign
    from diag_core.studies import Study as Study
    from diag_core.studies import run_study as run_study
    from diag_core.workspace import Workspace as Workspace
    from diag_core.workspace import import_paths as import_paths
    from diag_core.workspace.histories import engine_history, list_engines
    from diag_core.workspace.logbooks import edit_logbook as edit_logbook
    from diag_core.workspace.stretches import mark_stretch as mark_stretch
    from diag_core.workspace.watching import watch as watch

    engines = list_engines
    history = engine_history
    health = check_health
    read = read_record
    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            from importlib.metadata import version

            return version(__name__)
        if name not in _DEFINITIONS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from pkgutil import resolve_name

        return resolve_name(_DEFINITIONS[name])

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
