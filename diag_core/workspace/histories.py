"""The histories of the engines in a workspace or a manifest."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from diag_core.campaign import ReadingStore, measure_entries, measure_source
from diag_core.engine import Rig
from diag_core.errors import CrankscopeError, suggest
from diag_core.history import History, engine_histories
from diag_core.history.operating_points import ENGINE
from diag_core.history.wording import engine_row
from diag_core.progress import Progress, silent
from diag_core.workspace.catalog import Workspace
from diag_core.workspace.logbooks import read_logbooks

if TYPE_CHECKING:
    import pandas as pd

Source = Workspace | str | Path | None


def list_engines(
    source: Source = None, rig: Rig | str | Path | None = None, *, progress: Progress = silent
) -> "pd.DataFrame":
    """List every engine with its state, the worst first.

    Parameters
    ----------
    source : Workspace, str or Path, optional
        A workspace, or a manifest with the columns ``engine`` and ``date``. By default the user's workspace.
    rig : Rig, str or Path, optional
        For a manifest's records that come with none.
    progress : callable, optional
        Called with the fraction done and a message.

    Returns
    -------
    pandas.DataFrame
        A row for each engine: ``engine``, ``state`` (alarm, warning, not judged, learning or normal), ``severity``
        (1 is at a limit), ``alarms``, ``worst``, ``since``, ``records``, ``last`` and ``simulated``.

    Examples
    --------
    >>> import crankscope as cs
    >>> from pathlib import Path
    >>> _ = Path("fleet.csv").write_text("file,engine,date\\nhealthy.flac,truck 7,2026-03-14")
    >>> cs.engines("fleet.csv", rig="rig.toml")[["engine", "state"]].values.tolist()
    [['truck 7', 'learning']]
    """
    import pandas as pd

    return pd.DataFrame(map(engine_row, load_histories(source, rig, progress=progress)))


def engine_history(
    engine: str, source: Source = None, rig: Rig | str | Path | None = None, *, progress: Progress = silent
) -> History:
    """Judge each record of one engine against the limits at its speed and load.

    Parameters
    ----------
    engine : str
        As in its records' condition ``engine``.
    source, rig, progress
        As for `engines`. Records that have no kept readings are measured.

    Returns
    -------
    History

    Examples
    --------
    >>> import crankscope as cs
    >>> from pathlib import Path
    >>> _ = Path("fleet.csv").write_text("file,engine,date\\nhealthy.flac,truck 7,2026-03-14")
    >>> cs.history("truck 7", "fleet.csv", rig="rig.toml").trend("ivs_angle_deg", 6)["value"].round(-1).tolist()
    [210.0]
    """
    (history,) = load_histories(source, rig, engine, progress)
    return history


def load_histories(
    source: Source,
    rig: Rig | str | Path | None = None,
    engine: str | None = None,
    progress: Progress = silent,
) -> list[History]:
    """The history of ``engine``, or of every engine with the worst first."""
    if isinstance(source, str | Path):
        histories = engine_histories(measure_source(source, rig, progress=progress), {})
        require_engine([one.engine for one in histories], engine)
        return [one for one in histories if engine in (None, one.engine)]
    workspace = source or Workspace()
    ids = engine_records(workspace)
    require_engine(list(ids), engine)
    entries = workspace.entries(key for name, keys in ids.items() if engine in (None, name) for key in keys)
    measured = measure_entries(entries, ReadingStore.in_workspace(workspace.folder), progress)
    return engine_histories(measured, read_logbooks(workspace.folder))


def engine_records(workspace: Workspace) -> dict[str, list[str]]:
    """The ids of each engine's records."""
    ids: dict[str, list[str]] = {}
    with workspace.transaction() as db:
        query = "SELECT id, json_extract(conditions, ?) AS engine FROM records WHERE engine != '' ORDER BY position"
        for record_id, name in db.execute(query, (f"$.{ENGINE}",)):
            ids.setdefault(name, []).append(record_id)
    return ids


def require_engine(names: Sequence[str], engine: str | None) -> None:
    if not names:
        raise CrankscopeError("no record names its engine", "Give the records the conditions engine and date")
    if engine is not None and engine not in names:
        raise CrankscopeError(f"there is no engine '{engine}'", suggest(engine, names))
