"""Five processes that no learner was tuned to. Do not change them to suit one."""

import numpy as np
from scipy.special import expit, ndtr

from cfmatch._types import Floats
from cfmatch.datasets import Sample


def _scaled(values: Floats) -> Floats:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _correlated(rng: np.random.Generator, n: int, columns: int, factors: int) -> Floats:
    """Standard normal columns that share about two fifths of their variance."""
    loadings = rng.standard_normal((factors, columns)) * np.sqrt(0.7 / factors)
    common = rng.standard_normal((n, factors)) @ loadings
    return _scaled(common + rng.standard_normal((n, columns)))


def _sample(
    rng: np.random.Generator,
    columns: list[Floats],
    surfaces: tuple[Floats, Floats],
    logit: Floats,
    r_squared: float,
    errors: Floats | None = None,
) -> Sample:
    """Assign arms, scale the errors to reach `r_squared`, and shuffle the columns."""
    x = rng.permutation(np.column_stack(columns).astype(float), axis=1)
    mu0, mu1 = surfaces
    propensity = 0.03 + 0.94 * expit(logit)
    arm = (rng.random(len(x)) < propensity).astype(np.int64)
    errors = rng.standard_normal((2, len(x))) if errors is None else errors / errors.std()
    noise = np.where(arm == 1, mu1, mu0).std() * np.sqrt(1 / r_squared - 1)
    y0, y1 = np.stack(surfaces) + noise * errors
    return Sample(x, arm, np.where(arm == 1, y1, y0), mu0, mu1, propensity, y0, y1)


def survey(seed: int, n: int = 2000) -> Sample:
    """Fifty items, nearly all of which matter a little."""
    rng = np.random.default_rng([seed, 101])
    z = _correlated(rng, n, 50, factors=6)
    ratings = np.digitize(z[:, :20], [-1.2, -0.4, 0.4, 1.2]) + 1
    x = np.hstack([ratings, z[:, 20:32] > 0.5, np.exp(0.6 * z[:, 32:40]), z[:, 40:]])
    items = _scaled(np.hstack([x[:, :32], z[:, 32:]]))
    weights = rng.standard_normal((4, 50))
    level, gain, choice = _scaled(items @ weights[:3].T).T
    bends = _scaled(np.abs(items - rng.uniform(-1, 1, 50)) @ weights[3])
    mu0 = 50 + 8 * level + 3 * bends
    tau = 4 + 2.5 * gain - 1.5 * np.tanh(level)
    return _sample(rng, [x], (mu0, mu0 + tau), -0.4 - 0.6 * level + 0.5 * choice, 0.7)


def farms(seed: int, n: int = 2500) -> Sample:
    """A smooth effect beside a rough baseline."""
    rng = np.random.default_rng([seed, 102])
    z = _correlated(rng, n, 12, factors=3)
    east, north = ndtr(z[:, :2]).T
    rain, area = 600 * np.exp(0.3 * z[:, 2]), np.exp(0.8 * z[:, 3])
    acidity, irrigated, owned = 6.5 + 0.7 * z[:, 4], z[:, 5] > 0.6, z[:, 6] > -0.3
    centres = rng.random((25, 2))
    district = np.hypot(east[:, None] - centres[:, 0], north[:, None] - centres[:, 1]).argmin(1)
    soil = rng.standard_normal(25)[district]
    terraces = np.sin(14 * east + 5 * north) * np.cos(9 * north)
    water = np.minimum(rain + 250 * irrigated, 800) / 200
    mu0 = 0.8 * soil + 0.6 * terraces + water - 0.8 * np.abs(acidity - 6.4) + 0.3 * np.log(area)
    tau = 0.8 + 0.45 * z[:, 2] + 0.9 * np.exp(-((acidity - 6.8) ** 2) / 1.5) - 0.6 * north
    logit = -0.6 + 0.5 * z[:, 3] + 0.6 * irrigated + 0.35 * soil + 0.3 * z[:, 2] + 0.3 * owned
    columns = [east, north, rain, area, acidity, irrigated, owned, z[:, 7:10], z[:, 10:] > 0]
    return _sample(rng, columns, (mu0, mu0 + tau), logit, 0.85)


