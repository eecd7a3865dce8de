"""The same channels written in every format, each through its library's own writer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

NAMES = ("vib", "p_cyl", "mic")
UNITS = ("m/s^2", "bar", "Pa")


def signals(seed, count):
    """(sample, channel) values that 16 bits hold exactly."""
    return np.random.default_rng(seed).integers(-(2**15), 2**15, (count, len(NAMES))) / 2**15


def _frame(values, rate):
    import pandas as pd

    columns = {f"{name} [{unit}]": column for name, unit, column in zip(NAMES, UNITS, values.T, strict=True)}
    return pd.DataFrame({"time [s]": np.arange(len(values)) / rate, **columns})


def audio(subtype):
    def write(path, values, rate):
        import soundfile

        soundfile.write(
            path, values if subtype == "FLOAT" else (values * 2**15).astype(np.int16), rate, subtype
        )

    return write


def alac(path, values, rate, codec="alac"):
    import av

    layout = {1: "mono", 2: "stereo", 3: "3.0"}[values.shape[1]]
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray((values.T * 2**15).astype(np.int16, order="C"), "s16p", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))


def tdms(path, values, rate, segments=3):
    from nptdms import ChannelObject, TdmsWriter

    with TdmsWriter(path) as writer:
        for part in np.array_split(values, segments):
            writer.write_segment(
                [
                    ChannelObject("run", name, column.copy(), {"wf_increment": 1 / rate, "unit_string": unit})
                    for name, unit, column in zip(NAMES, UNITS, part.T, strict=True)
                ]
            )


def uff(binary):
    def write(path, values, rate):
        import pyuff

        sets = [
            pyuff.prepare_58(
                binary=binary,
                func_type=1,
                id1=name,
                rsp_node=1,
                rsp_dir=1,
                ref_node=0,
                ref_dir=0,
                data=column,
                x=np.arange(len(column)) / rate,
                abscissa_spacing=1,
                abscissa_spec_data_type=17,
                orddenom_spec_data_type=0,
                ordinate_axis_units_lab=unit,
            )
            for name, unit, column in zip(NAMES, UNITS, values.T, strict=True)
        ]
        pyuff.UFF(str(path)).write_sets(sets, mode="add")

    return write


def uff_sets(path, *sets):
    """Data sets 58b at 1 kHz, or with the fields given."""
    import pyuff

    usual = {"type": 58, "binary": 1, "func_type": 1, "abscissa_spacing": 1, "orddenom_spec_data_type": 0}
    usual |= {"rsp_node": 1, "rsp_dir": 1, "ref_node": 0, "ref_dir": 0}
    sets = [
        one if "type" in one else {**usual, "x": np.arange(len(one["data"])) / 1000, **one} for one in sets
    ]
    pyuff.UFF(str(path)).write_sets(sets, mode="add")


def testlab(path, values, names, unit=("g", 1.0), axis=("s", 1 / 25_600, 1.0), version=5):
    """Simcenter Testlab's export. The last of ``unit`` and of ``axis`` is the factor from SI to the label."""
    import h5py
    from scipy.io import savemat

    def quantity(label, factor):
        return {"label": label, "unit_transformation": {"offset": 0.0, "factor": factor}}

    signal = {
        "x_values": {
            "start_value": 0.0,
            "increment": axis[1] / axis[2],
            "quantity": quantity(axis[0], axis[2]),
        },
        "y_values": {"values": values, "quantity": quantity(*unit)},
        "function_record": {"name": np.array(names, object), "position": [0.0, 0.0, 0.0]},
    }
    if version == 5:
        savemat(path, {"Signal": signal}, appendmat=False)
    else:
        with h5py.File(path, "w", userblock_size=512) as file:
            _matlab_hdf5(file, "Signal", signal)
        _mark_as_matlab(path)


def _matlab_hdf5(group, name, value):
    """As MATLAB 7.3 lays out a variable, with each array's axes reversed."""
    import h5py

    if isinstance(value, dict):
        node, kind = group.create_group(name), "struct"
        for field in value.items():
            _matlab_hdf5(node, *field)
    elif isinstance(value, str):
        node, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], np.uint16)), "char"
    elif np.asarray(value).dtype == object:
        items = [_matlab_hdf5(group.file.require_group("#refs#"), item, item).ref for item in value]
        node, kind = group.create_dataset(name, data=[items], dtype=h5py.ref_dtype), "cell"
    else:
        node, kind = group.create_dataset(name, data=np.atleast_2d(np.transpose(value))), "double"
    node.attrs["MATLAB_class"] = np.bytes_(kind)
    return node


