"""``cdcfn-envelope``: CDCFN's network on log band envelopes. It is ours, and in neither paper."""

from typing import TYPE_CHECKING, Any

from diag_core.models.network import Network
from diag_core.models.registry import RECOMMENDED_NETWORK, ModelSpec, Shape, register

if TYPE_CHECKING:
    from diag_core.features import InputSpec


def _build(shape: Shape, classes: int, **settings: Any) -> Network:
    from diag_core.models.envelope_network import EnvelopeCDCFN  # loads the feature extractors

    return EnvelopeCDCFN(shape, classes, **settings)


def _input_settings(spec: "InputSpec") -> dict[str, int]:
    """Each role gets a branch. Sensors that are all of one role are shared between the two."""
    roles = [sensor.role for sensor in spec.sensors]
    in_first = roles.count(roles[0]) if len(set(roles)) > 1 else (len(roles) + 1) // 2
    return {"cylinders": round(spec.usual_timing[2]), "in_first_branch": in_first}


register(
    ModelSpec(
        RECOMMENDED_NETWORK,
        "CDCFN on envelopes",
        "The network to choose: it survives a remounted sensor. Any sensors, with a known TDC",
        "envelopes",
        _build,
        "cdcfn-envelope",
        space={"learning_rate": (0.002, 0.02), "weight_decay": (0.01, 0.3)},
        input_settings=_input_settings,
    )
)
