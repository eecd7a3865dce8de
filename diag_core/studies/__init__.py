"""Grids of runs: their file, their plan, the local and Dask executors, and their results."""

from diag_core.studies.planning import StudyPlan, plan_study
from diag_core.studies.results import StudyResult
from diag_core.studies.running import estimate_plan, run_plan, run_study
from diag_core.studies.study_file import Study, load_study, ready_studies, study_to_toml

__all__ = [
    "Study",
    "StudyPlan",
    "StudyResult",
    "estimate_plan",
    "load_study",
    "plan_study",
    "ready_studies",
    "run_plan",
    "run_study",
    "study_to_toml",
]
