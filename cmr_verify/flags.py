"""The options that the verifier's messages name."""

from cmr_verify.wording import Flag

_CHECK, _HAZARDS, _CERTIFY = "cmr_verify.check", "cmr_verify.hazards", "cmr_verify.certify"
_IMPORT, _TRAIN, _ESTIMATOR = "cmr_verify.import_trees", "cmr_model.train", "CMRClassifier.fit"

selector = Flag("--selector", _CHECK, "cmr_model.load", "cmr_model.export", "RuleModel.require")
no_groups = Flag(
    "--no-groups", _CHECK, _CERTIFY, _HAZARDS, "cmr_verify.validate",
    takes="nothing", keyword="groups=False",
)  # fmt: skip
no_strict = Flag(
    "--no-strict", _CHECK, _CERTIFY, _HAZARDS, "cmr_verify.validate",
    takes="nothing", keyword="strict=False",
)  # fmt: skip
guards = Flag("--guards", "cmr_verify.repair", takes="nothing")
rounds = Flag("--rounds", _IMPORT, takes="number")
positive = Flag("--positive", _IMPORT)
categories = Flag("--categories", _IMPORT)

# Of training, which some hints lead to.
enforce = Flag("--enforce", _TRAIN, _ESTIMATOR)
ignore = Flag("--ignore", _TRAIN, takes="text")
trained_selector = Flag("--selector", _TRAIN)
