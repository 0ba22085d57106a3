import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.font_manager import fontManager

import pfsastore as ps
from tests import sources
from tests.web import histories

SIGNAL = sources.logistic_signal(5000)
STAYS = ("a" * 3 + "b" * 5) * 200


@pytest.fixture(scope="module")
def run():
    return histories.example_2()


def line(axes, label):
    return next(line for line in axes.lines if line.get_label() == label)


def texts(figure):
    return [text.get_text() for text in figure.findobj(matplotlib.text.Text)]


def test_steps_and_tradeoff_plot_the_runs_own_figures(run):
    states, rates, distances = ps.plot.steps(run).axes
    assert list(states.lines[0].get_ydata()) == [machine.n_states for machine in run]
    assert list(rates.lines[0].get_ydata()) == pytest.approx([m.entropy_rate for m in run])
    assert list(line(distances, "merge").get_ydata())[-1] == run.steps[-1].distance
    assert "bits per symbol" in rates.get_ylabel()
    (axes,) = ps.plot.tradeoff(run, SIGNAL).axes
    assert list(axes.lines[0].get_xydata()[-1]) == [
        run.machine.n_states,
        run.model.log_loss(SIGNAL),
    ]


def test_a_tradeoff_leaves_out_the_steps_of_format_1_that_hold_part_of_their_data(tmp_path):
    with histories.format_1(tmp_path) as store:
        whole = [one.n_states for one in store.log("causal") if not one.partial]
        (axes,) = ps.plot.tradeoff(store.load_run("causal")).axes
    assert list(axes.lines[0].get_xdata()) == whole


def test_a_reduction_gives_merged_states_the_letter_of_their_result(run):
    written = texts(ps.plot.reduction(run))
    letters = {int(text.split()[1][1:]): text[1] for text in written if text.startswith("[")}
    for coarse, fine in run.steps[-1].classes.items():
        assert {letters[state] for state in fine if state in letters} == {letters[coarse]}
    assert f"After: {run.machine.n_states} states, {run.machine.entropy_rate:.4f} bits" in written


def test_the_signal_is_coloured_by_its_cell_and_a_gap_is_left_open(run):
    signal = SIGNAL.copy()
    signal[20] = np.nan
    dots = ps.plot.signal(run, signal, 10, 60).axes[0].collections[0]
    assert dots.get_offsets()[:, 0].tolist() == [k for k in range(10, 60) if k != 20]
    cells = np.digitize(dots.get_offsets()[:, 1], [0.7, 0.77])
    pairs = set(zip(cells, map(tuple, dots.get_facecolors()), strict=True))
    assert len(pairs) == len({colour for _, colour in pairs}) == 3


def test_shapes_are_the_mean_of_the_windows_that_end_in_each_symbol():
    saw = np.tile([0.0, 1.0, 2.0], 100)
    figure = ps.plot.shapes(
        ps.learn(saw, "fixed", depth=1, symbolizer=ps.Uniform(3)), saw, length=3
    )
    means = [line(axes, "mean").get_ydata().tolist() for axes in figure.axes]
    assert means == [[1, 2, 0], [2, 0, 1], [0, 1, 2]]


def test_transitions_and_durations_find_fixed_stays():
    model = ps.learn(STAYS, "dwell")
    a, b = ps.plot.transitions(model).axes
    assert line(a, "to b").get_ydata().tolist() == pytest.approx([0, 0, 1], abs=1e-3)
    assert line(b, "to a").get_ydata().tolist() == pytest.approx([0, 0, 0, 0, 1], abs=1e-3)
    for axes, length in zip(ps.plot.durations(model, STAYS).axes, (3, 5), strict=True):
        assert [p.get_data().values.tolist() for p in axes.patches] == [
            [0] * (length - 1) + [1]
        ] * 2


def test_a_renewed_forecast_is_the_models_from_each_origin(run):
    figure = ps.plot.forecast(run, SIGNAL, horizon=4, start=100, repeats=2)
    expected = np.concatenate([run.model.forecast(SIGNAL[:start], 4) for start in (100, 104)])
    assert np.allclose(figure.axes[1].collections[0].get_array().T, expected)
    steps, values = figure.axes[0].lines[0].get_data()
    assert values[list(steps).index(1)] == SIGNAL[100]


