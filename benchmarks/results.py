"""What a suite is asked for, and what it gives back."""

from dataclasses import asdict, dataclass, field
from statistics import median
from typing import Any, Self

LOSS_TOLERANCE = 0.001  # Relative. Lock-free training on several threads moves the loss a little from run to run.


@dataclass(frozen=True)
class Options:
    quick: bool = False
    only: tuple[str, ...] = ()
    rounds: int | None = None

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
    """Our figures beside the peers'. The ratio is the best peer's median over ours, so higher is better."""

    key: str
    title: str
    unit: str  # "s" or "bytes".
    ours: Measured
    peers: list[Measured]
    loss_counts: bool = True  # Whether a worse held-out loss than the peer's is pointed out.
    charted: bool = True

    @property
    def rival(self) -> Measured | None:
        return min(
            (peer for peer in self.peers if peer.samples),
            key=lambda peer: peer.median,
            default=None,
        )

    @property
    def ratio(self) -> float | None:
        return self.rival.median / self.ours.median if self.rival and self.ours.samples else None

    @property
    def caveat(self) -> str:
        """Why the ratio is not the whole story, if it is not."""
        if not self.ours.samples:
            return "not run"
        if self.rival is None:
            return "no peer"
        ours, theirs = self.ours.loss, self.rival.loss
        if (
            self.loss_counts
            and theirs is not None
            and not (ours is not None and ours <= theirs * (1 + LOSS_TOLERANCE))
        ):
            return "at a worse loss"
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
            rival = comparison.rival and comparison.rival.name
            entry["outcome"] = {
                "rival": rival,
                "ratio": comparison.ratio,
                "caveat": comparison.caveat,
            }
        return saved

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        comparisons = []
        for entry in saved["comparisons"]:
            sides: dict[str, Any] = {
                "ours": Measured(**entry["ours"]),
                "peers": [Measured(**peer) for peer in entry["peers"]],
            }
            comparisons.append(
                Comparison(
                    **{key: value for key, value in entry.items() if key != "outcome"} | sides
                )
            )
        return cls(comparisons, [Table(**table) for table in saved["tables"]], saved["notes"])
