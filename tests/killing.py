"""Kill the command line, the server and the worker at random moments, and check what is left.

Each function makes its kills in a new workspace below ``folder``, and raises on the first thing lost.
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from diag_core.jobs import JobQueue
from diag_core.jobs.tasks import import_queue, submit_import
from diag_core.records import read_record
from diag_core.workspace import (
    Workspace,
    back_up,
    bin_contents,
    delete_records,
    edit_records,
    empty_bin,
    import_paths,
    restore_backup,
    restore_from_bin,
)
from diag_core.workspace.rig_choices import Choices
from diag_core.workspace.uploads import open_path
from tests.files import RIG, holdings, write_tree, write_wav

ROOT = Path(__file__).parents[1]
PATIENCE_S = 180


def write_sets(folder):
    for name in ("first", "second"):
        files = dict.fromkeys(f"{label}/{take}.wav" for label in (f"{name} good", "bad") for take in "abc")
        write_tree(folder / name, files | {"rig.toml": RIG.format(len(name))})


def chores(workspace, folder):
    """Every kind of change, as steps that each should happen whole or not at all."""

    def ids():
        return list(workspace.records().index)

    def binned():
        return [item.id for item in bin_contents(workspace)]

    return [
        lambda: import_paths(workspace, [folder / "first"]),
        lambda: edit_records(workspace, {key: {"label": "edited", "load": "50"} for key in ids()}),
        lambda: back_up(workspace, workspace.folder / "all.zip"),
        lambda: import_paths(workspace, [folder / "second"]),
        lambda: delete_records(workspace, ids()[3:9]),
        lambda: restore_from_bin(workspace, binned()[:2]),
        lambda: empty_bin(workspace, binned()[:2]),
        lambda: restore_backup(workspace, workspace.folder / "all.zip"),
        lambda: import_paths(workspace, [folder / "second"]),
    ]


def state(workspace):
    binned = sorted(item.id for item in bin_contents(workspace) if read_record(workspace.store_path(item.id)))
    return holdings(workspace), binned, (workspace.folder / "all.zip").exists()


def kill_commands(folder, kills, random):
    """Each kill falls in a step chosen at random. Returns how many came before their step took effect."""
    write_sets(folder)
    undisturbed = Workspace(folder / "undisturbed")
    states, lasted_s, early = [state(undisturbed)], [], 0
    for chore in chores(undisturbed, folder):
        started_s = time.monotonic()
        chore()
        lasted_s.append(time.monotonic() - started_s)
        states.append(state(undisturbed))
    for kill in range(kills):
        command = [sys.executable, "-m", __name__, folder, folder / str(kill)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
            step = random.randrange(len(lasted_s))
            for _ in range(step + 1):
                assert process.stdout.readline()
            time.sleep(random.uniform(0, lasted_s[step]))
            process.kill()
            done = step + len(process.stdout.readlines())
        workspace = Workspace(folder / str(kill))
        found = state(workspace)
        assert found in states[done : done + 2], f"kill {kill} spoilt step {done}"
        early += found == states[done]
        for chore in chores(workspace, folder)[done + (found != states[done]) :]:
            chore()
        assert state(workspace) == states[-1], f"the work could not go on after kill {kill}"
    return early


def wait_for(queue, ready):
    """The newest job, once it is ``ready`` or has ended. Looking restarts a dead worker, as a page does."""
    deadline_s = time.monotonic() + PATIENCE_S
    while not (jobs := queue.jobs()) or (jobs[0].active and not ready(jobs[0])):
        assert time.monotonic() < deadline_s, jobs
        time.sleep(0.03)
    return jobs[0]


def kill_worker(queue):
    """Kill this process's own worker on ``queue``, and return whether there was one."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if child.cmdline()[-2:] == [str(queue.workspace_folder), queue.lane]:
                child.kill()
                child.wait()
                return True
    return False


def write_batch(folder):
    """Records that take a moment to import, and what the workspace should then hold."""
    for n in range(30):
        write_wav(folder / "batch" / ("bad", "good")[n % 2] / f"take {n}.wav", seconds=20)
    started_s = time.monotonic()
    import_paths(undisturbed := Workspace(folder / "undisturbed"), [folder / "batch"])
    return time.monotonic() - started_s, holdings(undisturbed)


