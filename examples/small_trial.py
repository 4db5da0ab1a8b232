"""A simulated trial of 100 people with 200 covariates, helped by 5,000 untreated records."""

import cfmatch
from cfmatch.datasets import normalised_pehe, surrogate_trial

study = surrogate_trial(seed=0, n_trial=100, n_history=5_000, d=200)
history, trial, new = study.history(), study.trial(), study.test()

representation = cfmatch.pretrain(
    history,
    covariates=study.covariates,
    surrogates=study.surrogates,
    outcome="outcome",
    method="linear",  # the default, "auto", adds a network and needs torch
)
print(representation, representation.diagnose(trial, treatment="treated").round(3), sep="\n\n")

result = cfmatch.trial_cate(trial, representation, treatment="treated")
print(f"\n{result}\n\n{result.targeting().round(2)}\n")

early = cfmatch.trial_cate(trial.drop(columns="outcome"), representation, treatment="treated")
print(f"Before the outcome was in, its surrogates gave {early.estimate:.2f}.")

error = normalised_pehe(result.predict(new).cate, study.test_cate)
print(f"On new people, predicted effects are off by {error:.2f} of the true effects' spread.\n")

fit = cfmatch.match(
    trial,
    treatment="treated",
    outcome="outcome",
    covariates=study.covariates[:5],
    geometry=representation,
    propensity_model=0.5,
    k=3,
)
print("One treated person beside the controls most like them, as the history judges:")
print(fit.explain(trial.treated.idxmax()).round(2).to_string())
