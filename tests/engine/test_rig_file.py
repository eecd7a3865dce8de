import pytest

from diag_core.engine import PRESETS, ChannelSpec, Rig, load_rig, parse_rig, rig_to_toml
from diag_core.errors import CrankscopeError

ENGINE = "[engine]\ncylinders = 4\n"
CRANK = ENGINE + '[[channel]]\ncolumn = 1\nrole = "crank"\n'


@pytest.mark.parametrize("engine", PRESETS.values(), ids=PRESETS)
def test_a_written_rig_reads_back(engine):
    rig = Rig(
        engine=engine, rate_hz=51200, channel=(ChannelSpec(name='a "b"', role="crank", teeth=60, missing=2),)
    )
    assert parse_rig(rig_to_toml(rig)) == rig


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[engine]\ncylindres = 4", "Use 'cylinders'"),
        (ENGINE + "bore = 80", "Use 'bore_mm'"),
        (ENGINE + "rate_hz = 100", "belongs at the top"),
        (ENGINE + "intake_close_deg = 210", r"belongs under \[engine.valves\]"),
        ("[engine]\nbore_mm = 80", "cylinders' is missing"),
        (ENGINE + "firing_order = [1, 3, 3, 2]", "each of the cylinders 1 to 4 once"),
        (ENGINE + "reference_cylinder = 5", "from 1 to 4"),
        (ENGINE + "stroke_mm = 100\nrod_mm = 40", "cannot turn"),
        (ENGINE + "bore_mm = 80,5", "decimals take a point"),
        (ENGINE + "bore_mm = nan", "finite"),
        ("[engine]\ncylinders = 2\nfiring_angles_deg = [315, 405]", "counted from"),
        (ENGINE + '[[channel]]\ncolumn = 1\nrole = "vibraton"', "Use 'vibration'"),
        (ENGINE + '[[channel]]\nrole = "sound"', "no name or column"),
        (CRANK, "has no teeth"),
        (CRANK + "teeth = 60\ndistance_m = 1", "Keep distance_m for sound"),
        ("format = 2\n" + ENGINE, "Upgrade"),
    ],
)
def test_a_wrong_rig_names_its_file_and_the_remedy(tmp_path, text, told):
    (path := tmp_path / "bench.toml").write_text(text)
    with pytest.raises(CrankscopeError, match=rf"bench\.toml: .*{told}"):
        load_rig(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encoding_and_letter_case_do_not_matter(tmp_path, encoding):
    text = (
        '[Engine]\r\nCylinders = 4\r\n[[Channel]]\r\nName = "Kopf"\r\nRole = "Vibration"\r\nunit = "m/s²"\r\n'
    )
    (path := tmp_path / "rig.toml").write_bytes(text.encode(encoding))
    assert load_rig(path).channel == (ChannelSpec(name="Kopf", role="vibration", unit="m/s²"),)


@pytest.mark.parametrize("name", ["扼磷览怀扼磷览怀扼", "Давление", "Zylinderdruck-ü"])
def test_a_name_in_any_script_is_kept(tmp_path, name):
    rig = Rig(engine=PRESETS["Six-cylinder truck diesel"], channel=(ChannelSpec(name=name, role="pressure"),))
    (path := tmp_path / "rig.toml").write_text(
        rig_to_toml(rig).replace("format = 1", 'format = "1"'), "utf-8"
    )
    assert load_rig(path) == rig


def test_sound_takes_2_9_ms_a_metre():
    assert ChannelSpec(column=1, role="sound", distance_m=1).delay_s == pytest.approx(0.0029, abs=2e-5)