def clinic(seed: int, n: int = 800) -> Sample:
    """Ratios and saturating responses, with heavy-tailed errors."""
    rng = np.random.default_rng([seed, 103])
    z = _correlated(rng, n, 18, factors=4)
    age, female = 35 + 55 * ndtr(z[:, 0]), z[:, 1] > 0
    mass, height = 78 * np.exp(0.18 * z[:, 2]), 1.76 - 0.13 * female + 0.07 * z[:, 3]
    creatinine, marker = np.exp(0.35 * z[:, 4]), 3 * np.exp(z[:, 5])
    pressure, diabetic, smoker = 145 + 15 * z[:, 6], z[:, 7] > 0.7, z[:, 8] > 0.8
    clearance = (140 - age) * mass * (1 - 0.15 * female) / (72 * creatinine)
    bmi = mass / height**2
    mu0 = 0.55 * pressure + 0.7 * bmi + 400 / (clearance + 15) + 2.5 * np.log1p(marker)
    mu0 = mu0 + 5 * diabetic + 3 * smoker + 0.004 * (age - 35) ** 2
    exposure = 80 / clearance
    tau = -0.14 * (pressure - 60) * 2 * exposure**2 / (1 + exposure**2) * (1 - 0.4 * diabetic)
    logit = -0.5 + 0.7 * z[:, 6] + 0.5 * diabetic - 0.9 * (clearance < 45) + 0.06 * (bmi - 27)
    columns = [age, female, mass, height, creatinine, marker, pressure, diabetic, smoker]
    columns += [np.exp(0.5 * z[:, 9:14]), z[:, 14:] > 0.9]
    return _sample(rng, columns, (mu0, mu0 + tau), logit, 0.65, rng.standard_t(5, (2, n)))


def customers(seed: int, n: int = 3000) -> Sample:
    """Latent segments seen through counts, with skewed errors that grow with the mean."""
    rng = np.random.default_rng([seed, 104])
    segment = rng.choice(5, n, p=[0.35, 0.25, 0.2, 0.12, 0.08])
    profiles = 0.7 * rng.standard_normal((5, 24))
    z = profiles[segment] + 0.8 * _correlated(rng, n, 24, factors=3)
    visits = rng.poisson(np.exp(1 + 0.6 * z[:, :8]))
    spend, tenure = np.exp(3 + 0.6 * z[:, 8:12]), 24 * np.exp(0.5 * z[:, 12])
    member = z[:, 13] > 0.4
    # The surfaces follow the segment that the columns suggest, so nothing is hidden.
    likeness = np.exp(-((z[:, None, 8:20] - profiles[:, 8:20]) ** 2).sum(axis=2) / 2.5)
    likeness /= likeness.sum(axis=1, keepdims=True)
    activity = np.log1p(visits[:, :4].sum(axis=1))
    mu0 = np.sqrt(spend[:, :2].sum(axis=1)) * (1 + activity) * (likeness @ [0.8, 1, 1.1, 1.3, 1.6])
    lift = likeness @ [0.3, 0.05, 0.4, -0.05, 0.15] + 0.2 * np.exp(-tenure / 18) - 0.08 * member
    logit = -1 + 0.55 * _scaled(activity) + 0.4 * _scaled(np.log(mu0)) + 0.5 * member
    errors = (rng.gamma(4, size=(2, n)) - 4) * np.sqrt(mu0)
    columns = [visits, spend, tenure, member, z[:, 14:20], z[:, 20:] > 0.5]
    return _sample(rng, columns, (mu0, mu0 * (1 + lift)), logit, 0.6, errors)


def training(seed: int, n: int = 1200) -> Sample:
    """Eight columns, zero-inflated earnings, and an effect that follows eligibility rules."""
    rng = np.random.default_rng([seed, 105])
    z = _correlated(rng, n, 8, factors=2)
    age, school = np.round(18 + 40 * ndtr(z[:, 0]) ** 1.5), np.round(12 + 2.2 * z[:, 1])
    earlier = np.exp(2.8 + 0.6 * z[:, 2]) * (z[:, 2] > -0.9)
    last = np.exp(2.8 + 0.45 * z[:, 2] + 0.35 * z[:, 3]) * (z[:, 2] + z[:, 3] > -1)
    married, urban = z[:, 4] + 0.5 * z[:, 0] > 0.3, z[:, 5] > -0.4
    children, jobless_rate = rng.poisson(0.6 + married), 6 * np.exp(0.3 * z[:, 7])
    experience = np.maximum(age - school - 6, 0)
    wage = np.exp(1.7 + 0.07 * school + 0.04 * experience - 0.0009 * experience**2 + 0.12 * urban)
    employed = expit(0.4 + 1.3 * (last > 0) + 0.5 * married - 0.2 * (jobless_rate - 6))
    mu0 = employed * (0.55 * wage + 0.3 * last + 0.2 * earlier)
    dip = earlier > last + 3
    tau = 1.5 + 4 * (school < 12) * (age < 32) + 3 * dip + 2.5 * urban * (last == 0)
    tau = tau - 0.6 * np.minimum(children, 3)
    logit = 0.3 + 0.8 * dip + 0.6 * (last == 0) - 0.03 * last - 0.03 * (age - 30) - 0.4 * married
    columns = [age, school, earlier, last, married, urban, children, jobless_rate]
    return _sample(rng, columns, (mu0, mu0 + tau), logit, 0.78)


PROCESSES = (survey, farms, clinic, customers, training)
