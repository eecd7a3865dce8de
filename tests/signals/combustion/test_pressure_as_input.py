import pytest

from diag_core.errors import CrankscopeError
from diag_core.evaluation import train
from diag_core.features.sensors import common_sensors
from diag_core.simulation import Scenario, simulate


def test_pressure_is_an_input_only_when_it_is_asked_for():
    record = simulate(Scenario(seconds=0.3, channels=("vibration", "pressure"))).record
    assert [sensor.role for sensor in common_sensors([record])] == ["vibration"]
    assert [sensor.role for sensor in common_sensors([record], "pressure")] == ["pressure"]


def test_a_model_learns_from_pressure_alone(real_data, tmp_path):
    folder, rig = real_data / "cfr-campaign" / "CH4 data", real_data / "cfr-campaign" / "rig.toml"
    labels = {"knock": (8, 10, 6), "healthy": (3, 11, 13, 17)}
    rows = [f"{folder}/Test{n:03}.txt,{label}" for label, numbers in labels.items() for n in numbers]
    (manifest := tmp_path / "manifest.csv").write_text("\n".join(["file,label", *rows]))
    with pytest.raises(CrankscopeError, match="--sensor pressure"):
        train(manifest, rig=rig)
    model = train(manifest, rig=rig, sensor="pressure")
    verdicts = [model.diagnose(folder / f"Test{n:03}.txt", rig=rig).verdict for n in (9, 20)]
    assert verdicts == ["knock", "healthy"]