def test_accuracy_has_persistence_beside_it():
    axes = ps.plot.accuracy(ps.learn("ab" * 50, "fixed", depth=1), "ab" * 50, 3).axes[0]
    assert line(axes, "model").get_ydata().tolist() == [100, 100, 100]
    assert line(axes, "persistence").get_ydata().tolist() == [0, 100, 0]


def test_a_spike_survives_in_a_long_plot_of_anomalies(run):
    signal = sources.logistic_signal(10_000)
    signal[6001] = 9.0
    values, scores = ps.plot.anomalies(run, signal).axes
    assert values.lines[0].get_ydata().max() == 9.0
    x, y = scores.lines[0].get_data()
    assert (x[np.nanargmax(y)], np.nanmax(y) > 1) == (6000, True)
    assert values.texts[0].get_position()[0] == pytest.approx(6001, abs=5)


def test_of_several_channels_that_of_the_worst_anomaly_is_drawn():
    usual, today = np.random.default_rng(0).normal(size=(2, 600, 3))
    today[300, 2] = 50.0
    values = ps.plot.anomalies(ps.learn(usual, "fixed", depth=0), today).axes[0]
    assert values.lines[0].get_ydata().max() == 50.0
    assert "channel 3 of 3" in values.get_ylabel()


@pytest.mark.parametrize("name", ["automaton", "step", "context_tree", "transitions", "signal"])
def test_markup_and_dollars_stay_text_in_svg(name):
    run, before = histories.marked_up_run(), dict(matplotlib.rcParams)
    figure = getattr(ps.plot, name)(run, *[histories.SYMBOLS] * (name == "signal"))
    assert dict(matplotlib.rcParams) == before
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.BytesIO(), format="svg")
    written = "".join(ElementTree.fromstring(svg.getvalue()).itertext())
    assert all(symbol in written for symbol in histories.SYMBOLS)


def test_a_figure_shows_in_a_notebook():
    assert ps.plot.automaton(sources.even())._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda run: ps.plot.steps(run.model), "has no steps"),
        (lambda run: ps.plot.automaton("pump"), "not a model"),
        (lambda run: ps.plot.automaton(run, state=999), "no state 999"),
        (lambda run: ps.plot.automaton(run, max_states=500), "past the limit"),
        (lambda run: ps.plot.context_tree(run.model), "not single contexts"),
        (lambda run: ps.plot.reduction(ps.learn(STAYS, "fixed", depth=1)), "no merges"),
        (lambda run: ps.plot.step(run, 99), "no step 99"),
        (lambda run: ps.plot.signal(run, SIGNAL, start=5000), "has 5,000 samples"),
        (lambda run: ps.plot.signal(run, []), "0 samples|empty"),
        (lambda run: ps.plot.anomalies(run, []), "empty"),
        (lambda run: ps.plot.shapes(sources.even(), [0, 1]), "no shapes"),
        (lambda run: ps.plot.durations(ps.learn(STAYS, "jump"), STAYS), "jump chain"),
        (lambda run: ps.plot.forecast(run, SIGNAL, 200, repeats=200), "past the limit"),
    ],
)
def test_bad_requests_name_their_cause(run, draw, words):
    with pytest.raises(ps.PfsaError, match=words):
        draw(run)


@pytest.mark.filterwarnings("error:Glyph")
@pytest.mark.parametrize("kind", ["png", "pdf"])
def test_japanese_is_drawn_in_a_font_of_the_computer(kind):
    if "Noto Sans CJK JP" not in fontManager.get_font_names():
        pytest.skip("No Japanese font is installed")
    machine = ps.Machine(["受付", "会計"], [[0, 0]], [[0.5, 0.5]])
    for plot in ps.plot.automaton, ps.plot.transitions:
        plot(machine).savefig(io.BytesIO(), format=kind)
