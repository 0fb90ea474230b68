"""All that `cmr_model` takes from the verifier beyond its public names. It is not for users.

No solver, encoding or parsed statement crosses this boundary: a model asks a `Specification`.
"""

from cmr_verify.checking.denominators import DENOMINATOR
from cmr_verify.errors import CONTROLS, did_you_mean, harmless, some_of
from cmr_verify.files import (
    Origin,
    PathLike,
    read_bytes,
    read_text,
    replacing,
    sha256,
    weights_header,
    write_atomically,
)
from cmr_verify.language.conjunctions import conjunctions
from cmr_verify.language.rule_parser import parse_rule, parse_rules
from cmr_verify.language.typed import TypedRule
from cmr_verify.logic.arithmetic import cuts_reached
from cmr_verify.logic.factors import Factor
from cmr_verify.logic.formula import fold
from cmr_verify.logic.selecting import choose
from cmr_verify.reasons.explainer import Reasons
from cmr_verify.reasons.results import Reason
from cmr_verify.reports.clauses import clauses_of, condition_text, outcome_text
from cmr_verify.reports.counterexamples import counterexample_fields
from cmr_verify.reports.document import report_document
from cmr_verify.reports.facts import Row, Wording
from cmr_verify.reports.hazards import hazard_text
from cmr_verify.reports.listing import Listing, listings
from cmr_verify.reports.listing_text import legend, listing_lines, percent_text
from cmr_verify.reports.measured import MEASURED, Measured, Tally
from cmr_verify.reports.outline import is_unnamed
from cmr_verify.reports.reasons import Teller, acting_lines
from cmr_verify.reports.templating import render_page
from cmr_verify.reports.words import counted, facts_text
from cmr_verify.rulebook.definitions import Definition, Linear
from cmr_verify.rulebook.model import Decision, normal
from cmr_verify.rulebook.numbers import (
    Cut,
    Day,
    column_of,
    missing_name,
    read_threshold,
    special_codes,
    value_name,
)
from cmr_verify.selector.network import HASH_KEY, SELECTOR_FILE, Network, selector_bytes
from cmr_verify.specifying.claims import Claim, Claims
from cmr_verify.specifying.needs import Lacking
from cmr_verify.specifying.relations import Relation
from cmr_verify.specifying.requirements import Requirement, Worlds, factors_of, truth_table
from cmr_verify.specifying.specification import Checked, Paths, Specification
from cmr_verify.traces import Trace
from cmr_verify.trees.ensemble import Ensemble, Output, Tree
from cmr_verify.trees.readers import read_model
from cmr_verify.trees.readers.conversion import Feature
from cmr_verify.trees.selector import TREES_FILE, with_trees
from cmr_verify.wording import Flag
