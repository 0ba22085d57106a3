import csv
import json
import re

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pfsastore as ps
from pfsastore.formats.export import documents, exchange
from tests import sources

LOSSLESS = ["json", "graphml", "csv"]
TEXTS = [
    *("=1+1", "@x", "+", "-a", "'", "-1", '"', "a,b", "a\nb", "\r", "\t=", "\0", "", " a", "\\"),
    *(
        "<b>&amp;</b>",
        "]]>",
        "é😀",
        "\ud800",
        "<end>",
        "1",
        "NA",
        "`x`",
        "%%{x}%%",
        '"];',
        "\u2028",
    ),
]


def awkward(rng, n_states):
    """A machine with counts or without, of traces or not, whose names all need care."""
    symbols = [*(TEXTS[i] for i in rng.permutation(len(TEXTS))[:4]), 1, -5, False]
    if rng.random() < 0.5:
        shape = sources.random_traces_machine(rng, n_states, len(symbols))
        symbols.append(ps.END)
    else:
        shape = sources.random_machine(rng, n_states, len(symbols))
    names = {
        "state_ids": np.cumsum(rng.integers(1, 9, n_states)),
        "labels": [TEXTS[i] for i in rng.integers(len(TEXTS), size=n_states)],
        "contexts": [[None, (), (0, 2)][i] for i in rng.integers(3, size=n_states)],
    }
    if rng.random() < 0.5:
        return ps.Machine(symbols, shape.delta, shape.morph, **names)
    counts = (shape.morph * 2**55).astype(int) // 7
    return ps.Machine.from_counts(symbols, shape.delta, counts, **names)


def round_trip(thing, path):
    ps.export(thing, path)
    return ps.import_file(path)


@pytest.mark.parametrize("format", LOSSLESS)
def test_any_machine_comes_back_identical(tmp_path, format):
    rng = np.random.default_rng(0)
    for number, n_states in enumerate([*rng.integers(1, 30, 25).tolist(), 600]):
        model = ps.Model(awkward(rng, n_states))
        assert round_trip(model, tmp_path / f"{number}.{format}").machine.identical(model.machine)


@pytest.mark.parametrize("format", LOSSLESS)
def test_a_model_comes_back_with_its_symbolizer_and_provenance(tmp_path, format):
    signal = sources.logistic_signal(3000)
    model = ps.learn(signal, "fixed", depth=2, symbolizer=ps.Quantile(3)).model
    back = round_trip(model, tmp_path / f"model.{format}")
    assert (back, back.provenance) == (model, model.provenance)
    assert back.log_loss(signal) == model.log_loss(signal)


