"""Text, images and trajectories as vectors."""

import base64
import io
import json
import os
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pyarrow as pa
import pytest
from r_session import LOCAL

from cfmatch import CfmatchError, Image, InputError, Series, Text, design, load, match
from cfmatch.cohort.table import Table
from cfmatch.cohort.threads import in_threads
from cfmatch.media.pictures import digest, picture
from cfmatch.store.graph import decode, encode

heavy = pytest.mark.heavy
GREY = np.random.default_rng(0).integers(0, 256, (6, 9), dtype=np.uint8)


def column(values):
    return pd.Series(np.fromiter(values, dtype=object), dtype=object)


def embedded(media, values, threads=1):
    found = media.embed(column(values), jobs=partial(in_threads, threads=threads))
    assert (found.codes >= 0).all()
    return found.distinct[found.codes]


def as_file(image, format="PNG", **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("channels", [1, 3])
def test_a_trajectory_has_the_same_bits_alone_as_among_others(channels):
    rng = np.random.default_rng(0)
    paths = [rng.normal(size=(n, channels)) for n in [1, 1, 2, 2, 3, *[7, 40, 333] * 9]]
    paths[-1][5:9] = np.nan
    together = embedded(Series("v"), paths, threads=3)
    assert together.dtype == np.float32
    assert np.isfinite(together).all()
    assert np.array_equal(together, [embedded(Series("v"), [path])[0] for path in paths])


def test_row_order_changes_neither_the_distinct_vectors_nor_their_order():
    paths = [[1, 2], None, [3.0], [], [1.0, 2.0], [np.nan], [0.0], [-0.0]]
    forward, backward = (Series("v").embed(column(each)) for each in (paths, paths[::-1]))
    assert len(forward.distinct) == 3
    assert np.array_equal(forward.distinct, backward.distinct)
    assert np.array_equal(forward.codes, backward.codes[::-1])
    assert list(np.flatnonzero(forward.codes < 0)) == [1, 3, 5]


def test_level_trend_rhythm_and_a_spike_can_be_read_off_linearly():
    rng = np.random.default_rng(1)
    truth, paths = rng.uniform(0, 1, (1000, 4)), []
    for level, trend, swing, spike in truth:
        time = np.arange(n := rng.integers(40, 80))
        path = 5 * level + 3 * trend * time / n + swing * np.sin(time + rng.uniform(0, 7))
        path[rng.integers(5, n - 5)] += 4 * spike
        paths.append(path + rng.normal(0, 0.1, n))
    x = np.c_[np.ones(1000), embedded(Series("v"), paths)]
    errors = x[700:] @ np.linalg.lstsq(x[:700], truth[:700])[0] - truth[700:]
    assert (errors.var(axis=0) < 0.1 * truth.var(axis=0)).all()


def test_ready_made_vectors_in_mixed_units_get_a_note():
    vectors = np.random.default_rng(0).normal(size=(20, 3))
    assert not Text("v").embed(column(list(vectors * [1, 50, 0]))).notes
    (note,) = Text("v").embed(column(list(vectors * [1, 1e5, 0]))).notes
    assert "1 of the 3 numbers" in note


def test_a_gap_is_bridged_and_counted():
    whole, gapped = embedded(Series("v"), [[1, 2, 3, 4], [1, None, 3, 4]])
    assert list((gapped - whole)[gapped != whole]) == [0.25]
    (note,) = Series("v").embed(column([[[1, None], [2, None]], [[1, 2]]])).notes
    assert "never measured in 1 of" in note


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, lambda x: pa.table(x).to_pandas()])
@pytest.mark.parametrize(
    "paths", [[[1.0, None, 3.0], [2.0]], [[[1, 2], None, [3, None]], [[4, 5]]]]
)
def test_list_columns_of_other_libraries_give_the_same_vectors(make, paths):
    found = Series("v").embed(Table.read(make({"v": [*paths, None]}), ["v"]).columns["v"])
    assert found.codes[-1] == -1
    assert np.array_equal(found.distinct[found.codes[:-1]], embedded(Series("v"), paths))


