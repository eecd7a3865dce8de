"""Text tables as people and instruments save them."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from diag_core.errors import CrankscopeError
from diag_core.records import read_lift_table, read_record, read_text_table
from diag_core.records.text import compiled
from diag_core.records.text import rows as row_reader
from diag_core.records.text.layout import Dialect, Layout
from tests.records.writers import data_channels

TIME = np.arange(200) / 1000
A, B = np.random.default_rng(0).normal(0, 3, (2, 200)).round(4)


def rows(pattern="{t:.3f},{a},{b}\n"):
    return "".join(pattern.format(n=n, t=TIME[n], ms=n * 1.0, a=A[n], b=B[n]) for n in range(len(TIME)))


CLEAN = "time [s],p [bar],vib [m/s²]\n" + rows()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(params=["arrow", "compiled"])
def saved(tmp_path, request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr(row_reader, "COMPILED_BYTES", 0)

    def save(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((CLEAN, encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *((CLEAN.replace(",", mark), "utf-8") for mark in (";", "\t", "|", ", ", " ", "    ")),
        *((CLEAN.replace("\n", end), "utf-8") for end in ("\r\n", "\r", "\n\n", "\r\r\n", ",\n", "\n,,\n")),
        (EUROPEAN, "cp1252"),
        (EUROPEAN.replace(";", "\t").replace("\n", "\r\n"), "utf-16"),
        (re.sub(r"[^;\n]+", r'"\g<0>"', EUROPEAN).replace(";", ","), "utf-8"),
        ("time,p,vib\ns,bar,m/s²\n" + rows(), "utf-8"),
        ("time,p,vib\n(s),(bar),(m/s²)\n\n" + rows(), "utf-8"),
        ("Run 12, cell 3\n2024\n\n" + CLEAN + "\nEnd of data\nMean,1.5,2.5\n", "utf-8"),
        ("sep=;\n" + EUROPEAN, "utf-8"),
        ("# exported\n# " + CLEAN.replace("\n0.100", "\n# a remark\n0.100"), "utf-8"),
        (CLEAN.rstrip().replace("-", "−"), "utf-8"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_however_it_was_saved_it_reads_the_same(saved, text, encoding):
    record = read_record(saved(text, encoding))
    assert [(c.key, c.unit, c.role, c.rate_hz) for c in record.channels] == [
        ("time", "s", "time", 1000),
        ("p", "bar", None, 1000),
        ("vib", "m/s²", None, 1000),
    ]
    np.testing.assert_array_equal([channel.read() for channel in record.channels], [TIME, A, B])
    assert record.notes == ()


def old_tektronix():
    beside = [
        "Record Length,2.000000e+02",
        "Sample Interval,1.000000e-03",
        ",",
        "Source,CH1",
        "Vertical Units,V",
    ]
    lines = rows(",,  {t:.9f},  {a},\n").splitlines()
    return "".join(f"{side}{line}\n" for side, line in zip(beside + [","] * 195, lines, strict=True))


INSTRUMENTS = {
    "Rigol": (
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-0.1,1.000000e-03\n" + rows("{n},{a},{b},\n"),
        "CH1 Volt",
    ),
    "Rigol DS1000B": (",CH2,CH4\nSecond,Volt,Volt\n" + rows("{t:.5e},{a},{b}, \n"), "CH2 Volt"),
    "Rigol MSO5000": ("CH1(V),CH2(V),t0 = -0.1s, tInc = 1e-03,\n" + rows("{a:+E},{b:+E},,\n"), "CH1 V"),
    "Tektronix": (
        "Model,MDO3024\nSample Interval,0.001,\nRecord Length,200,\nProbe Attenuation,10,10\n"
        "Vertical Units,V,V\n,,\nLabel,,\nTIME,CH1,CH2\n" + rows(),
        "CH1 V",
    ),
    "Tektronix TDS": (old_tektronix(), "CH1 V"),
    "Keysight": ("x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:+E},{a:+E},{b:+E}\n"), "1 Volt"),
    "Rohde & Schwarz": ("in s,C1 in V,C2 in V\n" + rows("{t:E},{a:E},{b:E}\n"), "C1 V"),
    "Siglent": (
        "Record Length,Analog:200\nSample Interval,CH1:1.0E-03\nVertical Units,CH1:V,CH2:V\n"
        "Source,CH1,CH2\nSecond,Value,Value\n" + rows(),
        "CH1 V",
    ),
    "LeCroy": (
        "LECROYWR,1234,Waveform\nSegments,1,SegmentSize,200\nSegment,TrigTime,TimeSinceSegment1\n"
        "#1,01-Jan-2020 10:00:00,0\nTime,Ampl\n" + rows("{t},{a}\n"),
        "Ampl ",
    ),
    "Yokogawa": (
        '"TraceName","CH1","CH2"\n"VUnit","V","V"\n"HResolution",1e-3,1e-3\n\n' + rows(",{a},{b}\n"),
        "CH1 V",
    ),
    "PicoScope": (
        "Time;Channel A;Channel B\n(ms);(V);(mV)\n\n" + rows("{ms};{a};{b}\n").replace(".", ","),
        "Channel A V",
    ),
    "Saleae": (
        "Time [s],Channel 0,Channel 1\n" + rows("2024-03-01T10:00:0{t:.9f}+00:00,{a},{b}\n"),
        "Channel 0 ",
    ),
    "NI waveform": (
        "waveform\t[0]\t[1]\nt0\t01/02/2024  10:00:00.0\t01/02/2024  10:00:00.0\ndelta t\t0.001\t0.001\n\n"
        "time\tY[0]\tY[1]\n" + rows("01/02/2024  10:00:0{t:.6f}\t{a}\t{b}\n"),
        "Y[0] ",
    ),
    "Dewesoft": (
        "Data info\nStart time: 1.2.2024 10:00:00.000\nSample rate: 1000\n\nEvents\nEvent Type\tEvent\tTime\n"
        "1\tstoring started\t0.0\n\nData1\nTime (s)\tAI 1 (V)\tAI 2 (V)\n" + rows("{t}\t{a}\t{b}\n"),
        "AI 1 V",
    ),
    "a rate above one column": ("Sample rate: 1 kHz\n" + rows("{a}\n").replace(".", ","), "column_1 "),
    "a rate with its unit apart": ("Rate of sampling,x\nSample rate,1,kHz\na,b\n" + rows("{a},{b}\n"), "a "),
    "times with no unit": ("fs = 1000\nt,a,b\n" + rows("{n},{a},{b}\n"), "a "),
    "a counter, then the time": ("n,time_ms,a\n" + rows("{n},{n},{a}\n"), "a "),
    "milliseconds since 1970": ("timestamp,a\n" + rows("1700000000{n:03},{a}\n"), "a "),
    "a unit in the name": ("TimeUS,a\n" + rows("{n}000,{a}\n"), "a "),
    "numbered columns": (",1,2\n" + rows(), "1 "),
    "a channel named like a unit": ("Run 3,cold\ntime,rpm\n" + rows("{t},{a}\n"), "rpm "),
    "only units": ("Second,Volt\n" + rows("{t},{a}\n"), "Volt Volt"),
    "a source that is no channel": ("# Source: cell 3\n" + rows(), "column_2 "),
    "a sensor's X direction": ("X unit: g\nSample rate: 1000\na,b\n" + rows("{a},{b}\n"), "a "),
    "pandas": (",0,1\n" + rows("{t},{a},{b}\n"), "0 "),
    "numpy": ("# time a b\n" + rows("{t:.18e} {a:.18e} {b:.18e}\n"), "a "),
    "Fortran": (rows(" {t:14.6E}{a:14.6E}{b:14.6E}\n").replace("E", "D"), "column_2 "),
}


@pytest.mark.parametrize("instrument", INSTRUMENTS)
def test_instruments_headers(saved, instrument):
    text, heading = INSTRUMENTS[instrument]
    record = read_record(saved(text))
    first = data_channels(record)[0]
    assert (f"{first.key} {first.unit}", first.rate_hz, first.time_s, record.notes) == (
        heading,
        1000,
        None,
        (),
    )
    np.testing.assert_array_equal(first.read(), A)


def test_a_counter_is_no_channel_and_gives_no_rate(saved):
    record = read_record(saved(rows("{n},{a},{b}\n")))
    assert [(c.column, c.rate_hz) for c in record.channels] == [(2, None), (3, None)]
    skipping = rows("{n},{a},{b}\n").splitlines(keepends=True)
    assert "skips 5 samples" in read_record(saved("".join(skipping[:50] + skipping[55:]))).notes[0]


def test_uneven_times_stay_with_the_channel(saved):
    lines = CLEAN.splitlines(keepends=True)
    channel = read_record(saved("".join(lines[:51] + lines[61:]))).channel("p")
    assert channel.rate_hz == 1000
    np.testing.assert_array_equal(channel.time_s[:], np.delete(TIME, slice(50, 60)))


def test_each_time_column_times_its_own_channels(saved):
    record = read_record(saved("Time (s),a,Time (us),b\n" + rows("{t},{a},{n},{b}\n")))
    assert [(c.key, c.rate_hz) for c in data_channels(record)] == [("a", 1000), ("b", 1e6)]


def test_times_of_day_go_on_past_midnight(saved):
    stamps = np.datetime64("2024-03-01T23:59:59") + np.arange(200) * np.timedelta64(10, "ms")
    channel = read_record(saved("".join(f"{at},{a}\n" for at, a in zip(stamps, A, strict=True)))).channels[1]
    assert (channel.rate_hz, channel.time_s) == (100, None)


def test_gaps_keep_their_place_and_a_late_column_is_found(saved):
    text = (
        "time,a,late,remark\n"
        + "".join(f"{n / 1000},{n % 7},,\n" for n in range(40_000))
        + "40.0,NA,7,stop\n"
    )
    record = read_record(saved(text))
    assert [channel.key for channel in record.channels] == ["time", "a", "late"]
    np.testing.assert_array_equal(
        [c.read(-2) for c in record.channels], [[39.999, 40], [1, np.nan], [np.nan, 7]]
    )


def test_a_spreadsheets_error_is_a_gap_and_a_lost_column_is_named(saved):
    record = read_record(saved("a,b,c [V],d,e\n1.5,3 V,,7,ok\n#DIV/0!,4 V,,5,ok\n0.5,2 V,,6,ok\n"))
    np.testing.assert_array_equal(
        [channel.read() for channel in record.channels], [[1.5, np.nan, 0.5], [7, 5, 6]]
    )
    assert record.notes == (
        "Left out, as empty: c.",
        "Left out, as not plain numbers: column 2 ('4 V').",
        "Left out, as text: column 5 ('ok').",
    )


def test_a_stray_quote_in_a_remark_swallows_no_rows(saved):
    lines = rows("{t},{a},ok\n").splitlines(keepends=True)
    lines[10], lines[20] = lines[10].replace("ok", '"knock'), lines[20].replace("ok", 'pipe 5"')
    np.testing.assert_array_equal(read_record(saved("t,a,remark\n" + "".join(lines))).channels[1].read(), A)


def test_a_first_row_of_0_and_1_may_be_samples(saved):
    assert read_record(saved("0,1\n0.5,0.9\n1,0.5\n1.5,0.1\n")).channels[1].read(0, 2).tolist() == [1, 0.9]


def test_thousands_separators_beside_decimals(saved):
    assert read_record(saved("a;b\n1.234,5;1\n2,5;7\n-1.000,25;3\n")).channels[0].read()[2] == -1000.25
    assert read_record(saved('a,b\n"1,234.5",1\n2.5,7\n-3,3\n')).channels[0].read()[0] == 1234.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(f"0.100,{A[100]}", "0.100,1.2x"), "line 102 has '1.2x' in column 2"),
        (CLEAN.replace(f"0.000,{A[0]}", "0.000,1.2x"), "line 2 has '1.2x' in column 2"),
        (CLEAN.replace(f"0.100,{A[100]}", "0.100,1,5"), "line 102 has 4 cells"),
        (CLEAN.replace("0.000,", "about 0.000,"), "line 2 has 'about 0.000' in column 1"),
        ("angle,lift\n10-,0\n5-,0.5\n" + rows("{n},{a}\n"), "line 2 has '10-' in column 1"),
        ("angle,lift\n(10),0\n(5),0.5\n" + rows("{n},{a}\n"), r"line 2 has '\(10\)' in column 1"),
        (CLEAN + CLEAN, r"line 202 has 'time \[s\]'"),
        (CLEAN.replace(".", ","), "both columns and decimals"),
        ("a\tb\n1,234\t5\n987\t6\n2,500\t7\n", "'1,234' may mark decimals or thousands"),
        ("3,25\n1,75\n2,50\n", "two whole numbers or one"),
        ("Frequency (Hz),Level (dB)\n" + rows("{n},{a}\n"), "not a time record"),
        (",".join(map(str, A)), "single row"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_cannot_be_read_safely_is_named(saved, text, message):
    with pytest.raises(CrankscopeError, match=message):
        read_record(saved(text))


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:.6f}", "{:+.6E}", " {:.9g} ", "{:.0f}"])
@given(st.integers(0, 1000), st.sampled_from([1, 1e-4, 1e11, 1e-200]))
def test_the_compiled_parser_rounds_as_python_does(form, seed, scale):
    cells = [form.format(value) for value in (np.random.default_rng(seed).normal(size=500) * scale).tolist()]
    (values,) = compiled.parse("\r\n".join([*cells, ""]).encode(), Layout(Dialect(",", "."), 1, (0,)))
    assert values.tolist() == [float(cell) for cell in cells]


@pytest.mark.parametrize("cell", ["1e", "1e999", "-", ".", "1.2.3", "1 2", "0x1", '"1"', "1" * 20, "1,2"])
def test_the_compiled_parser_gives_up_on_the_rest(cell):
    assert compiled.parse(f"1,2\n3,{cell}\n".encode(), Layout(Dialect(",", "."), 2, (0, 1))) is None


MANIFEST = 'file,label,load\n"a, 1.wav",NA,007\nä.wav,healthy,\n'


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MANIFEST, "utf-8-sig"),
        (
            MANIFEST.replace("ä", "a\u0308")
            .replace("healthy", "healthy\0")
            .replace("load\n", "load\n-,,[%]\n"),
            "utf-8",
        ),
        ("My runs\n\nFile ;LABEL;Load;\r\na, 1.wav; NA;007;\r\n;;;\r\nä.wav;healthy\r\n", "cp1252"),
        ("file\tlabel\tload\na, 1.wav\tNA\t007\nä.wav\thealthy\t\n", "utf-16"),
    ],
)
def test_a_table_of_words_stays_text(saved, text, encoding):
    assert read_text_table(saved(text, encoding), ("file", "label")).to_dict("list") == {
        "file": ["a, 1.wav", "ä.wav"],
        "label": ["NA", "healthy"],
        "load": ["007", ""],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file;class\na;b\n", "no column 'label' among file, class"),
        ("file,label,Label\na,b,c\n", "'label' is there twice"),
        ("file,label\na,b,c\n", "line 2 has 3 cells"),
        ('file,label\na,"b\nc,d\n', "quote"),
        ("\n", "empty"),
    ],
)
def test_a_wrong_table_of_words(saved, text, message):
    with pytest.raises(CrankscopeError, match=message):
        read_text_table(saved(text), ("file", "label"))


def test_a_condition_with_decimal_commas_equals_one_with_points(saved):
    table = read_text_table(saved("file;load;cylinders\n1,5;12,5;1,4,6\nb;25;2\n"), ("file",))
    assert table.to_numpy().tolist() == [["1,5", "12.5", "1,4,6"], ["b", "25", "2"]]


def lift_rows(pattern, step=10):
    angles = range(-360, 361, step)
    return "".join(pattern(angle, max(9 - abs(angle + 250) / 10, 0)) + "\n" for angle in angles)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (lift_rows(lambda angle, lift: f"{angle} {lift}", step=1), {}),
        ("38\n(\n" + lift_rows(lambda angle, lift: f"({angle} {lift / 1000})") + ");\n", {}),
        (
            "Angle;Lift\ndeg;in\n"
            + lift_rows(lambda angle, lift: f"{angle};{lift / 25.4}").replace(".", ","),
            {},
        ),
        ("lift,angle\n" + lift_rows(lambda angle, lift: f"{lift},{angle}"), {}),
        (lift_rows(lambda angle, lift: f"{angle},{lift / 10}"), {"unit": "cm"}),
        ("CA,exhaust,intake\n" + lift_rows(lambda angle, lift: f"{angle},1.5,{lift}"), {"valve": "intake"}),
    ],
    ids=range(6),
)
def test_lift_comes_in_millimetres_with_firing_tdc_at_360(saved, text, options):
    angle, lift = np.array(read_lift_table(saved(text), 0, **options)).T
    assert (np.diff(angle) > 0).all() and angle[0] == 0 and angle[-1] < 720
    np.testing.assert_allclose(lift, np.maximum(9 - abs(angle - 110) / 10, 0), atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lift_rows(lambda angle, lift: f"{angle},{lift / 25}"), "0.36, in no stated unit"),
        ("angle,lift [m]\n" + lift_rows(lambda angle, lift: f"{angle},{lift}"), "9 m, as no valve does"),
        ("cam angle,lift\n" + lift_rows(lambda angle, lift: f"{angle / 2},{lift}"), "cam angle"),
        (lift_rows(lambda angle, lift: f"{angle},{lift},{lift}"), "2 columns after the angle"),
        (lift_rows(lambda angle, lift: f"{lift},{angle}"), "not the crank angle"),
        (lift_rows(lambda angle, lift: f"{angle},{-lift}"), "mostly negative"),
        (lift_rows(lambda angle, lift: f"{angle};{lift} mm"), "no column of lift"),
    ],
    ids=range(7),
)
def test_a_doubtful_lift_table_is_refused(saved, text, message):
    with pytest.raises(CrankscopeError, match=message):
        read_lift_table(saved(text))