def some_runs(seed):
    rng = np.random.default_rng(seed)
    data = sources.random_machine(rng, 5, 3).sample(3000, seed)
    run = ps.learn(data, "dmarkov", max_depth=4, max_states=3)
    cases = sources.random_traces_machine(rng, 4, 3).sample(200, seed)
    given = sources.random_machine(rng, 6, 2, absent=0)
    return [
        *(run, ps.learn(data), ps.learn(cases, traces=True)),
        *(ps.update(run.model, [*data[:99], 7, *data[:99]]), ps.reduce(given, max_states=2)),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_a_run_comes_back_with_every_step(tmp_path, seed):
    for number, run in enumerate(some_runs(seed)):
        back = round_trip(run, tmp_path / f"{number}.json")
        assert (back.steps, back.stop_reason, back.base) == (run.steps, run.stop_reason, run.base)
        assert (back.model, back.provenance) == (run.model, run.provenance)
        assert all(a.identical(b) for a, b in zip(back, run, strict=True))


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("traces", [False, True])
def test_a_damaged_run_is_refused_or_still_valid_at_every_step(traces):
    signal = sources.logistic_signal(2000)
    options = {"symbolizer": ps.Quantile(2), "max_depth": 3, "max_states": 2, "traces": traces}
    run = ps.learn(np.split(signal, 100), "dmarkov", **options)
    document = json.loads(text := documents.to_text(documents.to_document(run)))
    rng, refused = np.random.default_rng(0), 0
    wrong = [None, -1, 0, 1, 2, 0.5, 10**30, "x", [], [[0]], {}, True]
    for *parents, key in list(places(document))[1:]:
        for choice in rng.choice(
            len(wrong), 3 if key == 0 or type(key) is str else 1, replace=False
        ):
            damaged = holder = json.loads(text)
            for parent in parents:
                holder = holder[parent]
            holder[key] = wrong[choice]
            try:
                back = documents.from_document(damaged)
            except ps.PfsaError:
                refused += 1
            else:
                assert [m.n_states for m in back] == [step.n_states for step in back.steps]
    assert refused > 500


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.json", b'{"format": "pfsa', "not JSON"),
        ("x.json", b"[NaN]", "not JSON"),
        ("x.json", b"[" * 100_000, "nested"),
        ("x.json", b"[1]", "no export"),
        ("x.json", b"\xff", "UTF-8"),
        ("x.json", b'{"format": "pfsastore", "format_version": 3}', "newer"),
        ("x.graphml", b'<!DOCTYPE x [<!ENTITY a "b">]><graphml/>', "DOCTYPE"),
        ("x.graphml", b"<graphml", "GraphML"),
        ("x.nodes.csv", b"id:ID\n0\n", "x.edges.csv cannot be read"),
        ("x.dot", b"", "only exported"),
        ("x.pkl", b"", "shows no format"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_import_names_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ps.PfsaError, match=cause):
        ps.import_file(tmp_path / name)


def test_an_import_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_BYTES", 100)
    with pytest.raises(ps.errors.LimitError):
        round_trip(sources.even(), tmp_path / "x.json")


def test_a_graph_from_elsewhere_needs_only_symbols_and_probabilities(tmp_path):
    graph = nx.MultiDiGraph()
    edges = [("A", "A", "0", 0.5), ("A", "B", "1", 0.5), ("B", "A", "1", 1.0)]
    graph.add_edges_from((a, b, {"symbol": s, "probability": p}) for a, b, s, p in edges)
    nx.write_graphml(graph, tmp_path / "x.graphml")
    (tmp_path / "x.nodes.csv").write_text("id\nA\nB\n")
    rows = "".join(",".join(map(str, edge)) + "\r\n" for edge in edges)
    (tmp_path / "x.edges.csv").write_text(
        "\ufeffSource,Target,symbol,probability\r\n" + rows, "utf-8"
    )
    for name in ("x.graphml", "x.edges.csv"):
        machine = ps.import_file(tmp_path / name).machine
        assert machine == ps.Machine("01", sources.even().delta, sources.even().morph)
        assert machine.labels == ("A", "B")


def test_csv_that_a_spreadsheet_saved_again(tmp_path):
    machine = sources.example1()
    _, edges, _ = ps.export(machine, tmp_path / "x.csv")
    text = edges.read_text().replace('"', "").replace(",", ";").replace(".", ",")
    edges.write_text(text.lower() + ";;\n")
    assert ps.import_file(edges).machine == machine
    edges.write_text("Edges\n" + text)
    with pytest.raises(ps.PfsaError, match="first line of the edges"):
        ps.import_file(edges)


def test_nothing_is_overwritten_unasked(tmp_path):
    (edges := tmp_path / "x.edges.csv").write_text("mine")
    with pytest.raises(ps.PfsaError, match="already exists"):
        ps.export(sources.even(), tmp_path / "x.csv")
    with pytest.raises(ps.PfsaError, match="not a model"):
        ps.export("text", tmp_path / "x.csv", overwrite=True)
    assert (list(tmp_path.iterdir()), edges.read_text()) == ([edges], "mine")
    assert edges in ps.export(sources.even(), tmp_path / "x.csv", overwrite=True)
    assert edges.read_text().startswith(":START_ID")


@pytest.fixture
def machine():
    """Every awkward text as a symbol and as a label."""
    shape = sources.random_machine(np.random.default_rng(1), len(TEXTS), len(TEXTS), absent=0.7)
    return ps.Machine(TEXTS, shape.delta, shape.morph, labels=TEXTS)


def probabilities(machine):
    return sorted(machine.morph[machine.delta >= 0].tolist())


def test_networkx_opens_graphml(tmp_path, machine):
    graph = nx.read_graphml(*ps.export(machine, tmp_path / "x.graphml"))
    assert sorted(p for *_, p in graph.edges(data="probability")) == probabilities(machine)
    assert graph.nodes[str(TEXTS.index("<b>&amp;</b>"))]["label"] == "<b>&amp;</b>"


def test_pandas_opens_csv_and_no_cell_is_a_formula(tmp_path, machine):
    pd = pytest.importorskip("pandas")
    nodes, edges, _ = ps.export(machine, tmp_path / "x.csv")
    frame = pd.read_csv(edges)
    assert sorted(frame["probability:double"]) == probabilities(machine)
    assert set(frame[":END_ID"]) <= set(pd.read_csv(nodes)["id:ID"])
    for path in (nodes, edges):
        cells = {cell for row in csv.reader(path.read_text("utf-8").splitlines()) for cell in row}
        assert "'=1+1" in cells
        assert {cell for cell in cells if cell.startswith(tuple("=+-@\t\r"))} == {"-1"}


def test_pydot_opens_dot(tmp_path, machine):
    pydot = pytest.importorskip("pydot")
    (graph,) = pydot.graph_from_dot_file(*ps.export(machine, tmp_path / "x.dot"), encoding="utf-8")
    assert len(graph.get_nodes()) == machine.n_states
    found = sorted(float(edge.get("probability").strip('"')) for edge in graph.get_edges())
    assert found == probabilities(machine)


def test_mermaid_labels_hold_no_markup(tmp_path, machine):
    lines = ps.export(machine, tmp_path / "x.mmd")[0].read_text("utf-8").splitlines()
    text = r"((?:[^\W_]| |#\d+;)*)"
    labels = [re.fullmatch(rf'  s\d+\(\["{text}"\]\)', x)[1] for x in lines[1 : len(TEXTS) + 1]]
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), labels[0]) == "=1+1"
    edges = [
        re.fullmatch(rf'  s\d+ -->\|"{text} (\S+)"\| s\d+', x) for x in lines[len(TEXTS) + 1 :]
    ]
    assert sorted(float(edge[2]) for edge in edges) == probabilities(machine)


