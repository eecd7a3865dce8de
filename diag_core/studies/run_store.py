"""A workspace's store of finished runs and finished studies."""

import re
import time
from pathlib import Path

from diag_core.errors import CrankscopeError, about
from diag_core.files import replacing
from diag_core.studies.executors import Outcome, Task
from diag_core.studies.results import StudyResult
from diag_core.workspace import Workspace


class RunStore:
    """A run is stored under its task's cache key, so any study that needs the same run reuses it."""

    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.folder / "studies"

    def has(self, task: Task) -> bool:
        return self._path(task).exists()

    def outcome(self, task: Task) -> Outcome:
        return Outcome.model_validate_json(self._path(task).read_bytes())

    def save(self, task: Task, outcome: Outcome) -> None:
        with replacing(self._path(task)) as partial:
            partial.write_text(outcome.model_dump_json(), encoding="utf-8")

    def save_result(self, result: StudyResult) -> str:
        """Store a finished study, and return the name to pass to `result`."""
        title = re.sub(r"[^\w-]+", "-", result.study.title).strip("-")[:50]
        name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{title}"
        with replacing(self.folder / f"{name}.json") as partial:
            partial.write_text(result.model_dump_json(), encoding="utf-8")
        return name

    def result_names(self) -> list[str]:
        """The newest first."""
        return sorted((path.stem for path in self.folder.glob("*.json")), reverse=True)

    def result(self, name: str) -> StudyResult:
        with about(path := self.folder / f"{name}.json"):
            try:
                return StudyResult.model_validate_json(path.read_bytes())
            except ValueError as error:
                raise CrankscopeError("this study's results are damaged", "Run the study again") from error

    def _path(self, task: Task) -> Path:
        return self.folder / "runs" / f"{task.key}.json"
