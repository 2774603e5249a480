"""The table of stored kinds. Its keys and stored field names are the format: they never change.

When a class moves, change its home. When an attribute is renamed, write `stored=attribute`. When
one is added, list it, with a default for older files. Raise `VERSION` only if a stored field
changes its meaning, and convert the older meaning in `state.restore`.
"""

from typing import Any

from spreg.store import builders, formula
from spreg.store.kind import Kind

VERSION = 1


def _term(home: str, slots: str = "", **more: Any) -> Kind:
    """`factor` is set on a term that was multiplied; some other slots once it has met its data."""
    more = {"build": builders.term, "derived": "_sealed", **more}
    return Kind(home, f"{slots} factor?", **more)


def _decorated(name: str, slots: str = "") -> Kind:
    return _term(f"spreg.terms.decorators:{name}", f"recipe=_recipe options=_options {slots}")


def _error(name: str, listing: str) -> Kind:
    return Kind(f"spreg:{name}", listing, split=builders.split_error, build=builders.error)


_ESTIMATOR = (
    "model fit_intercept standardize solver tol solver_options lla_steps params=_params "
    "named=_named? n_features_in=n_features_in_? feature_names_in=feature_names_in_? "
    "coef=coef_? intercept=intercept_?"
)
_SECOND_STAGE = "coef intercept initial loss schema fit_intercept weighting"
_PRIOR = "means sds weights"

_MODELS = {
    "Model": Kind("spreg:Model", "loss penalties constraints params bound"),
    "Sum": Kind("spreg.terms.base:Sum", "terms"),
    "Param": Kind("spreg:Param", "name"),
    "Arithmetic": Kind("spreg.terms.param:Arithmetic", "symbol left right"),
    "FrozenList": Kind(
        "spreg.terms.slots:Listed", "items", split=builders.split_list, build=builders.frozen_list
    ),
    "SquaredLoss": _term("spreg:SquaredLoss"),
    "SqrtLoss": _term("spreg:SqrtLoss"),
    "ScaledLoss": _term("spreg:ScaledLoss"),
    "HuberLoss": _term("spreg:HuberLoss", "delta"),
    "QuantileLoss": _term("spreg:QuantileLoss", "q"),
    "LogisticLoss": _term("spreg:LogisticLoss"),
    "PoissonLoss": _term("spreg:PoissonLoss"),
    "L1": _term("spreg:L1", "lam weights on"),
    "AdaptiveL1": _term("spreg:AdaptiveL1", "lam pilot gamma offset ridge on weights?"),
    "Ridge": _term("spreg:Ridge", "lam on"),
    "ElasticNet": _term("spreg:ElasticNet", "l1 l2 on"),
    "Group": _term("spreg:Group", "lam groups weights on"),
    "SparseGroup": _term("spreg:SparseGroup", "lam groups alpha weights group_weights on"),
    "GeneralizedL1": _term("spreg:GeneralizedL1", "lam D on"),
    "Fused": _term("spreg:Fused", "lam on D?"),
    "Slope": _term("spreg:Slope", "lam sequence on"),
    "SCAD": _term("spreg:SCAD", "lam a groups on"),
    "MCP": _term("spreg:MCP", "lam gamma groups on"),
    "Box": _term("spreg:Box", "lower upper on"),
    "NonNegative": _term("spreg:NonNegative", "on"),
    "LinearEq": _term("spreg:LinearEq", "A b on"),
    "LinearIneq": _term("spreg:LinearIneq", "A b on"),
    "L1Ball": _term("spreg:L1Ball", "radius on"),
    "ResidualBall": _term("spreg:ResidualBall", "radius"),
    "ScoreTube": _term("spreg:ScoreTube", "lam on"),
    "PenaltyBall": _term(
        "spreg:PenaltyBall",
        "penalty radius on form=_form?",
        derived="_sealed _kind _slots",
        split=builders.split_penalty_ball,
        build=builders.penalty_ball,
    ),
}