def kill_import_workers(folder, kills, random):
    """Returns how many kills came before the import was entered."""
    (lasted_s, expected), early = write_batch(folder), 0
    for kill in range(kills):
        queue = import_queue(workspace := Workspace(folder / str(kill)))
        submit_import(workspace, "Batch", open_path(workspace, str(folder / "batch")), Choices())
        wait_for(queue, lambda job: job.message != "Starting" and job.state == "running")
        time.sleep(random.uniform(0, lasted_s))
        kill_worker(queue)
        assert holdings(workspace) in (([], {}), expected)
        early += workspace.records().empty
        job = wait_for(queue, lambda job: False)
        assert (job.state, holdings(workspace)) == ("done", expected), job.message
    return early


def kill_servers(folder, kills, random, browser):
    """Each kill falls while the page starts or follows an import. Returns how many fell before it ended."""
    from tests.browser.driver import Tab, serving
    from tests.browser.test_records import fill

    (lasted_s, expected), early = write_batch(folder), 0
    for kill in range(kills):
        queue = import_queue(workspace := Workspace(folder / str(kill)))
        with serving(workspace.folder) as address:  # which ends with a kill
            tab = Tab(browser, address).open()
            fill(tab, "Or a folder or file on this machine", folder / "batch")
            tab.page.get_by_role("button", name="Store without a rig").click()
            time.sleep(random.uniform(0, 3 * lasted_s))
        tab.page.close()
        early += workspace.records().empty
        if queue.jobs():
            assert wait_for(queue, lambda job: False).state == "done"
        assert holdings(workspace) == (expected if queue.jobs() else ([], {}))
    return early


def kill_trainings(folder, kills, random, epochs, model="cnn"):
    """All kills fall in one training, which must end with the undisturbed weights.

    Returns the most epochs that had been reported and not yet saved.
    """
    from diag_core.evaluation import train
    from diag_core.jobs.tasks import train_task
    from diag_core.models.checkpoint import load_model
    from tests.tasks import tone_manifest

    workspace = Workspace(folder / "workspace")
    ids = [item.id for item in import_paths(workspace, [tone_manifest(folder / "tones")]).imported]
    queue, options = JobQueue(workspace.folder, "train"), {"model": model, "epochs": epochs}
    job_id = queue.submit("Training", train_task, ids=ids, name="killed", options=options)

    def epochs_done(job):
        return sum(map(len, job.details.get("losses", {}).values()))

    def epochs_saved():
        return sum(len(np.load(path)["arr_1"]) for path in queue.saves(job_id).glob("*.npz"))

    most_lost = 0
    for fraction in sorted(random.uniform(0.05, 0.8) for _ in range(kills)):
        wait_for(
            queue,
            lambda job, fraction=fraction: job.fraction > fraction and any(queue.saves(job_id).glob("*.npz")),
        )
        time.sleep(random.uniform(0, 0.3))
        assert kill_worker(queue), "the training ended before the kill: give it more epochs"
        before, saved = queue.get(job_id), epochs_saved()
        if queue.jobs()[0].state == "failed":  # three kills at one place look like a lack of memory
            queue.resume(queue.get(job_id))
        after = wait_for(queue, lambda job: job.message.startswith("Fit") and epochs_done(job))
        assert epochs_done(after) >= saved > 0
        most_lost = max(most_lost, epochs_done(before) - saved)
    job = wait_for(queue, lambda job: False)
    assert job.state == "done", job.message
    (path,) = workspace.model_files().values()
    undisturbed = train(workspace.entries(ids), **options)
    assert load_model(path).estimator.dump_state() == undisturbed.estimator.dump_state()
    return most_lost


if __name__ == "__main__":
    folder, workspace = map(Path, sys.argv[1:])
    Workspace(folder / "undisturbed").records()  # loads the libraries, so that kills fall in the work
    for chore in chores(Workspace(workspace), folder):
        print(flush=True)
        chore()
    print(flush=True)
