"""The ``crankscope`` command: it names the commands, and turns bad input into one message and exit 2."""

import atexit
import gc
import io
import os
import sys

import typer

from diag_core.commands import (
    campaign_commands,
    combustion_commands,
    health,
    history_commands,
    model_commands,
    record_commands,
    serve,
    signal_commands,
    study,
    verdict_commands,
)
from diag_core.commands.common import WorkspaceOption
from diag_core.errors import CrankscopeError, about

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def crankscope(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Engine fault diagnosis in crank angle. With no command, starts the workbench."""
    if context.invoked_subcommand is None:
        serve.serve()


app.command("serve")(serve.serve)
app.command("inspect")(record_commands.inspect)
app.command("import")(record_commands.import_)
app.command("simulate")(record_commands.simulate)
app.command("align")(signal_commands.align)
app.command("models")(model_commands.models)
app.command("train")(model_commands.train)
app.command("evaluate")(model_commands.evaluate)
app.command("study")(study.study)
app.command("explain")(model_commands.explain)
app.command("health")(health.health)
app.command("diagnose")(model_commands.diagnose)
app.command("confirm")(verdict_commands.confirm)
app.command("retrain")(verdict_commands.retrain)
app.command("export")(model_commands.export)
app.command("combustion")(combustion_commands.combustion)
app.command("events")(signal_commands.events)
app.command("tdc")(combustion_commands.tdc)
app.command("measure")(campaign_commands.measure)
app.command("compare")(campaign_commands.compare)
app.command("engines")(history_commands.engines)
app.command("history")(history_commands.history)
app.command("watch")(history_commands.watch)
app.command("stretch")(history_commands.stretch)
app.command("records")(record_commands.records)
app.command("delete")(record_commands.delete)
app.command("bin")(record_commands.bin_)
app.command("backup")(record_commands.backup)
app.command("restore")(record_commands.restore)


def main(arguments: list[str] | None = None) -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # read as NumPy loads; `diag_core.blas` says why
    # Collecting the libraries' objects would add a tenth of a second to the imports, and another to the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot carry every label and unit
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with about():
            app(arguments, prog_name="crankscope")
    except CrankscopeError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