_USERS_TERMS = {
    "Loss": _term("spreg:Loss"),
    "Penalty": _term("spreg:Penalty"),
    "Constraint": _term("spreg:Constraint"),
    "ConcavePenalty": _term("spreg:ConcavePenalty"),
    "DecoratedLoss": _decorated("UserLoss"),
    "DecoratedPenalty": _decorated("UserPenalty", "lam on"),
    "DecoratedConstraint": _decorated("UserConstraint", "on"),
    "DecoratedConcavePenalty": _decorated("UserConcavePenalty", "lam groups on"),
    "Functions": Kind(
        "spreg.terms.decorators:Recipe",
        "functions leading",
        split=builders.split_recipe,
        build=builders.called,
    ),
}

_FITS = {
    "Fit": Kind(
        "spreg:Fit",
        "model record=_record coordinates=_coordinates coef intercept objective solver history",
    ),
    "Path": Kind(
        "spreg:Path",
        "model values order records=_records coordinates exact_knots",
        derived="param coefs intercepts objectives _rank _ends",
        build=builders.called,
    ),
    "Certificate": Kind(
        "spreg:Certificate",
        "kind gap stationarity feasibility complementarity tol ok local_minimum implied_lam worst",
    ),
    "Violation": Kind("spreg.certificate.report:Violation", "name kind size"),
    "Record": Kind(
        "spreg.results.record:Record",
        "layout solver kind tol ok figures columns b scores duals strict worst tube row attempts",
    ),
    "Layout": Kind(
        "spreg.problem.problem:Layout", "given terms columns shares concave offset=baseline"
    ),
    "NormsAndBounds": Kind("spreg.functions.blocks:Blocks", "width l1 lower upper groups strength"),
    "Partition": Kind(
        "spreg.functions.groups:Groups",
        "index names",
        split=builders.split_groups,
        build=builders.called,
    ),
    "ConcaveSum": Kind("spreg.functions.concave:Concave", "profile width covered groups roots"),
    "SortedNorm": Kind("spreg.functions.sorted_l1:SortedL1", "levels"),
    "LevelSet": Kind("spreg.terms.sublevel:Sublevel", "norm l2 radius width"),
    "ScoreBounds": Kind("spreg.results.bounds:ScoreBounds", "scores lower upper label"),
    "Summary": Kind("spreg.results.summary:Summary", "sections"),
    "Explanation": Kind(
        "spreg.model.explanation:Explanation",
        "sections engine reason declined graph working_set certificate",
    ),
    "CvxpyModel": Kind("spreg.model.export:CvxpyModel", "problem coef intercept sigma"),
    "Regressor": Kind("spreg:Regressor", f"{_ESTIMATOR} fit=fit_?"),
    "Classifier": Kind("spreg:Classifier", f"{_ESTIMATOR} fits=fits_? classes=classes_?"),
    "NotCertifiedError": _error("NotCertifiedError", "args fit"),
    "InfeasibleError": _error("InfeasibleError", "args terms"),
    "UnboundedError": _error("UnboundedError", "args path?"),
}

_DATA = {
    "Coordinates": Kind(
        "spreg.data.sample:Coordinates",
        "schema mean scale rows root n_rows fit_intercept standardize norms",
    ),
    "Schema": Kind("spreg.data.schema:Schema", "width labels terms encoder learns"),
    "TableEncoding": Kind("spreg.data.frames:TableEncoder", "labels levels"),
    "Formula": Kind(
        "spreg.data.formulas:FormulaEncoder",
        "terms transforms factors names variables numeric levels plain places",
        derived="spec",
        split=formula.split,
        build=formula.build,
        code="a formula",
    ),
    "Dataset": Kind("spreg.data.dataset:Dataset", "X y weights schema response whole"),
    "Simulation": Kind("spreg.datasets:Regression", "X y coef sigma noise"),
}

