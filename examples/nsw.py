"""What did job training do for earnings? 185 NSW trainees against 15,992 CPS controls.

The data are LaLonde's (1986), in Dehejia and Wahba's (1999) sample, from `causaldata`.
"""

from pathlib import Path

import pandas as pd
from causaldata import cps_mixtape, nsw_mixtape

import cfmatch

experiment = nsw_mixtape.load_pandas().data
survey = cps_mixtape.load_pandas().data
data = pd.concat([experiment[experiment.treat == 1], survey], ignore_index=True)
covariates = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]

fit = cfmatch.match(data, treatment="treat", outcome="re78", covariates=covariates)
print(fit)

earnings = experiment.groupby("treat").re78.mean()
print(f"\nUnadjusted difference:   {fit.estimates.estimate['unadjusted']:7,.0f}")
print(f"Estimate:                {fit.estimate:7,.0f}")
print(f"The experiment's answer: {earnings[1] - earnings[0]:7,.0f}")

print("\nStandardised differences")
print(fit.balance()[["smd_before", "smd_matched", "smd_weighted"]].round(2))

trainee = fit.units.query("status == 'matched'").iloc[0]
print(f"\nTrainee {trainee.id} and the nearest of his {trainee.k} neighbours")
print(fit.explain(trainee.id).head(6).round(2).to_string())
print(f"\nHe earned {trainee.outcome:,.0f}; his neighbours, {trainee.counterfactual:,.0f}.")

folder = Path(__file__).parent / "output"
folder.mkdir(exist_ok=True)
print(f"\nThe report for a reviewer: {fit.report(folder / 'nsw.html')}")
