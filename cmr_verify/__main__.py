"""`python -m cmr_verify`."""

from cmr_verify.cli import main

main()
