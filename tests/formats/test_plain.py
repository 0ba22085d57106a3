import io

import numpy as np
import pytest

import pfsastore as ps
from pfsastore.formats.export.samples import write_sample
from pfsastore.formats.read import files

LETTERS = "".join(np.random.default_rng(0).choice(list("ACGT"), 150))
BITS = LETTERS.translate(str.maketrans("ACGT", "0110"))


def wrapped(text, width):
    return "".join(text[i : i + width] + "\n" for i in range(0, len(text), width))


def plain(data):
    if data.bounds is None:
        return np.asarray(data).tolist()
    return [sequence.tolist() for sequence in data]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0110\n", list("0110")),
        ("\ufeffabcé \r\n\r\n", list("abcé")),
        (wrapped(LETTERS, 60), list(LETTERS)),
        (wrapped(BITS, 33), list(BITS)),
        ("# from the lab\n" + BITS, list(BITS)),
        ("a\nb\na\n", list("aba")),
        ("idle\nrun\nidle\n", ["idle", "run", "idle"]),
        ("E1\nE22\nE3\n", ["E1", "E22", "E3"]),
        ("3\n10\n3\n", [3, 10, 3]),
        ("RIFF PAR1\n", ["RIFF", "PAR1"]),
        ("idle run  idle\n", ["idle", "run", "idle"]),
        ("1, 2, 10\n", [1, 2, 10]),
        ("0.5 1e-3 2\n", [0.5, 0.001, 2.0]),
        ('["a b", 1, null]', ["a b", 1, None]),
    ],
)
def test_one_series(read, text, values):
    data = read(text, "data.txt")
    assert repr(plain(data)) == repr(values)
    assert not data.traces


@pytest.mark.parametrize(
    ("text", "traces"),
    [
        ("5 22 5 \n\n5\n22\t5\n", [[5, 22, 5], [5], [22, 5]]),
        ("1 2\n2 1\n", [[1, 2], [2, 1]]),
        ("a b c\na c\n", [list("abc"), list("ac")]),
        ("1 x\n1 2 1\n", [["1", "x"], ["1", "2", "1"]]),
        (
            "log in,pay,log out\nlog in\npay,pay\n",
            [["log in", "pay", "log out"], ["log in"], ["pay"] * 2],
        ),
        (
            f"{LETTERS[:30]}\nAC\n{LETTERS[:25]}\n",
            [list(LETTERS[:n]) if n else list("AC") for n in (30, 0, 25)],
        ),
        ("3 2\n1 2 0 1\n0 0\n1 3 1 1 0\n", [[0, 1], [], [1, 1, 0]]),
        ("3 2\n2 0 1\n0\n3 1 1 0\n", [[0, 1], [], [1, 1, 0]]),
        ('["a"]\n[]\n["b", "a"]\n', [["a"], [], ["b", "a"]]),
    ],
)
def test_one_trace_a_line(read, text, traces):
    data = read(text, "data")
    assert plain(data) == traces
    assert data.traces


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("abba\nab\naab\n", {}, "one symbol, or a trace of characters"),
        ("0101\n11\n001\n", {}, "one symbol, or a trace of characters"),
        ("ER Triage\nCRP\nIV Liquid\n" * 9, {}, "one symbol, or a trace of words"),
        ("1.5 2.5\n3.5 4.5\n", {}, "2 columns"),
        ("9 2\n" + "1 2 0 1\n" * 7, {}, "promises 9 traces, but 7"),
        ("8 2\n" + "1 2 0 1\n" * 7 + "1 3 0\n", {}, "Line 9 has 1 symbol,"),
        ("ACGT\n", {"format": "fasta"}, "not FASTA"),
        (">a\nACGT\n", {"case": "a"}, "case= is for tables"),
        ('{"a": 1}', {"format": "json"}, "one object"),
        ("[" * 100_000, {"format": "json"}, "JSON"),
        ("0112" * 100, {"column": 0}, "column= is for tables"),
        (b"caf\xe9", {}, "encoding="),
        (bytes(range(256)), {}, "not text"),
        ('<?xml version="1.0"?>\n<log/>', {}, "XML"),
        ("@r1\nACGT\n+\nIIII\n", {}, "FASTQ"),
        ("3 2\n1 2 a b\n1 3 a b\n1 1 b\n", {}, "Line 3 has 2 symbols"),
        ("% made up\n@relation r\n@attribute a real\n@data\n1.5\n", {}, "ARFF"),
        ("paid ad > shop > pay\nmail > shop\n", {}, "split='>'"),
        ("s1 a b a\ns2 b a\ns3 a a b\n", {}, "its id, such as 's1'.*rows=True"),
        ("1 0.5 0.25 0.75\n2 0.25 0.5\n1 0.75\n", {}, "its label"),
        *((wrapped(LETTERS[:n] * 20, n), {}, "wrapped, or a sequence") for n in (59, 60, 61)),
        (" \n", {}, "empty"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_doubt_and_damage_are_named(read, text, options, cause):
    with pytest.raises(ps.PfsaError, match=cause):
        read(text, "data.txt", **options)


def test_a_format_or_a_model_settles_doubt(read):
    text, traces = "abba\nab\naab\n", [list("abba"), list("ab"), list("aab")]
    assert plain(read(text, "x", format="values")) == text.split()
    assert plain(read(text, "x", format="characters")) == list("abbaabaab")
    assert plain(read("to be\n", "x", format="characters")) == list("to be")
    assert not read(text, "x", format="sequences").traces
    for options in (
        {"format": "traces"},
        {"traces": True},
        {"like": ps.learn(traces, traces=True)},
    ):
        assert plain(read(text, "x", **options)) == traces
    assert plain(read(text, "x", like=ps.learn(text.split()))) == text.split()
    assert plain(read("5\n22\n", "x", like=ps.learn([[5, 22]], traces=True))) == [[5], [22]]
    assert plain(read("a b a\n", "x", like=ps.learn("a b a"))) == list("a b a")
    assert plain(read("1\n1\nx\n", "x", like=ps.learn("1x"))) == list("11x")
    assert read("950\n939\n", "x", like=ps.learn([1.0, 2.0, 3.0] * 9)).is_signal


def test_a_no_break_space_separates_words(read):
    assert plain(read("a\u00a0b c\nb a\n", "x.txt", traces=True)) == [[*"abc"], [*"ba"]]


def test_fasta_records_are_sequences_and_n_is_unknown(read):
    data = read(">one first\nACgt\nNA\n\n>two\n; note\nTT\n", "genes.txt")
    assert plain(data) == [[*"ACGT", None, "A"], ["T", "T"]]
    assert (data.case_ids, data.traces) == (("one", "two"), False)
    assert plain(read(">protein\nMKNLV\n", "p.faa")) == list("MKNLV")


@pytest.mark.parametrize(
    "text", [BITS, wrapped(BITS, 60), f">a\n{wrapped(LETTERS, 9)}>b\nAC\n", "1 2 3\n4\n" * 20]
)
def test_the_size_of_blocks_changes_nothing(read, monkeypatch, text):
    whole = plain(read(text, "x"))
    monkeypatch.setattr(files, "BLOCK", 7)
    assert plain(read(text, "x")) == whole


def test_a_line_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "BLOCK", 7)
    monkeypatch.setattr(files, "MAX_LINE", 50)
    with pytest.raises(ps.errors.LimitError, match="line is longer"):
        read("1 2 " * 50, "x")


