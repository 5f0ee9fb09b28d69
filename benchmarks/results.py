"""What a suite is asked for, and what it gives back."""

from dataclasses import asdict, dataclass, field
from statistics import median
from typing import Any, Self

# A relative tolerance. Lock-free training on several threads moves the loss a little between runs.
LOSS_TOLERANCE = 0.001
WORSE_LOSS = "at a worse loss"


@dataclass(frozen=True)
class Options:
    quick: bool = False
    only: tuple[str, ...] = ()
    rounds: int | None = None
    time_limit: float = 30  # for a peer that trains towards a target, as a multiple of our time

    def wants(self, *names: str) -> bool:
        """Whether `--only` chose one of these names, by its beginning."""
        return not self.only or any(name.startswith(self.only) for name in names)


@dataclass
class Measured:
    """One contender's figures for one piece of work. Lower is better."""

    name: str
    samples: list[float] = field(default_factory=list)
    loss: float | None = None
    peak_bytes: float | None = None
    problem: str | None = None  # Why there are no samples: "missing: ..." or "failed: ...".

    @property
    def median(self) -> float:
        return median(self.samples)


@dataclass
class Comparison:
    """Our figures beside the peers'."""

    key: str
    title: str
    unit: str  # "s" or "bytes".
    ours: Measured
    peers: list[Measured]
    loss_counts: bool = True  # Whether a worse held-out loss than the peer's is pointed out.
    charted: bool = True

    @property
    def best_peer(self) -> Measured | None:
        finished = [peer for peer in self.peers if peer.samples]
        return min(finished, key=lambda peer: peer.median, default=None)

    @property
    def ratio(self) -> float | None:
        """The best peer's median over ours, so higher is better."""
        if self.best_peer is None or not self.ours.samples:
            return None
        return self.best_peer.median / self.ours.median

    @property
    def caveat(self) -> str:
        """Why the ratio is not the whole story, if it is not."""
        if not self.ours.samples:
            return "not run"
        if self.best_peer is None:
            return "no peer"
        if self.loss_counts and self.best_peer.loss is not None:
            worst_allowed = self.best_peer.loss * (1 + LOSS_TOLERANCE)
            is_as_good = self.ours.loss is not None and self.ours.loss <= worst_allowed
            if not is_as_good:
                return WORSE_LOSS
        return "" if all(peer.samples for peer in self.peers) else "a peer is absent"


@dataclass
class Table:
    title: str
    rows: list[dict[str, Any]]  # All with the same keys, which head the columns.


@dataclass
class Report:
    comparisons: list[Comparison] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        saved = asdict(self)
        for entry, comparison in zip(saved["comparisons"], self.comparisons, strict=True):
            entry["outcome"] = {
                "rival": comparison.best_peer.name if comparison.best_peer else None,
                "ratio": comparison.ratio,
                "caveat": comparison.caveat,
            }
        return saved

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        comparisons = []
        for entry in saved["comparisons"]:
            fields = {name: value for name, value in entry.items() if name != "outcome"}
            fields["ours"] = Measured(**entry["ours"])
            fields["peers"] = [Measured(**peer) for peer in entry["peers"]]
            comparisons.append(Comparison(**fields))
        return cls(comparisons, [Table(**table) for table in saved["tables"]], saved["notes"])
