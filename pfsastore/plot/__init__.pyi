from .curves import steps as steps
from .curves import tradeoff as tradeoff
from .graphs import automaton as automaton
from .graphs import context_tree as context_tree
from .graphs import reduction as reduction
from .graphs import step as step
