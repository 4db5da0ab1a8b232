"""What to tell someone who asks a question that cfmatch does not answer."""

INSTRUMENTS = (
    "cfmatch assumes no hidden confounding, and takes no instrument. For a local average "
    "treatment effect, use IV2SLS from linearmodels, or R's ivreg."
)
PANELS = "For difference-in-differences, use DoubleML's DID models, or R's did."
DOSES = "For the effect of a continuous dose, use EconML's LinearDML, or R's WeightIt."
ANTIEXACT = (
    "cfmatch cannot require a pair to differ in a column; exact= requires the opposite. "
    "MatchIt can, by its antiexact argument."
)
_UNITS = "Every result has each unit's conditional effect, in the column cate of its units."
_LOCAL = dict.fromkeys(("late", "cace", "iv", "2sls", "tsls"), INSTRUMENTS)
_TRENDS = dict.fromkeys(("did", "diff-in-diff"), PANELS)
_SETS = "cfmatch makes pairs and sets of k. MatchIt has full, coarsened and subclass matching."
_SCORE = "To match on a score, use geometry='propensity', and propensity_model= for your own."

# By an argument's name, with `_` for a dot.
ARGUMENTS = {
    **dict.fromkeys(("instrument", "instruments", "iv", "z", "z_cols"), INSTRUMENTS),
    **dict.fromkeys(("period", "tname", "gname", "first_treated", "post"), PANELS),
    **dict.fromkeys(("dose", "dosage"), DOSES),
    **dict.fromkeys(("antiexact", "anti_exact"), ANTIEXACT),
    **dict.fromkeys(("subclass", "cutpoints"), _SETS),
}
# By an argument's name, and its value in lower case.
VALUES = {
    "estimand": {
        **_LOCAL,
        **_TRENDS,
        **dict.fromkeys(("cate", "ite", "gate"), _UNITS),
        **dict.fromkeys(("atu", "atnt"), "The effect on the untreated is estimand='ATC'."),
        **dict.fromkeys(("atet", "satt", "tot"), "The effect on the treated is estimand='ATT'."),
        "atm": "For the effect among those matched, use estimand='ATT' with propensity_caliper=.",
        "itt": "For the intention to treat, give the assigned arm as the treatment, under 'ATE'.",
    },
    "estimator": {**_LOCAL, **_TRENDS},
    "method": {
        **_LOCAL,
        **_TRENDS,
        **dict.fromkeys(("full", "cem", "subclass", "quick", "genetic", "cardinality"), _SETS),
        "exact": "To match exactly, name the columns in exact=.",
    },
    "geometry": dict.fromkeys(("glm", "logit", "probit", "gbm", "randomforest", "ps"), _SCORE),
}
