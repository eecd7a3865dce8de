"""Labels, conditions and file names that look like markup, on the pages that show them."""

from diag_core.evaluation import train
from diag_core.workspace import Workspace, edit_records, import_paths
from diag_core.workspace.model_store import new_model_path
from tests.tasks import tone_manifest

MARKUP = '<a href="/trap">x</a> [y](/trap) ![z](/trap) :red[w] **b** $x$'
NAME = "<img src=trap> [y](trap) **b**.wav"
TRAPS = "a[href*=trap], a[*|href*=trap], img[src*=trap], .katex"


def test_markup_is_shown_and_not_obeyed(tab, tmp_path):
    workspace, folder = Workspace(), tone_manifest(tmp_path / "tones").parent
    (folder / "1-take-a.wav").rename(folder / NAME)
    (folder / "manifest.csv").write_text((folder / "manifest.csv").read_text().replace("1-take-a.wav", NAME))
    ids = [item.id for item in import_paths(workspace, [folder]).imported]
    edit_records(
        workspace, {key: {"label": MARKUP, MARKUP: f"{MARKUP}{n % 2}"} for n, key in enumerate(ids[4:])}
    )
    train(workspace.entries(ids)).save(new_model_path(workspace, MARKUP))

    for page, shown in {f"?record={ids[4]}": NAME, "Evaluate": "[y](/trap)"}.items():
        tab.open(page).see(shown)
        assert (tab.page.locator(TRAPS).count(), tab.errors()) == (0, []), page
