"""The ``crankscope`` command: it names the commands, and turns bad input into one message and exit 2."""

import io
import sys

import typer

from diag_core.commands import (
    align,
    combustion,
    diagnose,
    events,
    explain,
    import_,
    inspect,
    keeping,
    learning,
    serve,
    simulate,
    study,
    tdc,
)
from diag_core.commands.shared import WorkspaceOption
from diag_core.errors import CrankscopeError, about

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def crankscope(context: typer.Context, workspace: WorkspaceOption = None) -> None:
    """Engine fault diagnosis in crank angle. With no command, starts the workbench."""
    if context.invoked_subcommand is None:
        serve.serve()


app.command("serve")(serve.serve)
app.command("inspect")(inspect.inspect)
app.command("import")(import_.import_)
app.command("simulate")(simulate.simulate)
app.command("align")(align.align)
app.command("models")(learning.models)
app.command("train")(learning.train)
app.command("evaluate")(learning.evaluate)
app.command("study")(study.study)
app.command("explain")(explain.explain)
app.command("diagnose")(diagnose.diagnose)
app.command("export")(diagnose.export)
app.command("combustion")(combustion.combustion)
app.command("events")(events.events)
app.command("tdc")(tdc.tdc)
app.command("records")(keeping.records)
app.command("delete")(keeping.delete)
app.command("bin")(keeping.bin_)
app.command("backup")(keeping.backup)
app.command("restore")(keeping.restore)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot carry every label and unit
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with about():
            app(arguments, prog_name="crankscope")
    except CrankscopeError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
