"""Five simulated tables of ordinary kinds. No default was tuned to these processes.

Each takes a seed and returns a table, the keywords for `cfmatch.match`, and each row's true
conditional effect. The truth for a draw is the mean of those effects over the treated rows (ATT) or
all rows (ATE), weighted by the sampling weights if there are any. Nothing hidden confounds, and
where a value is missing, treatment and outcome depend only on what the table shows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

Case = tuple[pd.DataFrame, dict[str, Any], np.ndarray]


def _latent(rng: np.random.Generator, n: int, columns: int, rho: float) -> np.ndarray:
    """Standard normal variables, one a row, whose correlation decays with their distance."""
    lags = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    return np.linalg.cholesky(rho**lags) @ rng.standard_normal((columns, n))


def _levels(z: np.ndarray, levels: int, power: float) -> np.ndarray:
    """Cut a standard normal variable into codes whose frequencies follow a power law."""
    shares = np.arange(1.0, levels + 1) ** -power
    return np.digitize(ndtr(z), np.cumsum(shares)[:-1] / shares.sum())


def _labels(rng: np.random.Generator, prefix: str, codes: np.ndarray) -> list[str]:
    """Name codes so that the names' order says nothing about them."""
    return [f"{prefix}-{name:03d}" for name in rng.permutation(codes.max() + 1)[codes]]


def _case(
    rng: np.random.Generator,
    columns: dict[str, Any],
    propensity: np.ndarray,
    surfaces: tuple[np.ndarray, np.ndarray],
    observe: Callable[[np.ndarray], np.ndarray],
    **roles: str,
) -> Case:
    """Assign arms and draw outcomes around their means, with `roles` naming non-covariates."""
    mu0, mu1 = surfaces
    arm = rng.random(len(propensity)) < propensity
    outcome = observe(np.where(arm, mu1, mu0)).astype(float)
    table = pd.DataFrame(columns).assign(treated=arm.astype(int), outcome=outcome)
    covariates = [name for name in columns if name not in roles.values()]
    keywords = {"treatment": "treated", "outcome": "outcome", "covariates": covariates}
    return table, keywords | roles, mu1 - mu0


def admissions(seed: int, n: int = 5000) -> Case:
    """A rare treatment and a 0/1 outcome, with laboratory values that were not always ordered."""
    rng = np.random.default_rng([seed, 201])
    z = _latent(rng, n, 12, 0.5)
    age = np.round(np.clip(92 - 24 * np.exp(-0.42 * z[0]), 18, 95))
    comorbidities = rng.poisson(np.exp(0.4 + 0.5 * z[1]))
    urea, lactate = np.round(7 * np.exp(0.5 * z[2]), 1), np.round(1.7 * np.exp(0.55 * z[3]), 1)
    pulse, systolic = np.round(92 + 16 * z[4]), np.round(122 - 20 * z[5])
    albumin, temperature = np.round(35 - 5 * z[6]), np.round(37.4 + 0.9 * z[7], 1)
    ambulance, cancer = z[4] + z[8] > 0.3, z[1] + z[9] > 1.7
    male, night = rng.random(n) < 0.54, rng.random(n) < 0.3
    diagnosis = _levels(z[10], 35, 1.15)
    severity, habit = rng.standard_normal((2, 35))[:, diagnosis]
    shock = np.minimum(pulse / systolic, 1.5) - 0.75
    has_lactate = rng.random(n) < expit(0.4 + 2.5 * shock + 0.6 * ambulance)
    has_albumin = rng.random(n) < expit(1.3 + 0.25 * comorbidities - 0.6 * night)
    acidosis = np.where(has_lactate, np.log(np.maximum(lactate, 1.5) / 1.5), -0.25)
    wasting = np.where(has_albumin, np.maximum(36 - albumin, 0) / 5, 0.3)
    years, chill = (age - 66) / 12, np.maximum(37 - temperature, 0)
    risk = -2.5 + 0.4 * years + 0.14 * comorbidities + 0.45 * np.log(urea / 7) + 0.7 * acidosis
    risk += 0.9 * shock + 1.1 * shock * acidosis + 0.3 * wasting * (1 + cancer) + 0.5 * chill
    risk += 0.35 * severity + 0.15 * male
    benefit = -0.3 - 0.45 * np.minimum(acidosis, 1) + 0.15 * years + 0.3 * cancer
    logit = -3.2 + 0.8 * acidosis + 1.5 * shock + 0.35 * ambulance + 0.2 * wasting
    logit += 0.25 * np.abs(temperature - 37.2) - 0.7 * cancer * (age > 75) + 0.25 * np.log(urea / 7)
    logit += 0.2 * severity + 0.25 * habit - 0.25 * night
    columns = {
        "age": age,
        "male": male,
        "comorbidities": comorbidities,
        "cancer": cancer,
        "ambulance": ambulance,
        "night": night,
        "diagnosis": _labels(rng, "dx", diagnosis),
        "pulse": pulse,
        "systolic": systolic,
        "temperature": temperature,
        "urea": urea,
        "lactate": np.where(has_lactate, lactate, np.nan),
        "albumin": np.where(has_albumin, albumin, np.nan),
        "platelets": np.round(230 * np.exp(0.35 * z[11])),
        "bmi": np.where(rng.random(n) < 0.75, np.round(27 * np.exp(0.18 * z[8]), 1), np.nan),
    }
    surfaces = expit(risk), expit(risk + benefit)
    return _case(rng, columns, 0.015 + 0.9 * expit(logit), surfaces, lambda p: rng.random(n) < p)