_STATISTICS = {
    "Tuning": Kind("spreg.tuning.result:Tuning", "model method rule fits curves curve sigma notes"),
    "TuningCurve": Kind("spreg.tuning.lines:Curve", "line score se extras fold_scores path"),
    "TuningLine": Kind("spreg.tuning.lines:Line", "model fixed values sign automatic escaped"),
    "Noise": Kind("spreg.tuning.sigma:Noise", "method variances fit df notes"),
    "Risk": Kind(
        "spreg.tuning.risks:Risk",
        "model path df tau sure sigma estimation_error noise_variance notes",
    ),
    "Debiased": Kind(
        "spreg.inference.debiasing:Debiased",
        "table fit df sigma level correction inverse error_bound method t_df",
    ),
    "Stability": Kind(
        "spreg.inference.selection:Stability",
        "model frequency path bounds mean_selected threshold columns method weighting",
    ),
    "Thresholded": Kind(
        "spreg.inference.two_stage:Thresholded", f"{_SECOND_STAGE} cutoff standardized"
    ),
    "Refit": Kind("spreg.inference.two_stage:Refit", f"{_SECOND_STAGE} references"),
    "Residuals": Kind("spreg.inference.residual:Residuals", "table against scale pearson"),
    "Weighting": Kind(
        "spreg.inference.weighting:Weighting", "weights schema columns means coef sigma"
    ),
    "Equivalence": Kind(
        "spreg.twins:Equivalence",
        "twin lam radius multiplier penalised constrained objective_difference fitted_difference "
        "coef_difference tol",
    ),
    "TermReport": Kind("spreg.testing.report:TermReport", "term checked"),
}

_DIAGNOSTICS = {
    "Approximation": Kind("spreg.diagnostics:Approximation", "coef l1_error l2_error"),
    "BetaMin": Kind(
        "spreg.diagnostics:BetaMin", "level levels min_lam too_small guaranteed probability"
    ),
    "Coherence": Kind(
        "spreg.diagnostics:Coherence", "coherence pair near_duplicates count constant"
    ),
    "Design": Kind(
        "spreg.diagnostics:Design",
        "data has_y=_has_y options",
        derived="sample _Z n p norms schema scale max_rank",
        build=builders.design,
    ),
    "Figure": Kind("spreg.diagnostics:Figure", "name lower upper kind"),
    "Finding": Kind("spreg.diagnostics.findings:Finding", "sentences figures"),
    "Inequality": Kind("spreg.diagnostics:Inequality", "name left right"),
    "Irrepresentable": Kind("spreg.diagnostics:Irrepresentable", "margin offenders closest"),
    "Losses": Kind("spreg.diagnostics:Losses", "prediction l1 l2 sup"),
    "Nearest": Kind("spreg.diagnostics.correlation:Nearest", "column other correlation"),
    "Oracle": Kind("spreg.diagnostics:Oracle", "coef intercept support score design=_design"),
    "OracleBounds": Kind("spreg.diagnostics:OracleBounds", "slow fast l1 l2"),
    "Report": Kind("spreg.diagnostics:Report", "findings nearest irrepresentable"),
    "RestrictedEigenvalues": Kind(
        "spreg.diagnostics:RestrictedEigenvalues", "on_support full compatibility"
    ),
    "SelectionErrors": Kind(
        "spreg.diagnostics:SelectionErrors",
        "false_positives false_negatives wrong_signs false_discovery_proportion power "
        "threshold_range",
    ),
    "SparseEigenvalues": Kind("spreg.diagnostics:SparseEigenvalues", "smallest largest"),
    "Uniqueness": Kind(
        "spreg.diagnostics:Uniqueness", "coef equicorrelation rank involved dimension"
    ),
    "Witness": Kind("spreg.diagnostics:Witness", "coef dual largest_dual wrong_signs intruders"),
}

_THEORY = {
    "Prior": Kind("spreg.theory:Prior", _PRIOR),
    "BernoulliGaussian": Kind("spreg.theory:BernoulliGaussian", f"{_PRIOR} s scale"),
    "PointMasses": Kind("spreg.theory:PointMasses", _PRIOR),
    "Empirical": Kind("spreg.theory:Empirical", _PRIOR),
    "LimitLaw": Kind("spreg.theory:LimitLaw", "prior tau threshold"),
    "Minimax": Kind("spreg.theory:Minimax", "level risk alpha denoising_risk"),
    "StateEvolution": Kind(
        "spreg.theory:StateEvolution", "delta sigma prior level tau beta alpha risk sparsity"
    ),
}

KINDS = _MODELS | _USERS_TERMS | _FITS | _DATA | _STATISTICS | _DIAGNOSTICS | _THEORY
