"""The options about texts and images."""

from dataclasses import dataclass

from cmr_model.core import flags
from cmr_verify import InputError
from cmr_verify.toolkit import PathLike, some_of

AUGMENTATIONS = ("shift", "zoom", "tilt", "light", "flip", "turn")
_USUAL = AUGMENTATIONS[:4]  # A flip or a turn makes one traffic sign of another.
_SIZES = range(16, 2049)


@dataclass(frozen=True)
class Media:
    """The options about the encoder of `--text` or `--image`.

    Attributes:
        fine_tune: Train it end to end, and store its weights in the run.
        augment: The random changes to training images, among `AUGMENTATIONS`, or "none".
        image_size: The side of the square that images are resized to. By default the encoder's.
        descriptions: A file with a sentence for each concept, by which texts get labels.
        labeller: The name of the entailment model that gives those labels.
    """

    fine_tune: bool = False
    augment: tuple[str, ...] = ()
    image_size: int | None = None
    descriptions: PathLike | None = None
    labeller: str | None = None

    def __post_init__(self) -> None:
        names = tuple(part.strip() for each in self.augment for part in each.split(","))
        object.__setattr__(self, "augment", names)
        if names != ("none",) and (unknown := [n for n in names if n not in AUGMENTATIONS]):
            hint = f"it takes some of {some_of(AUGMENTATIONS, 9)}, or none alone"
            raise InputError(f'{flags.augment} has no change "{unknown[0]}"', hint)
        if self.image_size is not None and self.image_size not in _SIZES:
            limits = f"from {_SIZES[0]} to {_SIZES[-1]:,}"
            raise InputError(
                f"{flags.image_size} must be a whole number {limits}, not {self.image_size}"
            )
        if self.labeller and self.descriptions is None:
            raise InputError(f"{flags.labeller} goes with {flags.descriptions}")

    @property
    def changes(self) -> tuple[str, ...]:
        """The augmentations to apply."""
        return () if self.augment == ("none",) else self.augment or _USUAL
