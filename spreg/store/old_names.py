"""What spreg 0.1.0 and 0.2.0 called their classes and attributes. These tables never change."""

# Classes by module, as `OldName=Kind` where the names differ. Users may also have stored these
# as classes or inherited from them, so they are read as today's class of the same kind.
PUBLIC = {
    "spreg.certificate.report": "Certificate",
    "spreg.errors": "NotCertifiedError InfeasibleError UnboundedError",
    "spreg.estimators": "Regressor Classifier",
    "spreg.model.model": "Model",
    "spreg.results.fit": "Fit",
    "spreg.results.path": "Path",
    "spreg.terms.adaptive": "AdaptiveL1",
    "spreg.terms.balls": "L1Ball ResidualBall ScoreTube",
    "spreg.terms.concave": "SCAD MCP",
    "spreg.terms.decorators": "UserLoss=DecoratedLoss UserPenalty=DecoratedPenalty "
    "UserConstraint=DecoratedConstraint UserConcavePenalty=DecoratedConcavePenalty",
    "spreg.terms.fused": "GeneralizedL1 Fused",
    "spreg.terms.glm": "LogisticLoss PoissonLoss",
    "spreg.terms.grouped": "Group SparseGroup",
    "spreg.terms.linear": "Box NonNegative LinearEq LinearIneq",
    "spreg.terms.losses": "SquaredLoss SqrtLoss ScaledLoss",
    "spreg.terms.param": "Param",
    "spreg.terms.penalties": "L1 Ridge ElasticNet",
    "spreg.terms.protocol": "Loss Penalty Constraint ConcavePenalty",
    "spreg.terms.robust": "HuberLoss QuantileLoss",
    "spreg.terms.slope": "Slope",
    "spreg.terms.sublevel": "PenaltyBall",
    "spreg.theory.priors": "Prior BernoulliGaussian PointMasses Empirical",
}

# These are read into stand-ins.
INTERNAL = {
    "spreg.certificate.report": "Violation",
    "spreg.data.dataset": "Dataset",
    "spreg.data.formulas": "FormulaEncoder=Formula",
    "spreg.data.frames": "TableEncoder=TableEncoding",
    "spreg.data.sample": "Coordinates",
    "spreg.data.schema": "Schema",
    "spreg.datasets": "Regression=Simulation",
    "spreg.diagnostics.accuracy": "Approximation Losses SelectionErrors",
    "spreg.diagnostics.bounds": "OracleBounds",
    "spreg.diagnostics.cone": "RestrictedEigenvalues",
    "spreg.diagnostics.correlation": "Nearest Coherence SparseEigenvalues",
    "spreg.diagnostics.design": "Design",
    "spreg.diagnostics.figures": "Figure Inequality",
    "spreg.diagnostics.findings": "Finding",
    "spreg.diagnostics.oracle": "Oracle",
    "spreg.diagnostics.overview": "Report",
    "spreg.diagnostics.recovery": "Irrepresentable BetaMin Witness",
    "spreg.diagnostics.ties": "Uniqueness",
    "spreg.functions.blocks": "Blocks=NormsAndBounds",
    "spreg.functions.concave": "Concave=ConcaveSum",
    "spreg.functions.groups": "Groups=Partition",
    "spreg.functions.sorted_l1": "SortedL1=SortedNorm",
    "spreg.inference.debiasing": "Debiased",
    "spreg.inference.residual": "Residuals",
    "spreg.inference.selection": "Stability",
    "spreg.inference.two_stage": "Thresholded Refit",
    "spreg.inference.weighting": "Weighting",
    "spreg.model.explanation": "Explanation",
    "spreg.model.export": "CvxpyModel",
    "spreg.problem.problem": "Layout",
    "spreg.results.bounds": "ScoreBounds",
    "spreg.results.record": "Record",
    "spreg.results.summary": "Summary",
    "spreg.terms.base": "Sum",
    "spreg.terms.param": "Arithmetic",
    "spreg.terms.slots": "Listed=FrozenList",
    "spreg.terms.sublevel": "Sublevel=LevelSet",
    "spreg.testing.report": "TermReport",
    "spreg.theory.evolution": "StateEvolution",
    "spreg.theory.laws": "LimitLaw",
    "spreg.theory.worst_case": "Minimax",
    "spreg.tuning.lines": "Line=TuningLine Curve=TuningCurve",
    "spreg.tuning.result": "Tuning",
    "spreg.tuning.risks": "Risk",
    "spreg.tuning.sigma": "Noise",
    "spreg.twins": "Equivalence",
}

# A diagnostics `Design` held these views of its data, which are made again from the data.
DISCARDED = {
    "spreg.data.column_cache": "ColumnCache",
    "spreg.data.design": "Packed DenseDesign ImplicitDesign",
    "spreg.data.disk": "DiskStorage",
    "spreg.data.sample": "Sample",
    "spreg.data.storage": "DenseStorage SparseStorage",
    "spreg.data.tiles": "Tiling",
}

# Where Dask was imported, a public error was pickled with the one of these that led to it.
CAUSES = {
    "spreg.solve.driver": "Uncertified",
    "spreg.solve.engines.base": "EngineError ReportedInfeasible ReportedUnbounded",
}

# The stored fields of each named tuple, in its order then.
TUPLES = {
    "Finding": "sentences figures",
    "Nearest": "column other correlation",
    "ScoreBounds": "scores lower upper label",
    "Violation": "name kind size",
}

_DECORATED = "_recipe=recipe _options=options"
_ESTIMATOR = (
    "_params=params _named=named n_features_in_=n_features_in feature_names_in_=feature_names_in "
    "coef_=coef intercept_=intercept"
)
# Attributes by kind, as `attribute=field`. The rest are stored under their own names.
RENAMED = {
    "Classifier": f"{_ESTIMATOR} fits_=fits classes_=classes",
    "DecoratedConcavePenalty": _DECORATED,
    "DecoratedConstraint": _DECORATED,
    "DecoratedLoss": _DECORATED,
    "DecoratedPenalty": _DECORATED,
    "Design": "_has_y=has_y",
    "Fit": "_record=record _coordinates=coordinates",
    "Oracle": "_design=design",
    "Path": "_records=records",
    "PenaltyBall": "_form=form",
    "Record": "pull=scores",
    "Regressor": f"{_ESTIMATOR} fit_=fit",
}

# Attributes that were cached or derived.
DROPPED = {
    "Design": "sample _Z n p norms schema scale max_rank spectrum",
    "Fit": "certificate",
    "NormsAndBounds": "bounded shrinks",
    "Partition": "members sizes count starts complete _ordered _even",
    "Path": "param coefs intercepts objectives _rank _ends certificates",
    "Schema": "names spans",
    "Tuning": "table",
}
