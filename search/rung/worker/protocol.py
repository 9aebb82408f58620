"""What a trial's process and the driver say to each other.

They talk over plain TCP, opening with a token that is new for each run. Going around Ray keeps
its threads and signal handlers out of the user's process.
"""

import pickle
import socket
from dataclasses import dataclass, field
from enum import Enum, auto
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from rung.params import Params
from rung.trial import Metrics, State

if TYPE_CHECKING:  # Each worker would otherwise import pydantic as it starts.
    from rung.store.program import Program


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    token: bytes = field(repr=False)


@dataclass(frozen=True)
class Briefing:
    """What a node learns once, about the search as a whole."""

    folder: str
    """The search's. A node that can write there shares the driver's disk."""
    programs: "list[Program]"
    env: dict[str, str]
    seed: int
    objectives: dict[str, str]
    """The goal of each, by name."""
    progress: str | None
    pip: list[str]
    reuses_process: bool
    may_park: bool
    written_for: str | None = None
    given: tuple[str, ...] = ()
    """The parameters that the spec itself sets."""
    is_search: bool = True
    """Otherwise its configs are fixed, and a model is wanted."""

    @property
    def metric(self) -> str:
        return next(iter(self.objectives))


@dataclass(frozen=True)
class Evaluation:
    """What to compute from a trained checkpoint."""

    validation: bool = False
    test: bool = False
    export: bool = False


@dataclass(frozen=True)
class Checkpoint:
    """A reference to a folder on the driver's node."""

    path: str
    epoch: float
    """0 if it is another run's, which this trial continues."""
    is_old: bool = True
    """It was not written in this run of the search, and so may have been damaged since."""


@dataclass(frozen=True)
class Leg:
    """Train this config from this checkpoint until told to stop; or evaluate the checkpoint."""

    id: int
    trial: int
    program: int
    config: Params
    last_epoch: float | None
    """None if the code runs to its own end."""
    checkpoint: Checkpoint | None = None
    evaluation: Evaluation | None = None
    is_probe: bool = False
    """It only shows whether a config that worked before still does. Nothing is recorded."""
    has_new_settings: bool = False
    """Its checkpoint was trained with other parameters."""
    repeats_points: bool = False
    """The code is known to report its objective several times in one epoch."""
    implied: frozenset[str] = frozenset()
    """The names in `config` that are not the trial's own parameters."""
    rank: int = 0
    ranks: int = 1


@dataclass(frozen=True)
class Suggestions:
    """What an Optuna objective has done so far."""

    params: Params
    asked: dict[str, dict[str, Any]]
    """The range or the choices of each, as a spec would have them."""
    attributes: dict[str, Any]
    result: Metrics | None = None
    violation: float = 0
    """How far it misses the constraints that it has set itself."""


class Offer(Enum):
    """What the code can save of the epoch that it reports."""

    NOTHING = auto()
    WEIGHTS = auto()
    STATE = auto()
    """Enough to resume from."""


class Verdict(NamedTuple):
    state: State
    """RUNNING: go on. PAUSED: the trial may be wanted again. Any other: stop."""
    wants_checkpoint: bool = False
    """If so, the epoch is recorded only once its checkpoint has been saved."""


class Fault(Enum):
    CODE = auto()
    INPUT = auto()
    """The spec or the data is at fault, as when a script never prints the metric."""
    IO = auto()
    """An OSError, which may be due to something outside the trial."""
    KILLED = auto()
    """A signal, a lack of memory or the loss of its worker, so that another try may succeed."""
    CARD_FULL = auto()
    DAMAGED_CHECKPOINT = auto()
    SETUP = auto()
    """The node cannot load the code, its packages or its data."""
    FATAL = auto()
    """The search must not go on, as when its disk is full."""
    DISPLACED = auto()
    """Its worker was needed elsewhere."""