def policies(seed: int, n: int = 4000) -> Case:
    """Motor insurance with a claim cost that is often zero and has a long tail."""
    rng = np.random.default_rng([seed, 202])
    z = _latent(rng, n, 9, 0.45)
    age = np.round(18 + 62 * ndtr(z[0]) ** 1.3)
    licensed = np.floor((age - 17) * rng.beta(6, 1.2, n))
    credit = np.round(np.clip(690 + 65 * z[1], 400, 850))
    value, power = np.round(16000 * np.exp(0.6 * z[2]), -2), np.round(95 * np.exp(0.3 * z[3]))
    distance, density = np.round(12000 * np.exp(0.5 * z[4]), -3), np.ceil(np.exp(6 + 1.4 * z[6]))
    business, garage = z[5] > 1, z[1] - z[6] + z[7] > 0.3
    make, region = _levels(0.6 * z[2] + 0.8 * rng.standard_normal(n), 45, 1.2), _levels(z[8], 14, 1)
    repairs, theft = rng.standard_normal(45)[make], rng.standard_normal(14)[region]
    novice, driving = np.exp(-licensed / 6), np.log(distance / 12000)
    city, fast = np.tanh(np.log(density / 400) / 2), np.log(power / 95)
    claims = rng.poisson(0.35 * np.exp(0.7 * novice + 0.4 * driving + 0.3 * city))
    has_credit = rng.random(n) < expit(2.2 - 2 * novice)
    strain = np.where(has_credit, (690 - credit) / 65, 0.6)
    frequency = -0.6 + 1.0 * novice + 1.2 * novice * fast + 0.55 * driving + 0.35 * city
    frequency += 0.35 * np.minimum(claims, 3) + 0.2 * strain + 0.5 * (age > 72) + 0.2 * theft
    size = 1400 * (value / 16000) ** 0.4 * np.exp(0.15 * repairs + 0.35 * fast + 0.2 * business)
    size *= np.exp(0.15 * city * ~garage)
    mu0 = expit(frequency) * size
    mu1 = expit(frequency - 0.15 - 0.5 * novice) * size * np.exp(-0.05 - 0.12 * (fast > 0.2))
    logit = -1.35 + 1.4 * novice + 0.45 * np.minimum(claims, 2) + 0.5 * np.log(value / 16000)
    logit += 0.35 * city + 0.5 * driving * (1 - 2 * novice) + 0.7 * (age < 26) * (fast > 0)
    logit += 0.2 * repairs + 0.2 * theft + 0.15 * strain

    def cost(mean: np.ndarray) -> np.ndarray:
        chance = np.minimum(1.1 * mean / size, 1)
        return (rng.random(n) < chance) * mean / chance * rng.lognormal(-0.32, 0.8, n)

    columns = {
        "age": age,
        "years_licensed": licensed,
        "credit_score": np.where(has_credit, credit, np.nan),
        "earlier_claims": claims,
        "make": _labels(rng, "make", make),
        "vehicle_value": value,
        "power": power,
        "distance": distance,
        "business_use": business,
        "garage": garage,
        "region": _labels(rng, "region", region),
        "density": density,
        "pays_monthly": rng.random(n) < expit(-0.3 + 0.6 * strain),
    }
    return _case(rng, columns, 0.02 + 0.96 * expit(logit), (mu0, mu1), cost)


