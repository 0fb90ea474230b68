"""What the `cmr-model` command shares with this one: how it runs, and what it writes."""

from cmr_verify.cli.running import run
from cmr_verify.cli.sections import Sectioned
from cmr_verify.reports.text import text_report
from cmr_verify.reports.words import facts_text
from cmr_verify.selector import SELECTORS
from cmr_verify.traces import VERSION_COLUMN, write_trace