def test_storm_opens_prism_and_finds_the_same_symbol_rates(tmp_path, machine):
    storm = pytest.importorskip("stormpy")
    program = storm.parse_prism_program(str(*ps.export(machine, tmp_path / "x.prism")))
    chain, rates = storm.build_model(program), []
    for position in range(len(TEXTS)):
        (question,) = storm.parse_properties(f'LRA=? ["symbol_{position}"]', program)
        rates.append(storm.model_checking(chain, question).get_value(chain.initial_states[0]))
    assert_allclose(rates, machine.stationary @ machine.morph, atol=1e-5)


def test_scipy_opens_the_sparse_chain(tmp_path):
    matrix = sparse.load_npz(*ps.export(sources.example1(), tmp_path / "chain", "sparse"))
    assert_array_equal(matrix.toarray(), [[0.4, 0.3, 0.3], [1, 0, 0], [1, 0, 0]])


def test_a_run_with_one_state_s_counts_scaled_is_refused():
    document = json.loads(documents.to_text(documents.to_document(some_runs(0)[0])))
    edges = document["run"]["transitions"]
    for state in set(edges["source"]) - set(document["machine"]["states"]["id"]):
        scaled = [
            n * 3 if q == state else n for q, n in zip(edges["source"], edges["count"], strict=True)
        ]
        run = document["run"] | {"transitions": edges | {"count": scaled}}
        with pytest.raises(ps.PfsaError, match=r"do not add up|entropy rate"):
            documents.from_document(document | {"run": run})