def test_several_files_keep_their_own_sequences(tmp_path):
    for name, text in {"a": "1 2 1", "b": "1 x", "c": "0.5 1.5"}.items():
        (tmp_path / name).write_text(text)
    data = ps.read([tmp_path / "a", tmp_path / "b"])
    assert (plain(data), data.source) == ([["1", "2", "1"], ["1", "x"]], "a, b")
    with pytest.raises(ps.PfsaError, match="b holds text, and c a signal"):
        ps.read([tmp_path / "b", tmp_path / "c"])
    for absent in (tmp_path / "d", tmp_path):
        with pytest.raises(ps.PfsaError, match="cannot be read"):
            ps.read(absent)


def test_any_small_text_is_read_or_gets_a_message(read):
    parts = [*'\n\n\n\n,,;\t "#>[-.:', "1", "0", "2.5", "1,5", "a", "t", "NA", "é", "2024-01-02"]
    options = [{}, {}, {"column": 0}, {"case": 0}, {"time": 0}, {"traces": True}, {"fill": "a"}]
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(300):
        text = "".join(rng.choice(parts, rng.integers(30)))
        try:
            data = read(text, rng.choice(["x.csv", "x"]), **rng.choice(options))
        except ps.PfsaError:
            outcomes.append(False)
        else:
            outcomes.append(True)
            assert data.offsets[-1] == len(data.values)
    assert 0.1 < np.mean(outcomes) < 0.9


ALPHABETS = ["01", "ab", [0, 1], [5, -22], [True, False], ["idle", "run"], ["a b", "c,d"], [1, "1"]]


@pytest.mark.parametrize("symbols", [*ALPHABETS, " \n", "#>", ["NA", "inf"]], ids=repr)
@pytest.mark.parametrize("n", [1, 2, 60])
def test_a_written_sample_reads_back(read, symbols, n):
    stream = ps.Machine(symbols, [[0, 0]], [[0.5, 0.5]])
    short = ps.Machine([*symbols, ps.END], [[0, 0, 0]], [[0.3, 0.3, 0.4]])
    filled = ps.Machine(
        [*symbols, ps.END], [[1, 1, -1], [1, 1, 0]], [[0.5, 0.5, 0], [0.3, 0.3, 0.4]]
    )
    for machine in (stream, short, filled):
        sample, text = machine.sample(n), io.StringIO()
        write_sample(sample, machine.alphabet, text)
        expected = [list(one) for one in sample] if machine is not stream else list(sample)
        data = read(text.getvalue(), "x")
        assert plain(data) == expected
        assert data.traces == (machine is not stream)


@pytest.mark.parametrize("width", [30, 199, 201])
def test_the_length_of_lines_of_characters_changes_nothing(read, width):
    letters = LETTERS * 9
    assert plain(read(wrapped(letters[: 3 * width + 5], width), "x")) == list(
        letters[: 3 * width + 5]
    )
    uneven = read(f"{letters[:width]}\n{letters[: width + 3]}\n", "x")
    assert (len(uneven), uneven.traces) == (2, True)


def test_flexfringe_attributes_and_a_fasta_comment_are_no_symbols(read):
    data = read("2 2:1\n1 3 a:0.5 b:1.5 a:0.2\n0 2 b:3.0 a:2.0\n", "x.dat")
    assert (plain(data), data.labels) == ([list("aba"), list("ba")], ("1", "0"))
    assert plain(read(";comment\n>s1\nACGT\nAC\n", "x.txt")) == list("ACGTAC")
