"""The shapes of the JSON documents of machines, models and runs, for imports and `verify`."""

from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from pfsastore.jsonable import nesting
from pfsastore.model.serialization import Plain, require

MAX_NESTING = 32  # far more than any stored value has, and far less than Python can recurse


def _shallow(value: dict[str, Any]) -> dict[str, Any]:
    if nesting(value) > MAX_NESTING:
        raise ValueError(f"its values are nested more than {MAX_NESTING} deep")
    return value


# The ranges are those of the store's columns.
Whole = Annotated[int, Field(ge=0, lt=2**31)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Free = Annotated[dict[Any, Any], AfterValidator(_shallow)]
Members = Annotated[list[Whole], Field(min_length=1)]


class Shape(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    @classmethod
    def checked(cls, value: Any, part: str) -> Plain:
        """The value as it is, or an error that gives the path to its first wrong field."""
        try:
            cls.model_validate(value)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            require(False, f"{'.'.join(map(str, [part, *first['loc']]))}: {first['msg']}")
        return dict(value)


class Table(Shape):
    """Each field is a column."""

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if len({len(column) for _, column in self if column is not None}) > 1:
            raise ValueError("its columns differ in length")
        return self


class States(Table):
    id: list[Whole]
    label: list[str]
    context: list[list[Whole] | None]


class Transitions(Table):
    source: list[Whole]
    symbol: list[Whole]
    target: list[Whole]
    probability: list[float] | None
    count: list[Count] | None = None


class Machine(Shape):
    alphabet: list[Any]
    states: States
    transitions: Transitions


class Base(Shape):
    ref: str
    digest: str


class Piece(Shape):
    model_config = ConfigDict(extra="forbid")

    digest: str
    length: Count
    source: str | None
    read_options: Free | None
    counted: bool


class Call(Shape):
    operation: str
    arguments: Free
    data: list[str]
    start: str | None


class Measured(Shape):
    model_config = ConfigDict(extra="forbid")

    distance: float | None
    against: str | None
    facts: Free


class Result(Shape):
    machine: str
    measured: Measured


class Details(Shape):
    """The keys of a provenance's details that the store acts on. Any others are free."""

    origin: Base | None = None
    calls: list[Call] = []
    result: Result | None = None
    pieces: list[Piece] = []
    earlier_pieces: Whole = 0

    @model_validator(mode="before")
    @classmethod
    def _is_shallow(cls, value: Any) -> Any:
        return _shallow(value)


class Provenance(Shape):
    model_config = ConfigDict(extra="forbid")

    operation: str
    method: str
    options: Free
    seed: int | None
    package_version: str
    data_digest: str | None
    data_length: Count | None
    source: str | None
    details: Details


class BareModel(Shape):
    mode: str
    symbolizer: Free | None
    calibration: Free
    provenance: Provenance


class Member(Shape):
    machine: Machine
    model: BareModel


class Model(BareModel):
    bank: dict[str, Member] = {}
    """Format 1 has none."""


class Step(Shape):
    op: str
    reason: str
    classes: list[Annotated[tuple[Whole | None, Members], Field(strict=False)]]
    n_states: Whole
    entropy_rate: float
    facts: Free
    distance: float | None
    against: str | None


class RunStates(States):
    node: list[Whole]
    first: list[Whole]
    last: list[Whole]


class RunTransitions(Table):
    """In the order of the fields of `TransitionRows`."""

    source: list[Whole]
    symbol: list[Whole]
    node: list[Whole]
    count: list[Annotated[int, Field(ge=-1, lt=2**62)]]
    probability: list[float]
    first: list[Whole]
    last: list[Whole]


class Run(Shape):
    stop_reason: str
    base: Base | None
    steps: list[Step] = Field(min_length=1)
    states: RunStates
    transitions: RunTransitions
