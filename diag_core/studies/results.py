"""A finished study."""

from pydantic import BaseModel, ConfigDict

from diag_core.evaluation import Scorecard
from diag_core.studies.study_file import Study


class Cell(BaseModel):
    """One point of the grid, with its runs over folds and seeds."""

    model_config = ConfigDict(frozen=True)
    axes: dict[str, str]
    scorecard: Scorecard
    footprint: dict[str, float]


class StudyResult(BaseModel):
    model_config = ConfigDict(frozen=True)
    study: Study
    cells: tuple[Cell, ...]
    failures: tuple[str, ...]
    versions: dict[str, str]

    @property
    def simulated(self) -> bool:
        return any(cell.scorecard.simulated for cell in self.cells)

    @property
    def axes(self) -> list[str]:
        """The model, the split, and whatever else varies."""
        return [
            name
            for name in self.cells[0].axes
            if name in ("model", "split") or len({cell.axes[name] for cell in self.cells}) > 1
        ]

    def name(self, cell: Cell, without: str = "") -> str:
        return ", ".join(
            cell.axes[axis] if axis in ("model", "split") else f"{axis} {cell.axes[axis]}"
            for axis in self.axes
            if axis != without
        )

    @property
    def best(self) -> Cell:
        """The most accurate cell, of those with held-out recordings if there are any."""
        return max(
            self.cells, key=lambda c: (not c.scorecard.within_recording, c.scorecard.scores["accuracy"])
        )

    @property
    def cautions(self) -> list[str]:
        cautions = [caution for cell in self.cells for caution in cell.scorecard.notes]
        if any(cell.scorecard.within_recording for cell in self.cells):
            cautions.insert(
                0,
                "Within-recording scores come from recordings that the model learnt from: expect less on the next one.",
            )
        if self.simulated:
            cautions.insert(0, "These scores come from simulated data, and say nothing about a real engine.")
        return [*dict.fromkeys(cautions), *self.failures]