@pytest.mark.parametrize("kind", [Text, Image])
def test_ready_made_vectors_are_taken_as_they_are(kind):
    found = kind("v").embed(column([None, [3, 4], np.array([1.5, 2]), (3, 4)]))
    assert found.codes[0] == -1
    assert found.distinct[found.codes[1:]].tolist() == [[3, 4], [1.5, 2], [3, 4]]
    assert len(found.distinct) == 2


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (Series, [[1], "1, 2"], "not a trajectory"),
        (Series, [[1], 3.0], "not a trajectory"),
        (Series, [[1], ["1", None]], "not a trajectory"),
        (Series, [[1], [1, np.inf]], "infinite"),
        (Series, [[1], [[1, 2]], [2]], "2 channels"),
        (Series, [[1], [[1, 2], [3]]], "differ in length"),
        (Text, [[1, 2], [1, 2, 3], [3, 4]], "3 numbers"),
        (Text, [[1, 2], [1, np.nan]], "gaps"),
        (Text, [[1, 2], "a note"], "not a vector"),
        (Text, ["a note", 7], "not text"),
        (Text, ["[1.5] mg", str([-0.125, 3e-05] * 9)], "vector written as text"),
        (Text, ["[see above]", str(np.linspace(-1, 1, 2000))], "vector written as text"),
        (Text, ["a note", "\ud800"], "Unicode"),
        (Image, [GREY, "https://example.invalid/scan.png"], "nothing is fetched"),
        (Image, [GREY, "absent.png"], "no such file"),
        (Image, [GREY, 7], "cannot be read"),
        (Text, ["a note", "café".encode("cp1252")], "not UTF-8.*decode"),
        (Text, ["a note", "cafe".encode("utf-16-le")], "not UTF-8"),
        (Image, [GREY, GREY * 2.0], "pixel_range="),
        (Image, [GREY, GREY.astype(np.int16) - 100], "int16 pixels run from -.*pixel_range="),
        (Image, [GREY, np.where(GREY > 9, 0.5, np.nan)], "NaN"),
        (Image, [GREY, np.ma.masked_greater(GREY, 9)], "masked"),
        (Image, [GREY, np.zeros((3, 8, 8))], "shape"),
    ],
)
def test_a_bad_value_is_refused_with_its_row(kind, values, message):
    with pytest.raises(InputError, match=f"Column 'v', at position 1: .*{message}"):
        kind("v").embed(column(values))


@pytest.mark.parametrize("kind", [Text, Image])
def test_empty_cells_are_missing(kind):
    assert (kind("v").embed(column(["", " \n", None, np.nan, pd.NA, []])).codes == -1).all()


def test_every_form_of_a_picture_reads_alike(tmp_path):
    image, expected = PIL.Image.fromarray(GREY), np.dstack([GREY] * 3)
    image.save(path := tmp_path / "scan.png")
    turned = PIL.Image.Exif()
    turned[0x0112] = 6
    deep = GREY.astype(np.uint16) * 257
    forms = [path, str(path), path.read_bytes(), image, GREY, GREY / 255, GREY.tolist(), expected]
    forms += [deep, as_file(PIL.Image.fromarray(deep)), image.convert("P"), GREY[..., None]]
    forms += [as_file(image.rotate(90, expand=True), exif=turned), image.convert("RGBA")]
    for form in forms:
        assert np.array_equal(picture(form), expected)
    assert digest(path) == digest(path.read_bytes()) != digest(GREY.reshape(9, 6)) != digest(GREY)


def test_what_is_transparent_is_white():
    assert (np.asarray(picture(np.dstack([GREY, GREY, GREY, 0 * GREY]))) == 255).all()


@pytest.mark.parametrize(
    "bad", [{"batch_size": 0}, {"model": None}, {"cache": True}, {"device": 0}]
)
def test_a_bad_setting_is_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Text("v", **bad)


def test_a_missing_extra_gives_its_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(CfmatchError, match=r'pip install "\.\[text\]"'):
        Text("v", model=tmp_path).embed(column(["a note"]))


