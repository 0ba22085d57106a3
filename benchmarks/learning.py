"""Size, held-out loss and time of the learners, beside vlmc and AALpy.

Alone it gives the times. With the argument `accuracy` it gives every table, which takes minutes.
"""

import sys

import numpy as np

import pfsastore as ps
from benchmarks import peers
from benchmarks.timing import public_data, seconds, table, timed, warm
from tests import sources

N = 1_000_000


def samples(n, seed=100):
    """Each source's name, true machine, and `n` symbols to learn from and a million held out."""
    signal = sources.logistic_signal(n + N)
    cells = ps.Quantile(3).fit(signal[:n]).transform(signal)
    yield "logistic", None, cells[:n], cells[n:]
    machines = {
        "even": sources.even(),
        "Example 1": sources.example1(),
        "rrxor": sources.rrxor(),
        "lag-3": sources.lag3(),
        "independent": sources.independent(),
        "order-5": sources.order5(seed),
    }
    for name, machine in machines.items():
        yield name, machine, machine.sample(n, seed + 1), machine.sample(N, seed + 2)


def default_learner(sizes, times, in_full):
    for name, machine, train, test in samples(N):
        if name == "order-5" and not in_full:  # AALpy takes a minute
            continue
        alphabet, as_list = sorted(set(train.tolist())), train.tolist()
        ours, run = warm(lambda x=train: ps.learn(x))
        cut = peers.pieces(as_list)
        theirs, chain = timed(lambda x=cut: peers.fit_alergia(x), repeats=1)
        times.append([name, seconds(ours), seconds(theirs), f"{theirs / ours:.1f}"])
        if not in_full:
            continue
        tree = peers.fit_vlmc(as_list, len(alphabet), 30 if len(alphabet) < 4 else 8)
        truth = f"{machine.n_states:,}, {ps.Model(machine).log_loss(test):.4f}" if machine else ""
        sizes.append(
            [
                name,
                truth,
                f"{run.machine.n_states:,}, {run.model.log_loss(test):.4f}",
                f"{tree.context_count:,}, {peers.vlmc_loss(tree, as_list, test.tolist()):.4f}",
                f"{len(chain.states):,}, {peers.alergia_model(chain, alphabet).log_loss(test):.4f}",
            ]
        )


def trees(n):
    for name, _, train, _ in samples(n):
        as_list, n_symbols = train.tolist(), int(train.max()) + 1
        ours, _ = warm(lambda x=train: ps.learn(x, "tree", max_depth=8), repeats=15)
        theirs, _ = timed(
            lambda x=as_list, k=n_symbols: peers.fit_vlmc(x, k, 8), repeats=3 if n == N else 1
        )
        yield name, seconds(ours), seconds(theirs), f"{theirs / ours:.1f}"


def logistic():
    """The held-out loss moves by a thousandth from one million to the next, so use ten."""
    signal = sources.logistic_signal(11 * N)
    cells = ps.Quantile(3).fit(signal[:N]).transform(signal)
    for options in ({}, {"max_states": 24}, {"max_states": 18}, {"method": "fixed", "depth": 8}):
        model = ps.learn(cells[:N], **options).model
        losses = [model.log_loss(part) for part in np.split(cells[N:], 10)]
        spread = f"{min(losses):.4f} to {max(losses):.4f}"
        yield f"`{options}`", model.machine.n_states, f"{np.mean(losses):.5f}", spread


def causal_sizes(trials=50):
    rng = np.random.default_rng(2024)
    for n_symbols, absent in ((2, 0.0), (2, 0.15), (3, 0.3), (4, 0.0)):
        exact = {"causal": 0, "auto": 0}
        for trial in range(trials):
            machine = sources.random_minimal(rng, 3 + trial % 5, n_symbols, absent, apart=0.05)
            data = machine.sample(N, trial)
            for method in exact:
                exact[method] += ps.learn(data, method).machine.n_states == machine.n_states
        yield n_symbols, f"{absent:.0%}", *(f"{n} of {trials}" for n in exact.values())


def traces():
    rng = np.random.default_rng(2025)
    for shape in ((5, 4, 3), (15, 4, 3), (30, 8, 3), (50, 20, 4), (70, 6, 3), (70, 300, 5)):
        machine = sources.random_traces_machine(rng, *shape)
        train, test = machine.sample(20_000, 1), machine.sample(20_000, 2)
        time, run = warm(lambda x=train: ps.learn(x, traces=True), repeats=1)
        excess = ps.Model(machine).log_prob(test).mean() - run.model.log_prob(test).mean()
        yield *shape[:2], run.machine.n_states, f"{2**excess - 1:.2%}", seconds(time)


def real_sequences(folder):
    for path in sorted((folder / "sequences").iterdir()):
        codes = np.unique(np.asarray(ps.read(path)), return_inverse=True)[1]
        for share in (0.5, 0.8):
            train, test = np.split(codes, [int(share * len(codes))])
            model = ps.learn(train).model
            ours = model.surprisal(codes)[len(train) :].mean()
            tree = peers.fit_vlmc(train.tolist(), int(codes.max()) + 1, 10)
            theirs = peers.vlmc_loss(tree, train.tolist(), test.tolist())
            sizes = f"{model.machine.n_states}, {ours:.4f}", f"{tree.context_count}, {theirs:.4f}"
            yield path.name, f"{len(train):,}", *sizes, f"{ours / theirs - 1:+.2%}"


def event_log(folder, splits=10):
    cases = ps.read(folder / "eventlog/sepsis.csv", column="Activity", case="Case ID")
    orders = [np.random.default_rng(seed).permutation(len(cases)) for seed in range(splits)]
    parts = [np.split(order, [4 * len(cases) // 5]) for order in orders]
    default = None
    for options in ({}, *({"method": "fixed", "depth": depth} for depth in range(1, 6))):
        models = [(ps.learn(cases[train], **options).model, cases[test]) for train, test in parts]
        losses = np.array([model.log_loss(test) for model, test in models])
        wins = "" if default is None else f"{(default < losses).sum()} of {splits}"
        default = losses if default is None else default
        states = np.mean([model.machine.n_states for model, _ in models])
        yield f"`{options}`", f"{states:,.0f}", f"{losses.mean():.4f}", wins


def main():
    sizes, times, in_full = [], [], "accuracy" in sys.argv[1:]
    default_learner(sizes, times, in_full)
    table("auto, a million symbols", ["source", "pfsastore", "AALpy", "ratio"], times)
    for n in (N, 10 * N):
        table(f"tree, depth 8, {n:,} symbols", ["source", "pfsastore", "vlmc", "ratio"], trees(n))
    if not in_full:
        return
    table("States and held-out bits", ["source", "truth", "auto", "vlmc", "AALpy"], sizes)
    table("Logistic map", ["options", "states", "mean of ten millions", "range"], logistic())
    table("Exact sizes", ["symbols", "absent transitions", "causal", "auto"], causal_sizes())
    table("Traces", ["states", "symbols", "found", "excess perplexity", "time"], traces())
    if folder := public_data():
        header = ["file", "learnt on", "auto", "vlmc", "loss beside vlmc"]
        table("Real sequences", header, real_sequences(folder))
        table("Sepsis log", ["options", "states", "held-out bits", "auto wins"], event_log(folder))


if __name__ == "__main__":
    main()
