"""The options that messages name, each with the Python functions that take it."""

from cmr_verify.toolkit import Flag

_TRAIN, _ESTIMATOR, _LOAD = "cmr_model.train", "CMRClassifier.fit", "cmr_model.load"
_ASSURE, _CALIBRATE, _COMPARE = "cmr_model.assure", "cmr_model.calibrate", "cmr_model.compare"
_EXPORTS = (_EXPORT := "cmr_model.export", "cmr_model.check_export")
_REVISING = "cmr_model.edit", "cmr_model.apply"
_READING = _TRAIN, "Model.read", _ASSURE, _CALIBRATE, _COMPARE, *_EXPORTS, *_REVISING

KEYWORDS = {  # of the fields that have another name
    "column_names": "columns",
    "targets": "target",
    "cuts": "cut",
    "skip_rows": "skip_row",
    "start": "start_from",
}


def of_training(field: str) -> Flag:
    """The option of `train` that sets this `field` of its settings."""
    return Flag("--" + KEYWORDS.get(field, field).replace("_", "-"), _TRAIN)


def of_layout(field: str) -> Flag:
    """The option that sets this `field` of how a file was saved."""
    return Flag(of_training(field).flag, *_READING)


# How a file was saved
columns = of_layout("column_names")
date_order = of_layout("date_order")
decimal = of_layout("decimal")
delimiter = of_layout("delimiter")
encoding = of_layout("encoding")
input_format = of_layout("input_format")
quoting = of_layout("quoting")
sheet = of_layout("sheet")
first_year = Flag("--first-year", *_READING, takes="number")
header_row = Flag("--header-row", *_READING, takes="number")
skip_row = Flag("--skip-row", *_READING, takes="number")
missing = Flag("--missing", *_READING, takes="text")
not_missing = Flag("--not-missing", *_READING, takes="text")

# The columns and the split
target = Flag("--target", _TRAIN)
positive = Flag("--positive", _TRAIN, _ESTIMATOR)
ignore = Flag("--ignore", _TRAIN, takes="text")
categorical = Flag("--categorical", _TRAIN, _ESTIMATOR, takes="text")
cut = Flag("--cut", _TRAIN, _ESTIMATOR, takes="text")
special = Flag("--special", _TRAIN, takes="text")
open = Flag("--open", _TRAIN, _ESTIMATOR, takes="text")
scores = Flag("--scores", _TRAIN, takes="text")
concepts = Flag("--concepts", _TRAIN)
schema = Flag("--schema", _TRAIN)
cluster = Flag("--cluster", _TRAIN, _ASSURE, _CALIBRATE)
time = Flag("--time", _TRAIN)
split = Flag("--split", _TRAIN)
test = Flag("--test", _TRAIN)
test_fraction = Flag("--test-fraction", _TRAIN)
validation = Flag("--validation", _TRAIN)
data_dir = Flag("--data-dir", _TRAIN)

# Texts and images
text = Flag("--text", _TRAIN)
image = Flag("--image", _TRAIN)
image_size = Flag("--image-size", _TRAIN)
encoder = Flag("--encoder", _TRAIN)
encoder_from = Flag(
    "--encoder-from", _LOAD, _TRAIN, _ASSURE, _CALIBRATE, *_EXPORTS, *_REVISING, keyword="encoder"
)
fine_tune = Flag("--fine-tune", _TRAIN, takes="nothing")
augment = Flag("--augment", _TRAIN)
descriptions = Flag("--descriptions", _TRAIN)
labeller = Flag("--labeller", _TRAIN)

# The model
model = Flag("--model", _TRAIN)
selector = Flag("--selector", _TRAIN)
selector_from = Flag("--selector-from", _TRAIN, renamed={_ESTIMATOR: "estimator"})
cost = Flag("--cost", _TRAIN, renamed={_ESTIMATOR: "class_weight"})
balance = Flag("--balance", _TRAIN)
label_noise = Flag("--label-noise", _TRAIN, takes="number")
abstain = Flag("--abstain", _TRAIN, takes="nothing")
hide = Flag("--hide", _TRAIN, _ESTIMATOR)
forbid = Flag("--forbid", _TRAIN, _REVISING[0])
must = Flag("--must", _TRAIN, _REVISING[0])
veto = Flag("--veto", _TRAIN, _REVISING[0])
add_tree = Flag("--add-tree", _TRAIN, _REVISING[0])
enforce = Flag("--enforce", _TRAIN, _ESTIMATOR)
max_accuracy_loss = Flag("--max-accuracy-loss", _TRAIN)
allow_dropping = Flag("--allow-dropping", _TRAIN, takes="nothing")
timeout = Flag("--timeout", _TRAIN)
overwrite = Flag(
    "--overwrite", _TRAIN, "RuleModel.save", "CMRClassifier.save", *_REVISING, takes="nothing"
)
resume = Flag("--resume", _TRAIN, *_REVISING, takes="nothing")

# Using a model
data = Flag("--data", *_EXPORTS, *_REVISING)
held_out = Flag("--held-out", _ASSURE, _COMPARE, _CALIBRATE, *_EXPORTS, takes="nothing")
by = Flag("--by", _ASSURE, _COMPARE)
epsilon = Flag("--epsilon", _ASSURE)
queries = Flag("--queries", _ASSURE)
share = Flag("--share", _CALIBRATE)
require = Flag("--require", _EXPORT, _LOAD, _EXPORTS[1])
output = Flag("--output", _EXPORT)
dialect = Flag("--dialect", _EXPORT)
table = Flag("--table", _EXPORT)
id = Flag("--id", _EXPORT)
method = Flag("--method", "cmr_model.measure_stability", keyword="methods")
allow_missing_labels = Flag("--allow-missing-labels", "Scores.shortfalls", takes="nothing")