def test_settings_survive_a_file_and_load_no_library(tmp_path):
    given = [Text("a", model=tmp_path, batch_size=3), Image("b", cache="kept"), Series("c")]
    (path := tmp_path / "file").write_bytes(b"".join(encode(given)))
    assert decode(path.read_bytes()) == given
    code = (
        "import sys; from cfmatch.store.graph import decode; decode(open(sys.argv[1], 'rb').read())"
        "\nsys.exit(bool({'torch', 'transformers', 'huggingface_hub'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_a_refusal_counts_the_rows_that_were_left_out():
    table = pd.DataFrame(
        {"arm": [None, *[0, 1] * 10], "v": [[row] for row in [*range(20), np.inf]]}
    )
    with pytest.raises(InputError, match="at position 20"):
        design(table, treatment="arm", covariates=[Series("v")], missing="drop")


@pytest.fixture
def clinic(monkeypatch, tmp_path):
    """A fit on every form of value. Simple measures stand in for the pretrained encoders."""
    rng = np.random.default_rng(0)
    scans = [PIL.Image.new("L", (8, 4), 4 * row) for row in range(60)]
    for row in range(0, 60, 3):
        scans[row].save(path := tmp_path / f"{row}.png")
        scans[row], scans[row + 1] = path, np.asarray(scans[row + 1])
    table = pd.DataFrame({"arm": np.arange(60) % 2, "y": rng.normal(size=60)}).assign(
        role=[f"<b>secret</b> {'x' * 10 * row}" for row in range(60)],
        scan=column(scans),
        vitals=[[row, None, 2.5] for row in range(60)],
    )

    def lengths(self, folder, notes, *_):
        return np.float32([[len(note), 1, 0] for note in notes])

    def colours(self, folder, values, rows, *_):
        return np.float32([picture(values.iloc[row]).getpixel((0, 0)) for row in rows])

    monkeypatch.setattr(Text, "_encode", lengths)
    monkeypatch.setattr(Image, "_encode", colours)
    covariates = [Text("role", tmp_path), Image("scan", tmp_path), Series("vitals")]
    options = {"estimand": "ATE", "geometry": "euclidean", "k": 2, "repeats": 1, "abstain": None}
    return table, match(table, treatment="arm", outcome="y", covariates=covariates, **options)


def greys(page):
    found = re.findall(r'data:image/png;base64,([^"]+)', page)
    return [picture(base64.b64decode(each)).getpixel((0, 0))[0] for each in found]


def test_explain_shows_each_units_own_note_and_picture(clinic, tmp_path):
    table, fit = clinic
    shown = fit.explain(50)
    assert list(shown["role (covariate)"]) == list(table["role"][shown.index])
    page = shown._repr_html_()
    assert greys(page) == list(4 * shown.index)
    assert "&lt;b&gt;secret" in page
    assert "<b>" not in page
    assert "(114 more characters)" in page
    assert "3 steps: 50 to 2.5" in page
    fit.save(tmp_path / "fit")
    assert load(tmp_path / "fit").explain(50)._repr_html_() == page
    (tmp_path / "30.png").unlink()
    assert "cannot be read" in fit.explain(30)._repr_html_()


def test_only_a_report_of_units_holds_notes_and_pictures(clinic, tmp_path):
    plain, full = (clinic[1].report(tmp_path / "r", units=u).read_text() for u in (False, True))
    assert "secret" not in plain
    assert not greys(plain)
    assert "&lt;b&gt;secret" in full
    assert len(greys(full)) == 30


NOTES = ["The patient is short of breath.", "She has trouble breathing.", "The invoice is paid."]


@heavy
def test_notes_get_the_vectors_of_the_models_own_recipe():
    from transformers import AutoModel, AutoTokenizer

    text = Text("v")
    given = AutoTokenizer.from_pretrained(text.folder())(NOTES, padding=True, return_tensors="pt")
    states = AutoModel.from_pretrained(text.folder())(**given).last_hidden_state.detach().numpy()
    sums = (states * given["attention_mask"].numpy()[..., None]).sum(axis=1)
    found = embedded(text, NOTES, threads=1)
    assert found == pytest.approx(sums / np.linalg.norm(sums, axis=1, keepdims=True), abs=1e-5)
    assert np.array_equal(found[::-1], embedded(text, NOTES[::-1], threads=3))


@heavy
@pytest.mark.parametrize("note", ["ผู้ป่วยมีไข้สูง 39.5", "患者发烧咳嗽三天", "환자는 열이 있습니다"])
def test_the_default_encoder_refuses_scripts_that_it_lacks(note):
    assert not Text("v").embed(column([*NOTES, "Café in İzmir, 5 µg ≥ 3 m²"])).notes
    with pytest.raises(InputError, match=r"column 'v', 1 of the 2 notes .* multilingual"):
        embedded(Text("v"), [NOTES[0], note])


@heavy
def test_a_long_note_is_the_mean_of_its_pieces():
    halves = ["apple " * 200, "fever " * 200]  # the model reads 256 tokens
    first, last, whole = embedded(Text("v"), [*halves, "".join(halves)])
    assert whole == pytest.approx((first + last) / np.linalg.norm(first + last), abs=1e-5)


@heavy
def test_an_encoder_runs_beside_the_blas_of_r():
    code = f"cfmatch.Text('v').embed(pandas.Series({NOTES[:1]})).distinct[0, 0]"
    script = f'reticulate::py_run_string("import cfmatch, pandas; print({code})")'
    path = f"{LOCAL / 'bin'}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "RETICULATE_PYTHON": sys.executable}
    printed = subprocess.check_output(["Rscript", "-e", script], env=env)
    assert float(printed) == pytest.approx(embedded(Text("v"), NOTES[:1])[0, 0], abs=1e-6)


@heavy
def test_a_cache_spares_the_model_and_holds_no_text(tmp_path, monkeypatch):
    text = Text("v", cache=tmp_path / "kept")
    first = embedded(text, NOTES[:2])
    assert np.array_equal(embedded(text, NOTES)[:2], first)
    monkeypatch.delattr(Text, "_encode")
    assert np.array_equal(embedded(text, NOTES[1:])[0], first[1])
    (file,) = (tmp_path / "kept").iterdir()
    assert b"patient" not in file.read_bytes()


@heavy
def test_pictures_get_the_vectors_of_the_models_own_recipe():
    import torch
    from sklearn.datasets import load_sample_images
    from transformers import AutoModel

    image, photos = Image("v"), [each[:224, :224] for each in load_sample_images().images]
    scaled = (np.array(photos) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    network = AutoModel.from_pretrained(image.folder())
    expected = network(torch.tensor(scaled).float().permute(0, 3, 1, 2)).pooler_output
    found = embedded(image, photos, threads=1)
    assert found[:, :384] == pytest.approx(expected.detach().numpy(), abs=1e-3)
    assert np.array_equal(found[::-1], embedded(image, photos[::-1], threads=3))
    with pytest.raises(InputError, match=r"at position 1: .* cannot be read"):
        embedded(image, [GREY, as_file(PIL.Image.fromarray(photos[0]))[:500]])


@heavy
def test_models_that_are_absent_incomplete_pickled_or_have_code_are_refused(tmp_path):
    import torch
    from safetensors.torch import save_file
    from transformers import BertConfig, BertModel

    def refused(model, message, **options):
        with pytest.raises(InputError, match=message):
            embedded(Text("v", model=model, **options), NOTES)

    refused(tmp_path / "absent", "absent.* cannot be used")
    refused(tmp_path, "torch cannot use", device="abacus")
    config = BertConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1, intermediate_size=4)
    config.save_pretrained(tmp_path)
    weights = BertModel(config).state_dict()
    torch.save(weights, tmp_path / "pytorch_model.bin")
    refused(tmp_path, r"no file named model\.safetensors")
    save_file(dict(list(weights.items())[1:]), tmp_path / "model.safetensors")
    refused(tmp_path, "weights lack")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}
    (tmp_path / "config.json").write_text(json.dumps(own))
    refused(tmp_path, "custom code")
    assert not (tmp_path / "ran").exists()


def test_a_deep_tiff_whose_zero_is_white_is_not_a_negative():
    deep = PIL.Image.fromarray(np.array([[0, 65535]], dtype=np.uint16))
    shown = picture(as_file(deep, "TIFF", tiffinfo={262: 0}))
    assert np.asarray(shown)[0, :, 0].tolist() == [255, 0]


def test_a_model_that_names_its_own_weights_file_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"transformers_weights": "weights.bin"}))
    with pytest.raises(CfmatchError, match="weights file of its own"):
        Text("note", model=str(tmp_path)).load(tmp_path)
