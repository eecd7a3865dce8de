"""A finished study."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from diag_core.errors import CrankscopeError, suggest
from diag_core.scoring import Scorecard
from diag_core.studies.study_file import Study
from diag_core.words import count

if TYPE_CHECKING:
    import pandas as pd
    import plotly.graph_objects as go


class Cell(BaseModel):
    """One point of the grid, with its runs over folds and seeds."""

    model_config = ConfigDict(frozen=True)
    axes: dict[str, str]
    scorecard: Scorecard
    footprint: dict[str, float]


class StudyResult(BaseModel):
    """The scores of a finished study.

    Attributes
    ----------
    study : Study
        What was run.
    cells : tuple of Cell
        One for each point of the grid, with its scorecard.
    failures : tuple of str
        Why any run was left out.
    versions : dict
        The versions of Crankscope and its libraries.
    """

    model_config = ConfigDict(frozen=True)
    study: Study
    cells: tuple[Cell, ...]
    failures: tuple[str, ...]
    versions: dict[str, str]

    def __repr__(self) -> str:
        best = self.best.scorecard
        marks = ", within-recording" * best.within_recording + ", simulated" * self.simulated
        return (
            f"<StudyResult {self.study.title!r}: {count(len(self.cells), 'cell')}, "
            f"best {best.scores['accuracy']:.1%} ({self.name(self.best)}{marks})>"
        )

    __str__ = __repr__

    def to_frame(self) -> "pd.DataFrame":
        """The scores as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each cell: each metric's mean and standard deviation over seeds, and accuracy's 95% interval.
        """
        from diag_core.studies.tables import summary_table

        return summary_table(self)

    def plot(self, by: str | None = None) -> "go.Figure":
        """Plot accuracy along one axis of the grid.

        Parameters
        ----------
        by : str, optional
            An axis that varies, such as ``"snr_db"``, or ``"fold"``. By default the first that varies, and the
            model where nothing else does.

        Returns
        -------
        plotly.graph_objects.Figure
        """
        from diag_core.studies.report import study_figures

        figures = study_figures(self)
        if by and by not in figures:
            raise CrankscopeError(f"this study has no plot by '{by}'", suggest(by, figures))
        return figures[by or next(iter(figures))]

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
        if any(run.stacked for cell in self.cells for run in cell.scorecard.runs):
            cautions.append(
                "Runs that shared a GPU have no training time of their own. Set profile to time them."
            )
        if self.simulated:
            cautions.insert(0, "These scores come from simulated data, and say nothing about a real engine.")
        return [*dict.fromkeys(cautions), *self.failures]