@dataclass(frozen=True)
class Ending:
    """How a leg ended. By default: the code came to its own end, or stopped when told to."""

    fault: Fault | None = None
    error: str | None = None
    was_cut: bool = False
    """The code would have gone on past its last epoch."""
    retry_with: Params | None = None
    """Changes to the config with which a new process would succeed."""
    results: str | None = None
    """The draft that holds an evaluation's files."""
    card_share: float = 0.0
    """The most of its GPU's memory that it used."""


class DriverService(Protocol):
    """The driver, as a trial's process sees it. A draft is a folder in the search's `drafts`."""

    def take(self, process: int, card_share: float) -> Leg | None:
        """Waits for a leg. None tells the process to exit."""

    def begin(self, leg: int, abilities: list[str]) -> None:
        """The code is loaded, and the trial's clock starts."""

    def report(
        self, leg: int, epoch: float, metrics: Metrics, offer: Offer, is_over: bool
    ) -> Verdict:
        """`is_over` says that the code has trained all that it will."""

    def save(self, leg: int, epoch: float, draft: str) -> None: ...

    def note_suggestions(self, leg: int, suggestions: Suggestions) -> None: ...

    def meet(self, leg: int, offer: tuple[str, int] | None) -> tuple[str, int] | None:
        """Waits for the host and port that rank 0 offers. None if it never will."""

    def note_ability(self, name: str) -> None:
        """The code has shown that it can do something that its form does not tell."""

    def study_trials(self) -> list[Any]:
        """The trials so far, as Optuna's."""

    def step_aside(self, leg: int) -> None:
        """The leg has only its checkpoint left to write, so its worker may start another."""

    def park(self, leg: int, has_room: bool, card_share: float) -> bool:
        """Waits until the paused trial is promoted, or is dropped and gets False."""

    def end(self, leg: int, ending: Ending) -> None: ...

    def note_inputs(self, leg: int, paths: list[str]) -> None:
        """The leg has read its data, and these further files. Stops it if any has changed."""

    def settle(self, name: str, offer: str | None) -> str | None:
        """The first offer that any trial made under this name, in this search or its sources."""

    def run_id(self, trial: int) -> str | None:
        """The trial's MLflow run, or None if MLflow is out of reach."""

    def fingerprint(self, path: str) -> tuple[int, str]:
        """The size and the digest of code or data on the driver's node."""


class Channel(Connection):
    """Whole messages over a socket. Between them, the socket may carry raw bytes."""

    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(None)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        super().__init__(connected.dup().detach())
        self.socket = connected

    def send(self, message: Any) -> None:
        self.send_bytes(pickle.dumps(message))

    def close(self) -> None:
        super().close()
        self.socket.close()


class DriverClient:
    """One connection to the driver. Any other attribute is a method of the `DriverService`."""

    def __init__(self, address: Address) -> None:
        try:
            connected = socket.create_connection((address.host, address.port), timeout=60)
            connected.sendall(address.token)
        except OSError as error:
            raise DriverLost(f"cannot reach {address.host}:{address.port}: {error}") from error
        self.channel = Channel(connected)

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            self.channel.send((method, arguments))
            return self.channel.recv()
        except (OSError, EOFError) as error:
            raise DriverLost from error

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self.call(method, *arguments)

    def close(self) -> None:
        self.channel.close()


class DriverLost(BaseException):
    """Not an `Exception`, so that the user's code neither catches it nor is blamed for it."""


class LegFault(BaseException):
    """Ends a leg with a fault of a known kind, past any handler in the user's code."""

    def __init__(self, fault: Fault, error: str) -> None:
        super().__init__(error)
        self.fault = fault


@dataclass(frozen=True)
class Fork:
    """From the driver to a node's template: start a process with these variables."""

    process: int
    env: dict[str, str]


@dataclass(frozen=True)
class Kill:
    """From the driver to a node's template: end a process, unless it exits in time."""

    process: int
    grace: float = 0


@dataclass(frozen=True)
class Exited:
    """From a template to the driver. `cause` says how, for a process that had a leg."""

    process: int
    cause: str


class MemoryLow:
    """From a template to the driver: the node has no more room for parked trials."""
