"""All that `cmr_model` takes from the verifier beyond its public names. It is not for users."""

from cmr_verify.checking.questions import theory_for
from cmr_verify.checking.results import Assumption, Misperception
from cmr_verify.checking.runner import Options, run_check
from cmr_verify.checking.verdicts import premise
from cmr_verify.deadline import NEVER, Deadline
from cmr_verify.encoding.theory import without_fires
from cmr_verify.engines import make_engine
from cmr_verify.engines.base import Unsat
from cmr_verify.engines.solver import Solver
from cmr_verify.errors import did_you_mean, harmless, some_of
from cmr_verify.files import Origin, PathLike, read_bytes, read_text, sha256, write_atomically
from cmr_verify.guarding.results import Guards
from cmr_verify.guarding.synthesis import build_guards
from cmr_verify.language.properties import PropertyFile, Statement, load_properties
from cmr_verify.language.rules import format_rule, format_veto, parse_rule, parse_rulebook
from cmr_verify.logic.factors import Factor, factor_of
from cmr_verify.logic.formula import (
    FALSE,
    TRUE,
    conjunction,
    disjunction,
    fold,
    literal,
    node,
    parts,
)
from cmr_verify.logic.pairs import operands
from cmr_verify.logic.ranges import somewhere
from cmr_verify.logic.scope import Scope
from cmr_verify.logic.selecting import choose, packed, unpacked
from cmr_verify.logic.tables import Inputs, unpack
from cmr_verify.perception.copies import Perception
from cmr_verify.reasons.explainer import Reasons
from cmr_verify.reasons.results import Reason
from cmr_verify.repairing.search import find_repair
from cmr_verify.reports.document import report_document
from cmr_verify.reports.hazards import error_text, hazard_text
from cmr_verify.reports.html import page_date, page_style
from cmr_verify.reports.reasons import acting_lines, reason_document, reason_lines
from cmr_verify.reports.words import counted
from cmr_verify.rulebook.model import Decision, normal
from cmr_verify.rulebook.numbers import Cut, column_of, missing_name, read_threshold, value_name
from cmr_verify.selector import SELECTORS, real_selector
from cmr_verify.selector.network import HASH_KEY, SELECTOR_FILE, Network, selector_bytes
from cmr_verify.traces import VERSION_COLUMN, Trace, write_trace
from cmr_verify.trees import SOURCE_KEY, TREES_KEY
from cmr_verify.trees.ensemble import LEAF, Ensemble, Output, Tree
from cmr_verify.trees.readers import read_model
from cmr_verify.trees.readers.conversion import Feature, TreeModel
from cmr_verify.trees.selector import TREES_FILE, TreeSelector, with_trees
from cmr_verify.trees.values import concepts_of, least_float
