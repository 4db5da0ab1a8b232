"""What holds without the user asking: fixed encoders, possible bounds, pooled marks."""

import re

import numpy as np
import pandas as pd
import pytest
from conftest import match, simulate

import cfmatch
from cfmatch.cohort.vectors import VectorCoding
from cfmatch.results.charts.geometry import _cells


@pytest.mark.parametrize("kind", [cfmatch.Text, cfmatch.Image])
def test_a_default_encoder_names_its_commit(kind):
    assert re.fullmatch(r"[^@]+@[0-9a-f]{40}", kind("column").model)


@pytest.mark.heavy
def test_new_rows_meet_the_fits_encoder_after_the_hub_moves_on(monkeypatch, tmp_path):
    import huggingface_hub as hub

    head = ["1"]

    def encode(self, folder, notes, *_):
        return np.array([[len(note) * int(folder.name), 0] for note in notes], np.float32)

    monkeypatch.setattr(cfmatch.Text, "_encode", encode)
    monkeypatch.setattr(
        hub, "snapshot_download", lambda name, revision, **_: tmp_path / (revision or head[0])
    )
    text, notes = cfmatch.Text("note", "maker/model"), pd.Series(["a", "bb", "ccc"])
    coding, fitted, *_ = VectorCoding.learn(text, notes, 1, False)
    head[0] = "2"
    np.testing.assert_array_equal(text.embed(notes).distinct, 2 * fitted)
    np.testing.assert_array_equal(coding.read(notes)[0], fitted)


def test_no_confounder_takes_a_risk_difference_past_one():
    data = simulate(n=200)
    rng = np.random.default_rng(0)
    data["y"] = (rng.random(len(data)) < 0.15 + 0.7 * data.t).astype(int)
    fit = match(data, repeats=1)
    assert fit.sensitivity(0, 0, benchmarks=[]).conf_bounds == pytest.approx(fit.conf_int)
    strong = fit.sensitivity(0.95, 0.95, benchmarks=[])
    assert strong.bounds == strong.conf_bounds == (-1, 1)
    limits, bounds = (layer.table for layer in fit._chart("sensitivity").layers[:2])
    assert limits.ymax.max() == bounds.ymax.max() == 1
    assert (limits.ymax >= bounds.ymax).all()


def test_a_trials_risk_difference_has_an_interval_within_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "s"])
    table["y"] = rng.integers(2, size=400)
    rep = cfmatch.pretrain(table, covariates=["x"], surrogates=["s"], outcome="y", method="linear")
    trial = table[:12].assign(t=[0] * 6 + [1] * 6, y=[0] * 6 + [1] * 5 + [0])
    result = cfmatch.trial_cate(trial, rep, treatment="t")
    assert result.estimate < result.conf_int[1] == 1


def test_a_pooled_mark_never_stands_for_a_few_units():
    # A full cell, five units that meet only on a coarser grid, and one far from all.
    near = [[16.5, 0.5], [17.5, 0.5], [18.5, 1.5], [19.5, 2.5], [18.0, 2.5]]
    mu, everyone = np.array([[0.0, 0.0]] * 20 + near + [[24.0, 24.0]]), np.ones(26, dtype=bool)
    (marks,), subtitle = _cells(mu, [(everyone, {"marker": "circle"})], np.ones(26))
    np.testing.assert_allclose(marks.table, [[0, 0, 2.4], [18, 1.5, 1.2]])
    assert "not drawn: 1." in subtitle
