"""``crankscope inspect``: what a file holds, and what is wrong with it."""

from dataclasses import asdict

from diag_core.commands.shared import (
    JsonOption,
    RecordArgument,
    RigOption,
    WorkspaceOption,
    progress_bar,
    show,
)
from diag_core.progress import part


def inspect(
    file: RecordArgument,
    rig: RigOption = None,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = None,
) -> None:
    """List a file's channels and check their quality. With no rig, suggest each channel's role."""
    from diag_core.quality import check_record, suggest_channels
    from diag_core.quality.finding import count
    from diag_core.records import read_record

    with progress_bar() as progress:
        record = read_record(file, rig, part(progress, 0, 0.7))
        findings = check_record(record, part(progress, 0.7, 1))
    channels: list[dict[str, object]] = [
        {"name": c.key, "unit": c.unit, "role": c.role, "rate_hz": c.rate_hz, "samples": len(c)}
        for c in record.channels
    ]
    proposed = []
    if rig is None:
        for row, suggestion in zip(channels, suggest_channels(record), strict=True):
            row.update(suggested_role=suggestion.role, reason=suggestion.reason)
            if suggestion.spec:
                proposed.append(suggestion.spec.model_dump(mode="json", exclude_defaults=True))

    signals = sum(channel.role not in ("time", "angle") for channel in record.channels)
    length = f" of {record.duration_s:.4g} s" if record.duration_s else ""
    show(
        {
            "file": file,
            "simulated": record.simulated,
            "duration_s": record.duration_s,
            "channels": channels,
            "findings": [asdict(finding) for finding in findings],
            "proposed_channels": proposed,
        },
        as_json,
        answer=f"{file.name} holds {count(signals, 'simulated signal' if record.simulated else 'signal')}"
        f"{length}. The checks have {count(len(findings), 'finding') if findings else 'no findings'}.",
        tables=[channels, [{"finding": finding.kind, "detail": finding.message} for finding in findings]],
    )
