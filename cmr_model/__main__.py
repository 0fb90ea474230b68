"""`python -m cmr_model`, which is how `torchrun` starts the command."""

from cmr_model.cli import main

main()