def households(seed: int, n: int = 3000) -> Case:
    """A weighted survey that oversamples some groups, with an overdispersed count outcome."""
    rng = np.random.default_rng([seed, 203])
    z = _latent(rng, n, 7, 0.4)
    schooling = np.clip(np.round(12.5 + 3 * z[0]), 0, 20)
    income = np.round(42 * np.exp(0.75 * z[1]), 1)
    rural, age = z[2] < -0.45, np.round(19 + 65 * ndtr(z[4]))
    size = 1 + rng.poisson(0.5 + 1.8 * np.exp(-(((age - 40) / 15) ** 2)))
    health = 1 + np.digitize(0.3 * z[1] - z[5], [-1.4, -0.6, 0.3, 1.1])
    chronic = rng.poisson(np.exp(-0.3 + 0.018 * (age - 50) - 0.3 * (health - 3)))
    female, smoker = rng.random(n) < 0.52, z[6] - 0.5 * z[0] > 0.9
    travel = np.round(12 * np.exp(0.7 * rural - 0.5 * z[3]))
    job = _levels(-0.6 * z[0] + 0.8 * rng.standard_normal(n), 22, 1.1)
    benefits = rng.standard_normal(22)[job]
    means = np.log(income / np.sqrt(size) / 28)
    poor, retired = means < -0.7, age >= 65
    weight = 1800 * 0.45**rural * 0.55**poor * (1 + 0.5 * (age < 35)) * rng.lognormal(0, 0.35, n)
    need = np.sqrt(chronic) + 0.18 * np.maximum(4 - health, 0) ** 1.5
    rate = 0.35 + 0.45 * need + 0.35 * female * (age < 42) + 0.2 * retired + 0.18 * np.tanh(means)
    rate += 0.025 * (schooling - 12) - 0.18 * np.log(travel / 12) * (1 + poor) + 0.07 * benefits
    lift = 0.12 + 0.3 * expit(-2.5 * means) + 0.12 * (chronic > 1) - 0.2 * rural
    logit = -0.65 + 0.75 * np.maximum(means, -0.7) + 0.6 * poor * (size > 2) + 0.4 * need
    logit += 0.35 * need * np.tanh(means) + 0.45 * benefits * ~retired + 0.55 * retired
    logit += 0.07 * (schooling - 12) - 0.45 * rural - 0.3 * smoker + 0.2 * female
    columns = {
        "age": age,
        "female": female,
        "schooling": schooling,
        "occupation": _labels(rng, "job", job),
        "income": income,
        "household_size": size,
        "rural": rural,
        "travel_minutes": travel,
        "health": np.array(["poor", "fair", "good", "very good", "excellent"])[health - 1],
        "chronic_conditions": chronic,
        "smoker": smoker,
        "weight": weight,
    }
    return _case(
        rng,
        columns,
        0.02 + 0.96 * expit(logit),
        (np.exp(rate), np.exp(rate + lift)),
        lambda mean: rng.negative_binomial(2.5, 2.5 / (2.5 + mean)),
        sampling_weights="weight",
    )


