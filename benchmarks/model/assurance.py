"""What `assure` finds on a recipe's test set, for runs that `enforced.py --runs` has kept."""

import warnings
from pathlib import Path

from common import ROOT, Results, parser
from enforced import SPECIFICATIONS

from cmr_model import assure, calibrate, load

LEVELS = (0.01, 0.05)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("recipe", choices=["gtsrb", "cebab"])
    options.add_argument("--runs", type=Path, required=True)
    args = options.parse_args()
    results, properties = (
        Results(f"assurance-{args.recipe}"),
        ROOT / SPECIFICATIONS[args.recipe][-1],
    )
    warnings.simplefilter("ignore")
    for seed in args.seeds:
        model = load(args.runs / f"{properties.stem}-{seed}")
        found = assure(model, args.data_dir, properties)
        for rate, hazards in zip(found.results, found.hazards.results, strict=True):
            counts = {name: getattr(rate, name) for name in ("rows", "failures", "open")}
            figures = {"bound": 100 * rate.upper_bound, "hazards": len(hazards.hazards)}
            results.add(rate.name, seed, counts | figures)
        for level in LEVELS:  # Half of the test rows calibrate, and the others are scored.
            calibrate(model, args.data_dir, level=level, share=0.5)
            flags = assure(model, args.data_dir, properties).flags
            assert flags is not None
            counts = {name: getattr(flags, name) for name in ("rows", "failures", "caught")}
            share = {"flagged": 100 * flags.flagged / flags.rows, "guarantee": flags.guarantee}
            results.add(f"flags at {level}", seed, counts | share)
    results.show()


if __name__ == "__main__":
    main()
