"""A model's bank as a table of members and a picture of the channels that depend on each other."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from pfsastore.lineage.diff import described
from pfsastore.model.model import Model
from pfsastore.plot.layout import Arrow, Box, Drawing, fitted
from pfsastore.plot.style import SYMBOL_WIDTH
from pfsastore.symbolize.filtered import Filtered
from pfsastore.text import counted, shortened
from pfsastore.web.summaries import channel_name


class Member(NamedTuple):
    name: str
    channel: str
    watches: str
    scale: int
    n_states: int
    entropy_rate: float


class Dependency(NamedTuple):
    """`channel` follows `driver`, `delay` samples later."""

    driver: str
    channel: str
    delay: int


class Bank(NamedTuple):
    members: list[Member]
    dependencies: list[Dependency]

    def drawing(self) -> Drawing:
        delays = defaultdict(list)
        for driver, channel, delay in self.dependencies:
            delays[driver, channel].append(delay)
        names = list(dict.fromkeys(name for pair in delays for name in pair))
        short = shortened(names, SYMBOL_WIDTH)
        boxes = [Box((text,), title=name) for text, name in zip(short, names, strict=True)]
        arrows = [
            Arrow(names.index(a), names.index(b), tuple(map(_later, own)), use=0.3, likeliest=True)
            for (a, b), own in delays.items()
        ]
        return fitted(boxes, arrows, (900, 600))


def _later(delay: int) -> str:
    return f"{counted(delay, 'sample')} later" if delay else "at once"


def bank_of(model: Model) -> Bank:
    named = partial(channel_name, model)
    members = []
    dependencies: dict[Dependency, None] = {}
    for name, member in model.bank.items():
        cells, machine = member.symbolizer, member.machine
        measures = machine.n_states, machine.entropy_rate
        if not isinstance(cells, Filtered):  # a bank that was put together by hand
            members.append(Member(name, "any channel", described(cells), 1, *measures))
            continue
        watches = ("level", "change", "change of the change")[cells.order]
        if cells.seasonal:
            watches += f" over a period of {counted(cells.lag, 'sample')}"
        if cells.driver is not None:
            watches += f", less what {named(cells.driver)} predicts"
            dependencies[Dependency(named(cells.driver), named(cells.channel), cells.delay)] = None
        members.append(Member(name, named(cells.channel), watches, cells.scale, *measures))
    return Bank(members, list(dependencies))
