"""A model as nodes and edges, in GraphML and in the CSV files that graph databases load."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pfsastore.automaton.machine import Machine
from pfsastore.data.alphabet import Symbol, to_plain
from pfsastore.errors import DataError
from pfsastore.formats.export import documents
from pfsastore.formats.read.files import damaged_if_failing
from pfsastore.formats.read.request import listed
from pfsastore.model.model import Model, as_model
from pfsastore.model.serialization import Plain, require

Edge = tuple[Any, Any, Plain]

_NODE_HEADER = ("id:ID", "label", "stationary:double", "start:boolean", "context", ":LABEL")
_EDGE_HEADER = (":START_ID", ":END_ID", "symbol", "position:int", "probability:double")
_FORMULA = ("=", "+", "-", "@", "'")


def spelt(symbol: Symbol) -> str:
    """Text as it is if every format keeps it so, and otherwise as a JSON string."""
    text = str(symbol)
    plain = text.isprintable() and text == text.strip() and text[:1] not in ("", '"')
    return text if plain else json.dumps(text)


def _unspelt(text: str) -> str:
    return str(json.loads(text)) if text.startswith('"') else text


def _nodes(machine: Machine) -> Iterator[tuple[int, Plain]]:
    for row, share in enumerate(machine.stationary.tolist()):
        facts = {"label": spelt(machine.stored_labels[row]), "stationary": share}
        facts |= {"start": row == machine.start, "context": json.dumps(machine.contexts[row])}
        yield machine.state_ids[row], facts


def _edges(machine: Machine) -> Iterator[Edge]:
    names, ids = list(map(spelt, machine.alphabet)), machine.state_ids
    for source, code, target, probability, times in machine.transitions():
        facts = {"symbol": names[code], "position": code, "probability": probability}
        yield ids[source], ids[target], facts if times is None else facts | {"count": times}


def _rest(model: Model) -> str:
    """What nodes and edges do not hold."""
    alphabet = to_plain(model.machine.alphabet)
    head = {"format_version": documents.FORMAT_VERSION, "alphabet": alphabet}
    return documents.to_text(head | documents.model_part(model))


def _model_from(nodes: dict[str, Plain], edges: list[Edge], rest: str | None) -> Model:
    """A graph from elsewhere needs only a symbol and a probability on each edge."""
    record = documents.from_text(rest) if rest else None
    if isinstance(record, dict):
        documents.require_known(record.get("format_version", 1))
    require(nodes and edges, "it has no nodes or no edges")
    has_facts = all({"symbol", "probability"} <= facts.keys() for *_, facts in edges)
    require(has_facts, "an edge lacks its symbol or probability")
    require(all(a in nodes and b in nodes for a, b, _ in edges), "an edge names no node")
    with damaged_if_failing("a machine", (KeyError, TypeError, ValueError, RecursionError)):
        machine = _machine_part(nodes, edges, record["alphabet"] if record else None)
    built = documents.machine_from(machine)
    names = list(map(spelt, built.alphabet))
    pairs = zip(edges, machine["transitions"]["symbol"], strict=True)
    agree = not record or all(facts["symbol"] == names[place] for (*_, facts), place in pairs)
    require(agree, "a symbol is not the one at its position in the alphabet")
    return documents.model_from(record, built) if record else Model(built)


def _machine_part(nodes: dict[str, Plain], edges: list[Edge], alphabet: Any) -> Plain:
    numbered = all(name.isdecimal() for name in nodes)
    names = sorted(nodes, key=int) if numbered else list(nodes)
    ids = {name: int(name) if numbered else place for place, name in enumerate(names)}
    facts = [facts for *_, facts in edges]
    if alphabet is None:
        symbols = [_unspelt(str(edge["symbol"])) for edge in facts]
        alphabet = sorted(set(symbols), key=lambda symbol: (symbol == "<end>", symbol))
        places = {symbol: place for place, symbol in enumerate(alphabet)}
        positions = [places[symbol] for symbol in symbols]
        alphabet = [None if symbol == "<end>" else symbol for symbol in alphabet]
    else:
        positions = [int(edge["position"]) for edge in facts]
    return {
        "alphabet": alphabet,
        "states": {
            "id": list(ids.values()),
            "label": [_unspelt(str(nodes[name].get("label", name))) for name in names],
            "context": [json.loads(nodes[name].get("context", "null")) for name in names],
        },
        "transitions": {
            "source": [ids[source] for source, _, _ in edges],
            "symbol": positions,
            "target": [ids[target] for _, target, _ in edges],
            "probability": [float(edge["probability"]) for edge in facts],
            "count": [int(edge["count"]) for edge in facts] if "count" in facts[0] else None,
        },
    }


def write_graphml(thing: Any, path: Path) -> None:
    import networkx as nx

    model = as_model(thing)
    graph: nx.MultiDiGraph[int] = nx.MultiDiGraph(pfsastore=_rest(model))
    graph.add_nodes_from(_nodes(model.machine))
    for number, (source, target, facts) in enumerate(_edges(model.machine)):
        graph.add_edge(source, target, key=f"e{number}", **facts)
    with path.open("wb") as file:
        nx.write_graphml_xml(graph, file, named_key_ids=True)


def read_graphml(text: str) -> Model:
    from networkx import GraphMLReader

    if "<!DOCTYPE" in text:
        raise DataError("GraphML with a DOCTYPE is not read.", "Remove that declaration.")
    with damaged_if_failing("GraphML"):
        reader: Any = GraphMLReader(force_multigraph=True)
        bare = text.replace("<graphml>", f'<graphml xmlns="{reader.NS_GRAPHML}">', 1)
        graph = next(reader(string=bare))
        keys, defaults = reader.find_graphml_keys(reader.xml)

    def completed(scope: str, facts: Plain) -> Plain:
        """A key's <default> holds for each element that lacks it. networkx leaves that to us."""
        held = [key for key in defaults if keys[key]["for"] in (scope, "all", None)]
        return {keys[key]["name"]: defaults[key] for key in held} | facts

    require(graph.is_directed(), "its edges have no direction")
    nodes = {node: completed("node", facts) for node, facts in graph.nodes(data=True)}
    edges = [(a, b, completed("edge", facts)) for a, b, facts in graph.edges(data=True)]
    return _model_from(nodes, edges, completed("graph", graph.graph).get("pfsastore"))


