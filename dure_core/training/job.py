"""Everything that one training step needs, in a form that travels to other processes."""

from dataclasses import dataclass
from pathlib import Path

from dure_core.settings import RankSettings, TrainingSettings


@dataclass(frozen=True)
class Job:
    lexicon: Path
    """A folder with the tokenizer and the schema."""
    labelled: Path
    start: Path
    """The saved network to go on from."""
    pseudo: tuple[Path, ...]
    """Shards of pseudo-labelled and generated windows."""
    labelled_share: float
    steps: int | None
    training: TrainingSettings
    ranks: RankSettings