@pytest.mark.parametrize("scope", ['for="edge"', 'for="all"', ""])
def test_graphml_defaults_fill_what_an_edge_lacks(tmp_path, scope):
    (tmp_path / "x.graphml").write_text(f"""
        <graphml xmlns="http://graphml.graphdrawing.org/xmlns">
        <key id="s" for="edge" attr.name="symbol" attr.type="string"><default>1</default></key>
        <key id="p" {scope} attr.name="probability" attr.type="double"><default>0.5</default></key>
        <key id="l" for="node" attr.name="label" attr.type="string"><default>odd</default></key>
        <graph edgedefault="directed">
        <node id="A"><data key="l">even</data></node><node id="B"/>
        <edge source="A" target="A"><data key="s">0</data></edge>
        <edge source="A" target="B"/>
        <edge source="B" target="A"><data key="p">1</data></edge>
        </graph></graphml>""")
    machine = ps.import_file(tmp_path / "x.graphml").machine
    assert machine == ps.Machine("01", sources.even().delta, sources.even().morph)
    assert machine.labels == ("even", "odd")


def test_a_diagram_that_mermaid_would_reject_is_refused(tmp_path):
    def ring(n, label):
        delta = (np.arange(n)[:, None] + 1) % n
        return ps.Machine("a", delta, np.ones((n, 1)), labels=[f"{label}{i}" for i in range(n)])

    assert len(ps.export(ring(500, "q"), tmp_path / "x.mmd")[0].read_text()) <= 50_000
    for machine in ring(501, "q"), ring(400, "long" * 30):
        with pytest.raises(ps.errors.LimitError, match="Mermaid draws at most"):
            ps.export(machine, tmp_path / "y.mmd")
    assert not (tmp_path / "y.mmd").exists()


@pytest.mark.parametrize(
    "text",
    [
        ",dry,wet\ndry,50,10\nwet,12,30\n",
        "\ufefffrom;wet;dry\r\nwet;30;12\r\ndry;10.0;50\r\n;;\r\n",
        '"wet"\t"dry"\n"dry"\t10\t50\n"wet"\t30\t12\n',
        "Weather moves\n\n; dry ;wet;\n dry;50;10;\nwet ;12;30;\n",
        "today, dry, wet, All\ndry, 50, 10, 60\nwet, 12, 30, 42\nAll, 62, 40, 102\n",
    ],
)
def test_a_matrix_of_counts_is_a_chain(tmp_path, text):
    (tmp_path / "x.csv").write_text(text, "utf-8", newline="")
    model = ps.import_file(tmp_path / "x.csv")
    assert model.machine.alphabet == model.machine.labels == ("dry", "wet")
    assert model.machine.counts.tolist() == [[50, 10], [12, 30]]
    assert_allclose(model.forecast(["dry", "wet"])[0], [12 / 42, 30 / 42], atol=0.01)


def test_a_matrix_may_hold_probabilities_and_numbered_states(tmp_path):
    (tmp_path / "x.csv").write_text(";10;2\n10;;1\n2;0,25;0,75\n")
    expected = ps.Machine([2, 10], [[0, 1], [0, -1]], [[0.75, 0.25], [1, 0]])
    assert ps.import_file(tmp_path / "x.csv").machine == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "same states"),
        ("time,value\n1,2\n3,4\n5,6\n", "same states"),
        (",a,b\na,1,2\nc,3,4\n", "same states"),
        (",a,a\na,1,2\na,3,4\n", "same states"),
        (",a,b\na,1\nb,3,4\n", "row of 'a' does not have a cell"),
        (",a,b\na,1,-2\nb,3,4\n", "From 'a' to 'b' it has '-2'"),
        (",a,b\na,1,2\nb,0,0\n", "'b' has no moves"),
        (",a,b\na,0.5,0.5\nb,0.3,0.6\n", "'b' sums to 0.9"),
    ],
)
def test_a_table_that_is_no_matrix_names_its_cause(tmp_path, text, cause):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ps.PfsaError, match=cause):
        ps.import_file(tmp_path / "x.csv")
