"""What the `cmr-model` command shares with this one: how it runs, and how it words a report."""

from cmr_verify.cli.running import run
from cmr_verify.reports.document import report_document
from cmr_verify.reports.text import text_report
from cmr_verify.reports.words import facts_text
