"""How often `align` with no rig gives the right speed, asks, or is wrong, on simulated logs of random wheels.

python -m benchmarks.wheels
"""

from collections import Counter

from benchmarks.timing import print_table
from benchmarks.wheel_logs import WheelLog, random_log, sampled
from diag_core.errors import AmbiguousSpeedError, CrankscopeError
from diag_core.records import Record
from diag_core.signals import align

OUTCOMES = ("right", "question", "refused", "wrong")
FIRST_SEED = 30_000


def outcome(log: WheelLog, record: Record) -> str:
    """Right means within 2% of the true speed over the cycles kept."""
    try:
        cycles = align(record, points=720)
    except AmbiguousSpeedError:
        return "question"
    except CrankscopeError:
        return "refused"
    return "right" if abs(cycles.mean_rpm / log.mean_rpm(cycles) - 1) < 0.02 else "wrong"


def main() -> None:
    logs = [random_log(FIRST_SEED + n) for n in range(600)]
    counts = {
        "Lists of edges": Counter(outcome(log, log.record) for log in logs),
        "Sampled, with noise": Counter(
            outcome(log, sampled(log.record, n)) for n, log in enumerate(logs[:150])
        ),
    }
    rows = ([name, *(str(count[key]) for key in OUTCOMES)] for name, count in counts.items())
    print_table(("Simulated logs", *OUTCOMES), rows)


if __name__ == "__main__":
    main()
