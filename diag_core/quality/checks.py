"""All the checks on one record."""

from diag_core.progress import Progress, part, silent
from diag_core.quality.clock import missing_rate, uneven_steps
from diag_core.quality.finding import Finding
from diag_core.quality.hum import mains_hum
from diag_core.quality.rate import contradicted_rate
from diag_core.quality.reading import channels_in_use
from diag_core.quality.roles import likely_role
from diag_core.quality.sample_faults import sample_faults
from diag_core.records import Record


def check_record(record: Record, progress: Progress = silent) -> list[Finding]:
    """What is wrong with a record's signals or its clock; nothing for a clean one.

    It reads each channel that the rig lists once, a slice at a time. With no rig it reads them all, and
    guesses which are pulses.
    """
    channels = channels_in_use(record)
    engine = record.rig.engine if record.rig else None
    findings = [Finding("file", None, note) for note in record.notes]
    if not record.with_role("angle"):
        findings += missing_rate(channels) + uneven_steps(channels) + contradicted_rate(record)
    for n, channel in enumerate(channels):
        role = likely_role(channel)
        findings += sample_faults(channel, role, part(progress, n / len(channels), (n + 1) / len(channels)))
        if role not in ("crank", "cam", "speed"):
            findings += mains_hum(channel, engine)
    return findings
