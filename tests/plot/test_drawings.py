from itertools import combinations

import networkx as nx
import numpy as np
import pytest

import pfsastore as ps
from pfsastore.plot import style
from pfsastore.plot.close_ups import Snapshot, close_up
from pfsastore.plot.contexts import tree_drawing
from pfsastore.plot.drawings import machine_drawing, map_levels
from pfsastore.plot.names import names_of
from tests import sources


def rectangles(drawing):
    """Boxes and the labels of arrows, as centre and size. A character is 0.6 em wide."""
    yield from ((box.x, box.y, *box.size) for box in drawing.boxes)
    for arrow in drawing.arrows:
        if arrow.lines:
            yield *arrow.label_at, 6.6 * max(map(len, arrow.lines)), 11 * len(arrow.lines)


def assert_clear(drawing):
    for x, y, width, height in rectangles(drawing):
        assert width / 2 <= x <= drawing.width - width / 2
        assert height / 2 <= y <= drawing.height - height / 2
    for (x, y, w, h), (u, v, p, q) in combinations(rectangles(drawing), 2):
        assert abs(x - u) >= (w + p) / 2 or abs(y - v) >= (h + q) / 2


@pytest.mark.parametrize("seed", range(20))
def test_arrows_are_the_machines_transitions_and_nothing_overlaps(seed):
    rng = np.random.default_rng(seed)
    machine = sources.random_machine(rng, rng.integers(1, 40), rng.integers(1, 4))
    drawing = machine_drawing(machine, {0: 0} if seed % 2 else None)
    drawn = {
        (drawing.boxes[arrow.source].state, drawing.boxes[arrow.target].state, int(symbol)): float(
            p
        )
        for arrow in drawing.arrows
        for symbol, p in (line.split(": ") for line in arrow.lines)
    }
    graph = machine.to_networkx()
    assert drawn == pytest.approx(
        {key: graph.edges[key]["probability"] for key in drawn}, abs=0.005
    )
    assert bool(drawing.note) == (len(drawn) < graph.number_of_edges())
    for box in drawing.boxes:
        assert box.partial == (
            sum(key[0] == box.state for key in drawn) < graph.out_degree(box.state)
        )
    assert_clear(drawing)


def test_a_large_machine_shows_a_connected_part_and_says_so():
    machine = sources.order5()
    drawing = machine_drawing(machine, max_states=16)
    assert machine.stationary.argmax() == drawing.boxes[0].state
    graph = nx.Graph((arrow.source, arrow.target) for arrow in drawing.arrows)
    assert len(graph) == 16
    assert nx.is_connected(graph)
    assert "16 of 1,024 states" in drawing.note
    assert_clear(drawing)


def test_a_neighbourhood_is_the_states_next_to_the_one_chosen():
    machine = sources.order5()
    drawing = machine_drawing(machine, {77: 0})
    neighbours = set(nx.all_neighbors(machine.to_networkx(), 77))
    assert {box.state for box in drawing.boxes} == {77, *neighbours}


def test_a_transition_that_is_never_taken_is_not_drawn():
    drawing = machine_drawing(ps.Machine("ab", [[1, 0], [0, 1]], [[1, 0], [1, 0]]))
    assert [arrow.lines for arrow in drawing.arrows] == [("a: 1.00",)] * 2
    assert not drawing.note


def test_many_symbols_share_an_arrow():
    (arrow,) = machine_drawing(ps.Machine(range(500), [[0] * 500], [[0.002] * 500])).arrows
    assert arrow.lines == ("0: 0.002", "1: 0.002", "498 more: 0.996")


def test_the_context_tree_hangs_each_word_under_its_newer_part():
    machine = ps.learn(sources.lag3().sample(5000), "fixed", depth=3).machine
    whole, cut = tree_drawing(machine, 8), tree_drawing(machine, 4)
    assert {box.lines[0] for box in whole.boxes if box.group == 0} == set(machine.labels)
    for arrow in whole.arrows:
        parent, child = (whole.boxes[end].lines[0] for end in arrow[:2])
        assert parent == (child[1:] or "*")
    assert sum(box.partial for box in cut.boxes) == 4
    assert "8 states, left out" in cut.note
    assert_clear(whole)


def test_long_labels_break_between_symbols_and_keep_what_tells_them_apart():
    assert names_of(("0", "1")).lines("|".join(c * 20 for c in "0101"))[0] == "0" * 20 + "|"
    names = names_of(("blood test", "send home", "x"))
    assert names.lines("blood test send home blood test") == (
        "blood test > send home >",
        "blood test",
    )
    assert names.lines(" ".join(["blood test"] * 9 + ["x"]))[-1].endswith("> x")
    assert names.lines("…send home > x #3") == ("…send home > x #3",)


@pytest.mark.parametrize("traces", [False, True])
def test_a_close_up_from_the_ledger_shows_the_machines_own_figures(traces):
    data = sources.random_machine(np.random.default_rng(1), 6, 3).sample(6000)
    data = list(data.reshape(-1, 6)) if traces else data
    run = ps.learn(data, "dmarkov", max_depth=3, min_gain=0, max_states=8, traces=traces)
    large = [k for k, step in enumerate(run.steps) if step.n_states > 9]
    assert {run.steps[k].op for k in large} >= {"split", "merge"}
    for k in large:
        machine, groups = run[k], dict.fromkeys(run.steps[k].begun, 0)
        drawing = close_up(Snapshot(run.ledger, k, 0.0), groups)
        for arrow in drawing.arrows:
            source, target = drawing.boxes[arrow.source], drawing.boxes[arrow.target]
            row = machine.row(source.state)
            assert source.title == f"State {source.state}: {machine.labels[row]}"
            assert source.lines[-1].endswith(style.percent(machine.stationary[row]))
            assert source.round == (row == machine.start)
            for symbol, p in (line.split(": ") for line in arrow.lines):
                code = -1 if target.state is None else int(symbol)
                assert float(p) == pytest.approx(
                    machine.morph[row, code], abs=0.00501
                )  # two decimals
                assert target.state in (None, machine.state_ids[machine.delta[row, code]])
        assert_clear(drawing)


def test_a_map_hides_the_rarest_first_and_ends_with_everything():
    machine = sources.random_machine(np.random.default_rng(2), 25, 3)
    levels = map_levels(machine)
    drawn = [
        {(level.boxes[a.source].state, int(line[0])) for a in level.arrows for line in a.lines}
        for level in levels
    ]
    assert np.unravel_index(machine.flows.argmax(), machine.flows.shape) in drawn[0]
    assert sum(machine.flows[cell] for cell in drawn[0]) >= 0.5
    assert [len(cells) for cells in drawn] == sorted({len(cells) for cells in drawn})
    assert (len(drawn[-1]), levels[-1].note) == (np.count_nonzero(machine.morph), "")


def test_letters_go_on_past_z():
    assert [style.letter(index) for index in (0, 25, 26, 702)] == ["A", "Z", "AA", "AAA"]


def test_the_start_is_no_neighbour_of_the_state_that_ends_a_trace():
    machine = ps.learn([list("abcdef")] * 5, "fixed", depth=1, traces=True).machine
    drawing = machine_drawing(machine, {machine.state_ids[machine.row("f")]: 0}, max_states=4)
    assert sorted(box.lines[0] for box in drawing.boxes) == ["e", "end", "f"]
