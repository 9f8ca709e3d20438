"""Everything that one training step needs, in a form that travels to other processes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from dure_core.settings import ModelSettings, RankSettings, TrainingSettings


@dataclass(frozen=True)
class Job:
    lexicon: Path
    """A folder with the tokenizer and the schema."""
    labelled: Path
    start: Path | None
    """The saved model to go on from. Without one, training starts from the backbone."""
    pseudo: tuple[Path, ...]
    """Shards of pseudo-labelled and generated windows."""
    labelled_share: float
    steps: int | None
    model: ModelSettings
    training: TrainingSettings
    ranks: RankSettings

    def to_record(self) -> dict[str, Any]:
        paths = {name: str(value) for name, value in vars(self).items() if isinstance(value, Path)}
        return asdict(self) | paths | {"pseudo": list(map(str, self.pseudo))}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            Path(record["lexicon"]),
            Path(record["labelled"]),
            record["start"] and Path(record["start"]),
            tuple(map(Path, record["pseudo"])),
            record["labelled_share"],
            record["steps"],
            ModelSettings(**record["model"]),
            TrainingSettings(**record["training"]),
            RankSettings(**record["ranks"]),
        )
