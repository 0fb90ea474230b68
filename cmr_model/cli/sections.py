"""Which options the help of each long command lists under which heading."""

_USUAL = "Usual options"
_LAYOUT = {
    "If a table is not read as it should be": "--input-format --sheet --delimiter --decimal "
    "--quoting --encoding --header-row --skip-row --columns --missing --not-missing "
    "--date-order --first-year"
}
_OWN_CODE = {"If the model has an encoder or a classifier of your own": "--encoder-from"}
_READING = _LAYOUT | _OWN_CODE
_BY_HAND = "--veto --must --add --add-from --add-tree --forbid --forbid-role"
_NETWORK = "Training a network"
_SCHEDULE = "--epochs --batch-size --learning-rate --weight-decay --restore-best --device --workers"
_OF_THE_PAPER = "For research on networks that pick rules"
_OBJECTIVE = (
    "--beta --label-noise --task-weight --prototypes --inverse-frequency --predicted-concepts "
    "--reset-every"
)
_OVERRIDES = {"If the model predicts its concepts": "--set --true-concepts --device"}
_PROOF = {"Proving more of the model first": "--require --selector --timeout"}

TRAIN = {
    _USUAL: "--target --out --enforce --positive --ignore --selector --overwrite",
    "What the columns mean": "--categorical --cut --special --open --hide --schema",
    "Which rows are held out": "--test-fraction --validation-fraction --split --time --cluster "
    "--test --validation --seed",
    "How many rules, and which mistakes matter": "--rules --cost --balance --abstain",
    "Limits for --enforce": "--max-accuracy-loss --allow-dropping --timeout",
    "Rules of your own": _BY_HAND,
    "A classifier that you already have": "--selector-from --scores",
    **_LAYOUT,
    "Photographs and texts": "--image --text --concepts --encoder --fine-tune --augment "
    "--image-size --descriptions --labeller --threshold --encoder-from",
    _NETWORK: f"{_SCHEDULE} --mixed-precision --robust --resume",
    _OF_THE_PAPER: f"--data-dir --start-from --width {_OBJECTIVE}",
    "A self-explaining network (SENN), which has no rules": "--model --penalty --scaling "
    "--network --learned-concepts --reconstruction --sparsity --shift --mirror --prototype-picture",
}
EDIT = {
    _USUAL: "--out --overwrite --data --drop-specification",
    "Changing the rules": f"{_BY_HAND} --remove --freeze --release --forbid-in --threshold",
    "Training on, with --data": "--cost --balance --seed",
    **_READING,
    _NETWORK: f"{_SCHEDULE} --mixed-precision --robust --resume",
    _OF_THE_PAPER: _OBJECTIVE,
}
APPLY = {
    _USUAL: "--out --overwrite --data --drop-specification",
    **_READING,
    _NETWORK: f"{_SCHEDULE} --balance --seed --resume",
}
PREDICT = {
    _USUAL: "--output --id --format --reasons --fixed --text --held-out --trace",
    **_PROOF,
    **_OVERRIDES,
    **_READING,
}
EVALUATE = {
    _USUAL: "--by --held-out --format",
    "Failing below a bar": "--min-accuracy --min-recall --min-concept-recall --min-ratio "
    "--allow-missing-labels",
    **_OVERRIDES,
    **_READING,
}
EXPORT = {
    _USUAL: "--output --check --data --held-out --mark-undecided",
    "For SQL": "--dialect --table --id",
    **_PROOF,
    **_READING,
}
COMPARE = {_USUAL: "--by --held-out --format", **_READING}
ASSURE = {
    _USUAL: "--report --by --max-failure-rate --confidence --format --timeout",
    "Which rows count": "--held-out --cluster",
    "If the model predicts its concepts": "--epsilon --queries --device",
    **_READING,
}
CALIBRATE = {_USUAL: "--level --share --held-out --cluster --device", **_READING}
AUDIT = {
    _USUAL: "--method --samples --max-lipschitz --picture --held-out --format",
    "The search": "--epsilon --discrete-epsilon --noise --calls --black-box --seed",
    **_READING,
}