def csv_paths(path: Path) -> list[Path]:
    """The nodes, the edges and the rest of the model, given any of them or `name.csv`."""
    endings = (".nodes.csv", ".edges.csv", ".model.json")
    ending = next((e for e in (*endings, ".csv") if path.name.lower().endswith(e)), "")
    stem = path.name[: len(path.name) - len(ending)]
    return [path if one == ending else path.parent / (stem + one) for one in endings]


def write_csv(thing: Any, nodes: Path, edges: Path, rest: Path) -> None:
    """The headers are those of Neo4j's bulk import."""
    model = as_model(thing)
    machine, is_counted = model.machine, model.machine.edges.counts is not None
    _write_rows(nodes, _NODE_HEADER, ([n, *f.values(), "State"] for n, f in _nodes(machine)))
    header = (*_EDGE_HEADER, *(["count:long"] if is_counted else []), ":TYPE")
    _write_rows(edges, header, ([a, b, *f.values(), "TRANSITION"] for a, b, f in _edges(machine)))
    rest.write_text(_rest(model) + "\n", encoding="utf-8")


def _write_rows(path: Path, header: Any, rows: Iterator[list[Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(header) + "\n")
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """An apostrophe in front keeps a spreadsheet from running text as a formula."""
    if isinstance(cell, bool):
        return str(cell).lower()
    is_formula = isinstance(cell, str) and cell.startswith(_FORMULA)
    return "'" + cell if is_formula and not cell.removeprefix("-").isdecimal() else cell


def read_csv(nodes: str, edges: str, rest: str | None) -> Model:
    """The files may have been through a spreadsheet."""
    states = [(facts["id"], facts) for facts in _read_rows(nodes, "nodes", {"id"})]
    require(len(dict(states)) == len(states), "a node is listed twice")
    links = []
    for facts in _read_rows(edges, "edges", {"source", "target", "symbol", "probability"}):
        facts["probability"] = facts["probability"].replace(",", ".")
        links.append((facts["source"], facts["target"], facts))
    return _model_from(dict(states), links, rest)


def csv_rows(text: str, separator: str) -> list[list[str]]:
    """The rows that are not empty."""
    with damaged_if_failing("CSV", (csv.Error,)):
        rows = list(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True))
    return [row for row in rows if any(row)]


def _read_rows(text: str, what: str, needed: set[str]) -> Iterator[Plain]:
    separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    header, *rows = csv_rows(text, separator) or [[]]
    roles = {"id": "id", "start_id": "source", "end_id": "target"}
    names = [roles.get(role, name) for name, _, role in (c.lower().partition(":") for c in header)]
    if absent := sorted(needed - set(names)):
        cause = f"The first line of the {what} names no column {listed(absent)}."
        raise DataError(cause, "Put the column names on the first line.")
    for number, row in enumerate(rows, 2):
        facts = {name: cell.removeprefix("'") for name, cell in zip(names, row, strict=False)}
        fits = not any(row[len(names) :]) and needed <= facts.keys()
        require(fits, f"row {number:,} of the {what} does not fit their columns")
        yield facts
