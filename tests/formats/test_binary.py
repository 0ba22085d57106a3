import sys
import wave
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

import pfsastore as ps
from pfsastore import progress

MATRIX = np.arange(12.0).reshape(6, 2)


def test_npy_is_mapped_and_not_loaded(tmp_path):
    np.save(path := tmp_path / "x.npy", np.array([0, 1, 1, 0], np.uint8))
    data = ps.read(path)
    base = data.values
    while not isinstance(base, np.memmap):
        base = base.base
    assert base.filename == path
    assert list(data) == [0, 1, 1, 0]
    assert list(ps.read(path, fill=0)) == [None, 1, 1, None]


def test_a_format_that_is_read_in_one_call_shows_progress(tmp_path):
    np.savez(path := tmp_path / "x.npz", x=MATRIX)
    done = []
    with progress.shown_by(lambda description, total: nullcontext(done.append)):
        ps.read([path, path])
    assert done == [1, 1]


def test_a_matrix_is_samples_by_channels(tmp_path):
    np.save(path := tmp_path / "x.npy", MATRIX)
    assert_array_equal(ps.read(path), MATRIX)
    assert_array_equal(ps.read(path, column=1), MATRIX[:, 1])
    np.save(path, MATRIX.T)
    with pytest.raises(ps.PfsaError, match="2 rows of 6 values"):
        ps.read(path)


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_nothing_is_unpickled(tmp_path, save):
    save(tmp_path / "x", np.array([{}, 1], object))
    with pytest.raises(ps.PfsaError, match="numbers or text"):
        ps.read(next(tmp_path.iterdir()))


def test_named_arrays(tmp_path):
    arrays = {"a": MATRIX[:, 0], "b": MATRIX[:, 1], "rate": 5.0}
    np.savez(tmp_path / "x.npz", **arrays)
    savemat(tmp_path / "x.mat", arrays)
    for path in tmp_path.iterdir():
        assert_array_equal(ps.read(path, "B"), MATRIX[:, 1])
        assert_array_equal(ps.read(path, "*"), MATRIX)
        with pytest.raises(ps.PfsaError, match="from 'a', 'b';"):
            ps.read(path)


def test_matlab_structs_and_channels_in_rows(tmp_path):
    savemat(path := tmp_path / "x.mat", {"test": {"signal": MATRIX.T, "load": 1, "by": "lab"}})
    assert_array_equal(ps.read(path), MATRIX)
    assert_array_equal(ps.read(path, 1), MATRIX[:, 1])
    assert_array_equal(ps.read(path, "test.signal:1"), MATRIX[:, 1])


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_of_any_depth_has_full_scale_one(tmp_path, width):
    full = 1 << (8 * width - 1)
    samples = [value + full * (width == 1) for value in (0, -full, 0, full // 2)]
    with wave.open(str(path := tmp_path / "x.wav"), "wb") as file:
        file.setparams((2, width, 8000, 0, "NONE", ""))
        file.writeframes(b"".join(s.to_bytes(width, "little", signed=width > 1) for s in samples))
    data = ps.read(path, "right")
    assert (list(data), data.rate) == ([-1, 0.5], 8000)
    with pytest.raises(ps.PfsaError, match="'left', 'right'"):
        ps.read(path)


def test_wfdb_by_any_of_its_names(tmp_path):
    pytest.importorskip("wfdb")
    signal = "r.dat 16 200/mV 16 0 0 0 0"
    (tmp_path / "r.hea").write_text(f"r 2 250 3\n{signal} I\n{signal} II\n")
    np.array([0, 100, 0, -32768, 0, 400], "<i2").tofile(tmp_path / "r.dat")
    for name in ("r", "r.hea", "r.dat"):
        data = ps.read(tmp_path / name, "ii")
        assert_array_equal(data, [0.5, np.nan, 2])
        assert (data.rate, data.channels) == (250, ("II",))
    (tmp_path / "r.dat").unlink()
    with pytest.raises(ps.PfsaError, match=r"r\.dat"):
        ps.read(tmp_path / "r", 0)


def test_edf_channels_may_differ_in_rate(tmp_path):
    edfio = pytest.importorskip("edfio")
    fast, slow = np.sin(np.arange(20.0)), np.arange(2.0)
    signals = [edfio.EdfSignal(fast, 10, label="EEG"), edfio.EdfSignal(slow, 1, label="Temp")]
    edfio.Edf(signals).write(path := tmp_path / "x.edf")
    assert_allclose(ps.read(path, "eeg"), fast, atol=1e-4)
    with pytest.raises(ps.PfsaError, match="differ in rate"):
        ps.read(path, "*")


@pytest.mark.parametrize(
    ("module", "name", "extra"), [("wfdb", "x.hea", "wfdb"), ("edfio", "x.edf", "edf")]
)
def test_a_missing_extra_gives_its_command(read, monkeypatch, module, name, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ps.PfsaError, match=rf"pip install.*\[{extra}\]"):
        read("", name)


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "wav", "edf", "hea", "xlsx", "parquet"])
@pytest.mark.parametrize("content", [b"", b"not what it claims to be" * 20])
def test_a_damaged_file_gets_a_message(read, suffix, content):
    with pytest.raises(ps.PfsaError, match=r"cannot be read as|needs the"):
        read(content, f"x.{suffix}")


def test_wfdb_of_unstated_length_and_its_comments(tmp_path):
    wfdb = pytest.importorskip("wfdb")
    (tmp_path / "r.hea").write_text("r 1 250 0\nr.dat 16 200 12 0 0 0 0 II\n")
    np.array([0, 100, 400], "<i2").tofile(tmp_path / "r.dat")
    assert list(ps.read(tmp_path / "r.hea")) == [0, 0.5, 2]
    wfdb.wrann("r", "st", np.array([1, 2]), ['"'] * 2, aux_note=["W", "1"], write_dir=str(tmp_path))
    assert list(ps.read(tmp_path / "r.st")) == ["W", "1"]


def test_bdf_and_an_uncalibrated_channel(tmp_path):
    edfio = pytest.importorskip("edfio")
    signal = np.sin(np.arange(20.0))
    edfio.Bdf([edfio.BdfSignal(signal, 10)]).write(path := tmp_path / "x.bdf")
    assert_allclose(ps.read(path), signal, atol=1e-6)
    edfio.Edf([edfio.EdfSignal(signal, 10)]).write(path := tmp_path / "x.edf")
    content = path.read_bytes()
    path.write_bytes(content[:360] + b"1       " * 2 + content[376:])
    with pytest.raises(ps.PfsaError, match="minimum equals physical maximum"):
        ps.read(path)


def test_matlab_keeps_the_declared_type(tmp_path):
    savemat(path := tmp_path / "x.mat", {"x": np.array([1, 2, 3], np.uint8)})
    content = bytearray(path.read_bytes())
    content[144] = 6  # the class becomes double, still stored in bytes, as MATLAB saves it
    path.write_bytes(content)
    assert repr(np.asarray(ps.read(path)).tolist()) == "[1.0, 2.0, 3.0]"
    savemat(path, {"x": np.array([1j, 2])})
    with pytest.raises(ps.PfsaError, match="complex"):
        ps.read(path)