def _mark_as_matlab(path):
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def mdf(version):
    def write(path, values, rate):
        from asammdf import MDF, Signal

        times = np.arange(len(values)) / rate
        with MDF(version=version) as file:
            columns = zip(NAMES, UNITS, values.T, strict=True)
            file.append([Signal(column, times, unit, name) for name, unit, column in columns])
            file.save(path)

    return write


def _variables(values, rate):
    units = {f"{name}_unit": unit for name, unit in zip(NAMES, UNITS, strict=True)}
    return {**dict(zip(NAMES, values.T, strict=True)), **units, "fs": rate}


def mat5(path, values, rate):
    from scipy.io import savemat

    savemat(path, _variables(values, rate))


def mat73(path, values, rate):
    import h5py

    with h5py.File(path, "w", userblock_size=512) as file:
        for variable in _variables(values, float(rate)).items():
            _matlab_hdf5(file, *variable)
    _mark_as_matlab(path)


def hdf5(path, values, rate):
    import h5py

    with h5py.File(path, "w", track_order=True) as file:
        file.attrs["sample_rate"] = rate
        for name, unit, column in zip(NAMES, UNITS, values.T, strict=True):
            file.create_dataset(name, data=column).attrs["units"] = unit


def lvm(path, values, rate, segments=2, pause_s=0.0, times=False, relative=False):
    """LabVIEW's layout, with decimal commas."""
    lines = ["LabVIEW Measurement\t", "Separator\tTab", "Decimal_Separator\t,", "Multi_Headings\tYes"]
    lines += [f"X_Columns\t{'One' if times else 'No'}", "***End_of_Header***\t"]
    start_s = 0.0
    for part in np.array_split(values, segments):
        header = {
            "Samples": len(part),
            "Time": f"09:51:{start_s:012.9f}",
            "X_Dimension": "Time",
            "X0": f"{start_s * relative:.16E}",
            "Delta_X": f"{1 / rate:.6E}",
        }
        lines += ["\t", "Channels\t3", "\t".join(["Y_Unit_Label", *UNITS])]
        lines += [key + f"\t{value}" * 3 for key, value in header.items()]
        lines += ["***End_of_Header***\t\t\t", "\t".join(["X_Value", *NAMES, "Comment"])]
        for at, row in enumerate(part.tolist()):
            lines.append("\t".join([f"{at / rate:.6f}" if times else "", *map(repr, row)]))
        start_s += len(part) / rate + pause_s
    path.write_text("\n".join(lines).replace(".", ",") + "\n", newline="\r\n")


@dataclass(frozen=True)
class Format:
    suffix: str
    write: Callable
    named: bool = True
    """Whether it keeps names and units."""
    tolerance: float = 0.0


FORMATS = {
    "wav16": Format(".wav", audio("PCM_16"), named=False),
    "wav24": Format(".WAV", audio("PCM_24"), named=False),
    "wav-float": Format(".wav", audio("FLOAT"), named=False),
    "flac": Format(".flac", audio("PCM_16"), named=False),
    "m4a": Format(".m4a", alac, named=False),
    "csv": Format(".csv", lambda path, *data: _frame(*data).to_csv(path, index=False)),
    "lvm": Format(".lvm", lvm),
    "xlsx": Format(".xlsx", lambda path, *data: _frame(*data).to_excel(path, index=False), tolerance=1e-15),
    "tdms": Format(".tdms", tdms),
    "uff58": Format(".uff", uff(0), tolerance=1e-11),
    "uff58b": Format(".uff", uff(1)),
    "mdf3": Format(".mdf", mdf("3.30")),
    "mdf4": Format(".mf4", mdf("4.10")),
    "mat5": Format(".mat", mat5),
    "mat73": Format(".mat", mat73),
    "hdf5": Format(".h5", hdf5),
    "npy": Format(".npy", lambda path, *data: np.save(path, _frame(*data).to_numpy().copy("C")), named=False),
    "npz": Format(".npz", lambda path, *data: np.savez_compressed(path, **_variables(*data))),
    "parquet": Format(".parquet", lambda path, *data: _frame(*data).to_parquet(path)),
}


def written(kind, folder, values, rate):
    path = folder / f"record{FORMATS[kind].suffix}"
    FORMATS[kind].write(path, values, rate)
    return path


def data_channels(record):
    return [channel for channel in record.channels if channel.role != "time"]


def kinds(record):
    return [note.kind for note in record.reader_notes]
