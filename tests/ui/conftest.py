import shutil

import pytest
from streamlit.testing.v1 import AppTest

from diag_core.evaluation import train
from diag_core.jobs import JobQueue
from diag_core.resources import APP_FOLDER
from diag_core.workspace import Workspace, import_paths
from tests.tasks import tone_manifest


@pytest.fixture(scope="package")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    workspace = Workspace(folder / "workspace")
    import_paths(workspace, [tone_manifest(folder / "tones")])
    training = train(workspace.entries(workspace.records().index), model="knn", window_s=0.5)
    for name in ("first", "second"):
        training.save(workspace.model_path(name))
    return workspace.folder


@pytest.fixture
def workspace(filled, own_workspace, monkeypatch):
    """Eight tones and two models. Jobs stay in their queues, since no worker starts."""
    monkeypatch.setattr(JobQueue, "_start_worker", lambda queue: None)
    return Workspace(shutil.copytree(filled, own_workspace))


@pytest.fixture
def visit(workspace):
    """Open a page in a new session, as a link or a refresh does."""

    def run(name, /, **query):
        page = AppTest.from_file(str(APP_FOLDER / "app.py"), default_timeout=120)
        page.switch_page(f"pages/{name}.py").query_params.update(query)
        return page.run()

    return run