def pupils(seed: int, n: int = 2400, schools: int = 90) -> Case:
    """Pupils in schools of unequal size, which share noise and differ in the effect."""
    rng = np.random.default_rng([seed, 204])
    shares = rng.gamma(4, size=schools)
    school = np.arange(schools).repeat(5)
    school = np.r_[school, rng.choice(schools, n - len(school), p=shares / shares.sum())]
    s, z = _latent(rng, schools, 3, 0.4)[:, school], _latent(rng, n, 6, 0.6)
    poverty, ratio = np.round(expit(-0.6 + s[0]), 2), np.round(17 + 3 * s[1], 1)
    funding = np.round(9 * np.exp(-0.2 * s[2]), 1)
    maths = np.round(np.clip(60 + 15 * z[0] - 4 * s[0], 0, 100))
    reading = np.round(np.clip(63 + 14 * z[1] - 4 * s[0], 0, 100))
    absences = rng.poisson(np.exp(1.5 - 0.6 * z[2] + 0.2 * s[0]))
    meals, learner = ndtr(z[3]) < poverty, rng.random(n) < 0.05 + 0.25 * poverty
    girl, months = rng.random(n) < 0.49, rng.integers(132, 146, n)
    answered = rng.random(n) < expit(1.9 - 0.9 * meals - 0.5 * learner)
    parents = np.clip(np.round(13 + 2.5 * z[4] - 0.8 * s[0]), 6, 20)
    home = np.where(answered, (parents - 13) / 2.5, -0.5)
    m, r, away = (maths - 60) / 15, (reading - 63) / 14, np.log1p(absences) - 1.6
    mu0 = 250 + 30 * np.tanh(m / 1.6) + 6 * r + 4 * np.minimum(m, r) - 5 * away * (0.5 + poverty)
    mu0 += 2.5 * home - 4 * meals - 18 * poverty**2 - 0.5 * (ratio - 17) + 0.4 * (months - 138)
    mu0 += 4 * learner * np.minimum(r, 0)
    # Neither school-level draw enters the propensity, so neither confounds.
    delivery, shock = rng.standard_normal((2, schools))[:, school]
    effect = 3 + 6 * np.exp(-((m + 0.6) ** 2)) - 2 * away - 0.3 * (ratio - 17) + 2 * delivery
    logit = -1.7 + 1.6 * expit((52 - maths) / 5) - 0.25 * r + 0.8 * meals * (poverty > 0.4)
    logit += 0.25 * home + 0.4 * learner + 2 * np.log(funding / 9) + 0.8 * poverty + 0.3 * away * m
    spread = 11 * np.exp(0.2 * away - 0.12 * m)
    columns = {
        "maths": maths,
        "reading": reading,
        "absences": absences,
        "girl": girl,
        "age_months": months,
        "free_meals": meals,
        "language_learner": learner,
        "parent_schooling": np.where(answered, parents, np.nan),
        "commute_km": np.round(2 * np.exp(0.8 * z[5]), 1),
        "school_poverty": poverty,
        "pupils_per_teacher": ratio,
        "funding": funding,
        "school": _labels(rng, "school", school),
    }
    return _case(
        rng,
        columns,
        0.02 + 0.96 * expit(logit),
        (mu0, mu0 + effect),
        lambda mean: mean + 6 * shock + spread * rng.standard_normal(n),
        cluster="school",
    )


def homes(seed: int, n: int = 1000) -> Case:
    """House prices that are exactly linear in the columns and levels, with a constant effect."""
    rng = np.random.default_rng([seed, 205])
    z = _latent(rng, n, 7, 0.55)
    plot, area = np.round(420 * np.exp(0.7 * z[0])), np.round(120 * np.exp(0.35 * z[1]))
    bedrooms = np.clip(np.round(3 + 0.9 * z[2]), 1, 7)
    bathrooms = 1 + np.digitize(z[2] + z[3], [-0.3, 1.8])
    age, parking = np.round(35 * np.exp(-0.6 * z[4])), z[3] > -0.3
    station = np.ceil(15 * np.exp(0.7 * z[5])) / 10
    condition = 1 + np.digitize(0.5 * z[4] + rng.standard_normal(n), [-1.6, -0.6, 0.6, 1.6])
    district, style = _levels(z[6], 28, 1.1), _levels(-0.6 * z[0] + 0.8 * z[5], 5, 1.3)
    address = rng.standard_normal(28)[district]
    mu0 = 150 + 1.3 * area + 0.04 * plot + 4 * bedrooms + 12 * bathrooms - 0.35 * age
    mu0 += 10 * parking - 6 * station + 11 * condition + 28 * address
    mu0 += np.array([0, -14, -22, 9, -35])[style]
    logit = -0.75 + 1.3 * np.log(area / 120) + 0.35 * address + 0.3 * (condition - 3)
    logit += 0.7 * (age > 50) * (condition > 2) - 0.3 * np.log(station / 1.5) - 0.4 * (style == 2)
    columns = {
        "floor_area": area,
        "plot_area": plot,
        "bedrooms": bedrooms,
        "bathrooms": bathrooms,
        "age": age,
        "condition": condition,
        "parking": parking,
        "station_km": station,
        "district": _labels(rng, "district", district),
        "style": np.array(["detached", "semi", "terrace", "bungalow", "flat"])[style],
        "month": rng.integers(1, 13, n),
    }
    return _case(
        rng,
        columns,
        0.02 + 0.96 * expit(logit),
        (mu0, mu0 + 12),
        lambda mean: mean + 26 * (area / 120) ** 0.7 * rng.standard_t(7, n),
    )


PROCESSES = (admissions, policies, households, pupils, homes)
LINEAR = (homes,)
