"""A machine in the languages of Graphviz, Mermaid and the PRISM model checker."""

import json
import re
from collections.abc import Iterator
from itertools import groupby

from pfsastore.automaton.machine import Machine
from pfsastore.errors import LimitError
from pfsastore.formats.export.node_link import spelt

# Mermaid's defaults for maxTextSize and maxEdges, which a diagram itself may not raise.
_MERMAID_CHARACTERS, _MERMAID_EDGES = 50_000, 500


def dot(machine: Machine) -> Iterator[str]:
    """Labels show three digits; the `probability` attribute has them all."""
    ids, names = machine.state_ids, [_dot_text(spelt(symbol)) for symbol in machine.alphabet]
    yield "digraph machine {"
    yield "  rankdir=LR;"
    for row, label in enumerate(machine.labels):
        start = ", style=bold" if row == machine.start else ""
        yield f'  {ids[row]} [label="{_dot_text(spelt(label))}"{start}];'
    for row, symbol, target, probability, _ in machine.transitions():
        facts = f'label="{names[symbol]}: {probability:.3g}", probability="{probability!r}"'
        yield f"  {ids[row]} -> {ids[target]} [{facts}];"
    yield "}"


def _dot_text(text: str) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a label."""
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def mermaid(machine: Machine) -> list[str]:
    """A machine that Mermaid would not draw is refused."""
    lines = list(_mermaid_lines(machine)) if len(machine.edges.codes) <= _MERMAID_EDGES else []
    text = "".join(line + "\n" for line in lines)
    size = len(text.encode("utf-16-le")) // 2  # as JavaScript counts
    if not lines or size > _MERMAID_CHARACTERS:
        raise LimitError(
            f"Mermaid draws at most {_MERMAID_EDGES} transitions and {_MERMAID_CHARACTERS:,} "
            "characters, and this machine has more.",
            "Export it as DOT or GraphML, or reduce it first.",
        )
    return lines


def _mermaid_lines(machine: Machine) -> Iterator[str]:
    ids, names = machine.state_ids, [_mermaid_text(spelt(symbol)) for symbol in machine.alphabet]
    yield "flowchart LR"
    for row, label in enumerate(machine.labels):
        text = _mermaid_text(spelt(label))
        yield f'  s{ids[row]}[["{text}"]]' if row == machine.start else f'  s{ids[row]}(["{text}"])'
    for row, symbol, target, probability, _ in machine.transitions():
        yield f'  s{ids[row]} -->|"{names[symbol]}#58; {probability!r}"| s{ids[target]}'


def _mermaid_text(text: str) -> str:
    """Mermaid finds Markdown, HTML, icons and formulas even in quotes, but not in entity codes."""
    return re.sub(r"[^\w ]|_", lambda match: f"#{ord(match[0])};", text)


def prism(machine: Machine) -> Iterator[str]:
    """A DTMC on the state's row and the last symbol's position, which is -1 at first."""
    start = int(machine.stationary.argmax()) if machine.start is None else machine.start
    yield "dtmc\n\nmodule machine"
    yield f"  state : [0..{max(machine.n_states - 1, 1)}] init {start};"
    yield f"  symbol : [-1..{len(machine.alphabet) - 1}] init -1;"
    for row, group in groupby(machine.transitions(), key=lambda transition: transition.source):
        updates = (f"{p!r} : (state'={to}) & (symbol'={s})" for _, s, to, p, _ in group if p > 0)
        yield f"\n  // id {machine.state_ids[row]}: {json.dumps(machine.labels[row])}"
        yield f"  [] state={row} -> {' + '.join(updates)};"
    yield "endmodule\n"
    for position, symbol in enumerate(machine.alphabet):
        yield f'label "symbol_{position}" = symbol={position}; // {json.dumps(str(symbol))}'
