"""Networks compute in float32, which keeps seven digits: too few for a timestamp's seconds."""

from collections.abc import Sequence

import numpy as np

from cmr_verify.toolkit import some_of

_NOTICEABLE = 0.05  # A rounding error, in standard deviations of its column.


def rounding_notes(rows: np.ndarray, names: Sequence[str] = ()) -> list[str]:
    """A note on the columns whose differences float32 blurs, if there are some."""
    if rows.ndim != 2 or len(rows) < 2 or rows.dtype.kind not in "iuf" or rows.dtype == np.float32:
        return []
    with np.errstate(all="ignore"):  # What is not finite is refused elsewhere.
        lost = np.abs(rows - rows.astype(np.float32)).max(0) > _NOTICEABLE * rows.std(0)
    lost &= (rows != rows[0]).any(0)
    blurred = [names[at] if names else str(at) for at in np.flatnonzero(lost).tolist()]
    if not blurred:
        return []
    return [
        f"input column {some_of(blurred, 5)} varies only in digits that the model's float32 rounds "
        "away: subtract a constant from it, in training and in use"
    ]
