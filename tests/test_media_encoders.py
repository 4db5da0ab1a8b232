"""Tiny encoders, built here, against their own libraries' vectors. No model hub is needed."""

import json
import os
import pkgutil
import shutil
import string
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import fields
from unittest.mock import patch

import numpy as np
import pandas as pd
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_media import as_file, column, embedded

import cfmatch
from cfmatch import Image, InputError, Series, Text
from cfmatch.cohort.vectors import VectorCoding
from cfmatch.media.pictures import picture
from cfmatch.store.container import pack, unpack
from cfmatch.store.graph import decode, encode

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
sentence_transformers = pytest.importorskip("sentence_transformers")
modules = sentence_transformers.sentence_transformer.modules
SentenceTransformer = sentence_transformers.SentenceTransformer

NOTES = ["cough", "no fever", "a bad rash.", "chest pain", "ab", "ba"]
THAI = ["ไข้สูง 39.5", "ปวดหัว 39.5"]
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
SMALL |= {"initializer_range": 0.5, "hidden_dropout_prob": 0.5}
QUICK = {"treatment": "arm", "outcome": "y", "geometry": "euclidean", "folds": 3, "repeats": 1}
RNG = np.random.default_rng(0)
SCANS = [RNG.integers(0, top, (16, 16)).astype(np.uint16) for top in (4096, 2000, 900)]
PHOTOS = list(RNG.integers(0, 256, (3, 16, 16, 3), dtype=np.uint8))


def close(expected):
    return pytest.approx(np.asarray(expected), abs=2e-5)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A plain transformers folder, whose tokens are single Latin letters and digits."""
    folder, signs = tmp_path_factory.mktemp("bert"), string.ascii_lowercase + string.digits
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".:[]", *signs]
    words += [f"##{sign}" for sign in signs]
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(words), max_position_embeddings=32, **SMALL)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def declare(bert, folder, pooling="mean", *layers, include_prompt=True, **options):
    """Save a sentence-transformers model, and return it."""
    pool = modules.Pooling(8, pooling, include_prompt=include_prompt)
    model = SentenceTransformer(
        modules=[modules.Transformer(str(bert)), pool, *layers], device="cpu", **options
    )
    model.save(str(folder), create_model_card=False)
    return model


def vision(folder, kind="ViT", processor=None, **options):
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(image_size=16, patch_size=4, **SMALL, **options)
    (network := getattr(transformers, f"{kind}Model")(config).eval()).save_pretrained(folder)
    own = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    own |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3} | (processor or {})
    (folder / "preprocessor_config.json").write_text(json.dumps(own))
    return network


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    vision(folder := tmp_path_factory.mktemp("vit"))
    return folder


def seen_by(network, scaled):
    """Return the first token and the mean of the others, for pixels that are already scaled."""
    with torch.no_grad():
        states = network(torch.tensor(np.array(scaled)).float().permute(0, 3, 1, 2))[0]
    return np.c_[states[:, 0], states[:, 1:].mean(1)]


def table_of(values):
    rng = np.random.default_rng(0)
    cells = column([values[row] for row in rng.integers(len(values), size=60)])
    return pd.DataFrame({"arm": np.arange(60) % 2, "y": rng.normal(size=60), "v": cells})


def without(data, *names):
    """Return a saved file as a version that lacked these fields would have written it."""

    def strip(node):
        if isinstance(node, dict):
            return {key: strip(value) for key, value in node.items() if key not in names}
        return list(map(strip, node)) if isinstance(node, list) else node

    nodes, arrays = unpack(data)
    return b"".join(pack(strip(nodes), list(arrays)))


def as_released(media):
    return decode(without(b"".join(encode(media)), "recipe", "pixel_range", "surveyed"))


@pytest.mark.parametrize(
    "pooling", ["mean", "cls", "max", "lasttoken", "weightedmean", ("mean_sqrt_len_tokens", "max")]
)
def test_the_declared_pooling_is_used(bert, tmp_path, pooling):
    model = declare(bert, tmp_path, pooling)
    assert embedded(Text("v", tmp_path), NOTES) == close(model.encode(NOTES))


def test_last_token_pooling_in_its_older_spelling_is_the_last_state(bert, tmp_path):
    declare(bert, tmp_path)
    older = {"word_embedding_dimension": 8, "pooling_mode_mean_tokens": False}
    older["pooling_mode_lasttoken"] = True
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps(older))
    tokens = transformers.AutoTokenizer.from_pretrained(bert)(NOTES[:1], return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(bert)(**tokens)[0].detach()
    assert embedded(Text("v", tmp_path), NOTES[:1]) == close(states[:, -1])


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize(
    ("options", "prompt"),
    [
        ({"prompts": {"own": "q: ", "document": "d: "}, "default_prompt_name": "own"}, "q: "),
        ({"prompts": {"query": "q: ", "passage": "p: "}}, "p: "),
        ({"prompts": {"own": "q [SEP] "}, "default_prompt_name": "own"}, "q [SEP] "),
        ({"prompts": {"query": "q: "}}, ""),
    ],
)
def test_the_declared_prompt_is_used(bert, tmp_path, options, prompt, include_prompt):
    model = declare(bert, tmp_path, include_prompt=include_prompt, **options)
    assert embedded(Text("v", tmp_path), NOTES) == close(model.encode(NOTES, prompt=prompt))


def test_further_layers_are_applied_without_their_dropout(bert, tmp_path):
    layers = modules.Dense(8, 5), modules.Dropout(0.5), modules.Normalize()
    model = declare(bert, tmp_path, "mean", *layers, truncate_dim=4)
    found = embedded(Text("v", tmp_path), NOTES)
    assert found.shape == (6, 4)
    assert found == close(model.encode(NOTES))


def test_a_plain_folder_and_its_chat_template_are_read_as_the_library_reads_them(bert, tmp_path):
    shutil.copytree(bert, tmp_path, dirs_exist_ok=True)
    template = "[CLS] u: {% for m in messages %}{{ m['content'] }}{% endfor %} [SEP]"
    (tmp_path / "chat_template.jinja").write_text(template)
    plain, chat = (SentenceTransformer(str(each)).encode(NOTES) for each in (bert, tmp_path))
    assert plain != close(chat)
    assert embedded(Text("v", bert), NOTES) == close(plain)
    assert embedded(Text("v", tmp_path), NOTES) == close(chat)


def test_every_piece_of_a_long_note_counts_and_has_the_prompt(bert, tmp_path):
    prompt = {"prompts": {"own": "q: "}, "default_prompt_name": "own"}
    model = declare(bert, tmp_path, "lasttoken", modules.Normalize(), **prompt)
    halves = ["apple " * 4, "fever " * 4]  # the model reads 32 tokens
    both = model.encode(halves).sum(axis=0)
    assert embedded(Text("v", tmp_path), ["".join(halves)])[0] == close(both / np.linalg.norm(both))


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def drop_a_weight(folder):
    from safetensors.torch import load_file, save_file

    weights = {name: w.clone() for name, w in load_file(folder / "model.safetensors").items()}
    save_file(dict(list(weights.items())[1:]), folder / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (drop_a_weight, "weights lack"),
        (lambda at: (at / "modules.json").unlink(), "no modules.json"),
        (lambda at: (at / "modules.json").write_text('[{"type": "own.Layer"}]'), "own.Layer"),
        (lambda at: rewrite(at / "2_Dense/config.json", activation_function="own.f"), "own.f"),
        (lambda at: rewrite(at / "config.json", transformers_weights="w.bin"), "of its own"),
        (lambda at: rewrite(at / "sentence_bert_config.json", model_args={"a": 1}), "are loaded"),
        (lambda at: rewrite(at / "config_sentence_transformers.json", model_type="Other"), "Other"),
        (
            lambda at: (at / "2_Dense/model.safetensors").rename(at / "2_Dense/pytorch_model.bin"),
            "pickled",
        ),
    ],
)
def test_a_model_that_cannot_be_run_as_declared_is_refused(bert, tmp_path, spoil, message):
    declare(bert, tmp_path, "max", modules.Dense(8, 5))
    spoil(tmp_path)
    with pytest.raises(InputError, match=f"column 'v' cannot be used .*{message}"):
        embedded(Text("v", tmp_path), NOTES)


def test_notes_held_as_bytes_are_the_same_notes(bert):
    held = [b"cough", "café".encode("utf-8-sig"), bytearray(b"rash")]
    assert np.array_equal(
        *(embedded(Text("v", bert), v) for v in (held, ["cough", "café", "rash"]))
    )


@pytest.mark.parametrize("notes", [THAI, ["mood: 😀", "mood: 😡"], ["seen for ไข้", "seen for ไอ"]])
def test_notes_in_a_script_that_the_encoder_lacks_are_refused(bert, tmp_path, notes):
    assert np.array_equal(*SentenceTransformer(str(bert)).encode(notes))
    for _ in range(2):  # the second time, from the cache
        with pytest.raises(InputError, match=r"column 'v', 2 of the 3 notes .*position 1.*model="):
            embedded(Text("v", bert, cache=tmp_path), ["cough", *notes])


def test_a_few_foreign_notes_are_counted_in_a_fit_and_abstain_in_a_prediction(bert):
    table = table_of(NOTES)
    table.loc[:1, "v"] = THAI
    fit = cfmatch.match(table, covariates=[Text("v", bert)], **QUICK)
    assert "2 of the 60 notes hold characters" in " ".join(str(fit).split())
    with pytest.warns(cfmatch.CfmatchWarning) as warned:
        assert list(np.flatnonzero(fit.predict(table).cate.isna())) == [0, 1]
    assert any("column 'v', 2 of the 60 notes" in str(each.message) for each in warned)
    with pytest.raises(InputError, match="2 of the 2 notes"):
        fit.predict(table[:2])


def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    masked = vision(tmp_path, "ViTMAE", mask_ratio=0.75)
    # The same weights in a plain ViT, which has no masking.
    config = transformers.ViTConfig(image_size=16, patch_size=4, **SMALL)
    plain = transformers.ViTModel(config, add_pooling_layer=False).eval()
    plain.load_state_dict(masked.state_dict())
    found = embedded(Image("v", tmp_path), PHOTOS)
    assert found == close(seen_by(plain, np.array(PHOTOS) / 127.5 - 1))
    assert np.array_equal(found, embedded(Image("v", tmp_path), PHOTOS))


@pytest.mark.parametrize("kind", [Text, Image])
def test_any_other_encoder_that_draws_at_random_is_refused(bert, vit, monkeypatch, kind):
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda _, x: torch.dropout(x, 0.5, True))
    with pytest.raises(InputError, match=r"column 'v' draws at random.*another model"):
        embedded(*((Text("v", bert), NOTES) if kind is Text else (Image("v", vit), PHOTOS)))


@pytest.mark.parametrize(
    ("processor", "scale"),
    [
        ({}, lambda x: x / 127.5 - 1),
        ({"rescale_factor": 1 / 64, "do_normalize": False}, lambda x: x / 64),
        (
            {"image_processor_type": "MobileViTImageProcessor", "do_normalize": False},
            lambda x: x[..., ::-1] / 255,
        ),
    ],
)
def test_colours_are_scaled_and_ordered_as_the_model_declares(tmp_path, processor, scale):
    network = vision(tmp_path, processor=processor)
    assert embedded(Image("v", tmp_path), PHOTOS) == close(
        seen_by(network, scale(np.array(PHOTOS)))
    )


def deep_colour_file(scan):
    """Return a PPM file with 16 bits in each of three channels."""
    return b"P6 16 16 65535\n" + np.dstack([scan] * 3).astype(">u2").tobytes()


@pytest.mark.parametrize(
    "store",
    [
        lambda scan: scan,
        lambda scan: as_file(PIL.Image.fromarray(scan)),
        lambda scan: PIL.Image.fromarray(scan.astype(np.int32)),
        lambda scan: scan / 65535,
        lambda scan: scan + 32768,
        lambda scan: scan * 4,
        lambda scan: np.where(np.arange(256).reshape(16, 16), scan, np.uint16(65535)),
        deep_colour_file,
    ],
)
def test_scans_that_fill_little_of_their_type_are_refused(vit, store):
    with pytest.raises(InputError, match=r"column 'v' use only .*pixel_range=\(0, 4095\)"):
        embedded(Image("v", vit), list(map(store, SCANS)))


@pytest.mark.parametrize(
    ("store", "pixel_range"),
    [
        (lambda scan: scan, (0, 4095)),
        (lambda scan: as_file(PIL.Image.fromarray(scan)), (0, 4095)),
        (lambda scan: scan.astype(np.int16) - 1024, (-1024, 3071)),
        (lambda scan: as_file(PIL.Image.fromarray(np.float32(scan) - 9), "TIFF"), [-9, 4086]),
        (lambda scan: scan.tolist(), np.array([0, 4095])),
    ],
)
def test_a_pixel_range_gives_every_scan_all_the_grey_levels_on_one_scale(vit, store, pixel_range):
    levels = np.rint(np.array(SCANS) / 4095 * 255)[..., None].repeat(3, axis=3)
    expected = seen_by(transformers.AutoModel.from_pretrained(vit), levels / 127.5 - 1)
    image = Image("v", vit, pixel_range=pixel_range)
    assert embedded(image, list(map(store, SCANS))) == close(expected)


def test_a_deep_scan_is_turned_upright_and_inverted_within_its_range():
    turned = PIL.Image.fromarray(np.rot90(SCANS[0]))
    file = as_file(turned, "TIFF", tiffinfo={262: 0, 274: 6})
    assert np.array_equal(
        np.asarray(picture(file, (0, 4095)))[..., 0], 255 - np.rint(SCANS[0] / 4095 * 255)
    )


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (PHOTOS[0], "same units"),
        (SCANS[0] / 4095, "same units"),
        (deep_colour_file(SCANS[0]), "as arrays"),
        (np.dstack([SCANS[0]] * 4), "alpha"),
    ],
    ids=["8 bits", "fractions", "16-bit colour", "alpha"],
)
def test_a_picture_on_another_scale_than_the_range_is_refused(vit, odd, message):
    with pytest.raises(InputError, match=f"at position 1: .*{message}"):
        embedded(Image("v", vit, pixel_range=(0, 4095)), [SCANS[0], odd])


def test_clipping_and_a_dark_minority_are_told(vit):
    (note,) = Image("v", vit, pixel_range=(0, 1000)).embed(column(SCANS)).notes
    assert f"{(np.array(SCANS) > 1000).mean():.1%} of the pixels" in note
    with pytest.raises(InputError, match="Nearly every pixel in column 'v'"):
        embedded(Image("v", vit, pixel_range=(5000, 9000)), SCANS)
    (note,) = Image("v", vit).embed(column([*(16 * scan for scan in SCANS[:2]), *SCANS[:2]])).notes
    assert "50.0% of the pictures" in note


def test_a_dark_picture_has_one_vector_in_the_fit_and_alone_after_saving(vit):
    scans = column([16 * SCANS[0], 16 * SCANS[1], SCANS[2]])
    coding, fitted, *_ = VectorCoding.learn(Image("v", vit), scans, 1, False)
    assert decode(b"".join(encode(coding))).read(scans[2:])[0] == close(fitted[2:])
    with pytest.raises(InputError, match="use only"):
        VectorCoding.learn(Image("v", vit), column(PHOTOS), 1, False)[0].read(column(SCANS))


@pytest.mark.parametrize("pooling", ["lasttoken", "cls"])
def test_an_older_file_keeps_the_pooling_that_it_was_fitted_with(bert, tmp_path, pooling):
    prompt = {"prompts": {"own": "q: "}, "default_prompt_name": "own"}
    declare(bert, tmp_path / "model", pooling, modules.Dense(8, 8), **prompt)
    then = declare(bert, tmp_path / "then", "cls" if pooling == "cls" else "mean")
    text, notes = Text("v", tmp_path / "model", cache=tmp_path / "kept"), column(NOTES + THAI)
    embedded(text, NOTES)  # today's vectors in the cache must not be met
    coding, *_ = VectorCoding.learn(as_released(text), notes, 1, False)
    vectors, unseen = decode(b"".join(encode(coding))).read(notes)
    assert vectors == close(then.encode(list(notes), normalize_embeddings=True))
    assert not unseen.any()


def test_an_older_file_keeps_its_dark_scans_and_its_idle_options(vit):
    levels = np.rint(np.array(SCANS) / 257)[..., None].repeat(3, axis=3)
    expected = seen_by(transformers.AutoModel.from_pretrained(vit), levels / 127.5 - 1)
    assert embedded(as_released(Image("v", vit)), SCANS) == close(expected)
    assert embedded(as_released(Text("v", "unused")), [[1, 2]]).tolist() == [[1, 2]]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kind", [Text, Image, Series])
def test_threads_bounds_a_fit_and_its_predictions(bert, vit, monkeypatch, kind, threads):
    media, values, step = {
        Text: (Text("v", bert, batch_size=1), NOTES, "torch.nn.functional.layer_norm"),
        Image: (Image("v", vit, batch_size=1), PHOTOS * 2, "PIL.ImageOps.exif_transpose"),
        Series: (Series("v"), [list(range(n)) for n in range(2, 9)], "numpy.fft.rfft"),
    }[kind]
    real, calls = pkgutil.resolve_name(step), []

    def watched(*given, **options):
        calls.append((threading.current_thread(), torch.get_num_threads()))
        return real(*given, **options)

    monkeypatch.setattr("cfmatch.cohort.threads.cores", lambda: 8)
    monkeypatch.setattr(step, watched)
    table, before = table_of(values), (torch.get_num_threads(), dict(os.environ))
    fit = cfmatch.match(table, covariates=[media], threads=threads, **QUICK)
    in_fit, calls = calls, []
    fit.predict(table)
    for stage in (in_fit, calls):
        others = {thread for thread, _ in stage} - {threading.current_thread()}
        pools = Counter(thread.name.rpartition("_")[0] for thread in others)
        assert stage
        assert bool(pools) == (threads > 1)
        assert max(pools.values(), default=0) <= threads
        assert kind is not Text or {inside for _, inside in stage} == {1}
    assert (torch.get_num_threads(), dict(os.environ)) == before


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's threads")
def test_one_thread_starts_no_other_in_any_library(bert, vit):
    """A new process is needed, since torch and tokenizers keep their pools once they have them."""
    code = f"""
import os, threading, numpy as np, pandas as pd, sentence_transformers, tqdm, cfmatch
from cfmatch.cohort.vectors import VectorCoding
tqdm.tqdm.monitor_interval = 0
threading.Thread.start = None
before = set(os.listdir("/proc/self/task"))
notes = pd.Series([f"note {{row}}" for row in range(200)])
scans = pd.Series(list(np.random.default_rng(0).random((20, 16, 16))))
text, image = cfmatch.Text("v", {str(bert)!r}), cfmatch.Image("v", {str(vit)!r})
for media, values in (text, notes), (image, scans):
    VectorCoding.learn(media, values, 1, False)[0].read(values)
assert set(os.listdir("/proc/self/task")) <= before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def options_of(kind):
    return [each.name for each in fields(kind) if each.init and each.name != "column"]


@pytest.mark.parametrize("ready_made", [False, True])
@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind in (Text, Image, Series) for name in options_of(kind)]
)
@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_every_argument_acts_or_is_refused(
    bert, vit, tmp_path_factory, kind, name, ready_made, data
):
    folder = tmp_path_factory.mktemp("options")
    model, values = (bert, ["ab", "ba", "cd", "dc"]) if kind is Text else (vit, PHOTOS)
    choices = {  # a new argument fails here until it has a line
        "model": st.sampled_from([folder / "other", len]),
        "device": st.sampled_from(["cpu:0", "abacus"]),
        "batch_size": st.integers(1, 2),
        "cache": st.just(folder / "kept"),
        "pixel_range": st.tuples(st.integers(-9, 99), st.integers(100, 254)),
    }
    value = data.draw(choices[name])
    if name == "model":
        shutil.copytree(model, folder / "other")
        rewrite(folder / "other/config.json", hidden_act="tanh")

    def observed(**options):
        real, seen = torch.Tensor.to, []

        def moved(tensor, *given, **named):
            seen.append((tensor.shape[:1], given[:1] == ("cpu:0",)))
            return real(tensor, *given, **named)

        with patch.object(torch.Tensor, "to", moved):
            vectors = embedded(kind("v", **{"model": model} | options), values)
        return vectors.tolist(), seen, (folder / "kept").exists()

    if ready_made or value in (len, "abacus") or (name == "pixel_range" and value[0] < 0):
        with pytest.raises(InputError, match=name):
            embedded(kind("v", **{name: value}), [[1, 2]]) if ready_made else observed(
                **{name: value}
            )
    else:
        assert observed() != observed(**{name: value})


@pytest.mark.parametrize("name", options_of(Image))
def test_a_series_takes_no_option(name):
    with pytest.raises(TypeError, match=name):
        Series("v", **{name: 1})


@pytest.mark.parametrize("bad", [4095, (1, 1), (9, 0), (0, np.inf), (0, 1, 2), ("0", "9")])
def test_a_bad_pixel_range_is_refused(bad):
    with pytest.raises(InputError, match="pixel_range is"):
        Image("v", pixel_range=bad)


def test_a_full_cache_hides_neither_a_device_nor_a_range(vit, tmp_path):
    files = [as_file(PIL.Image.fromarray(scan)) for scan in SCANS]
    for ends in (0, 4095), (0, 2000):
        kept, fresh = (Image("v", vit, pixel_range=ends, cache=at) for at in (tmp_path, None))
        assert embedded(kept, files) == close(embedded(fresh, files))
    with pytest.raises(InputError, match="device is 'abacus'"):
        embedded(Image("v", vit, pixel_range=ends, cache=tmp_path, device="abacus"), files)


def test_a_fit_on_ready_made_vectors_refuses_notes_of_the_same_width(bert, monkeypatch):
    monkeypatch.setattr(Text, "folder", lambda _: bert)
    forms = column(NOTES), column(list(RNG.normal(size=(6, 8))))
    for fitted, new in forms, forms[::-1]:
        coding, *_ = VectorCoding.learn(Text("v"), fitted, 1, False)
        with pytest.raises(InputError, match=r"Column 'v' holds .*ready-made vectors"):
            coding.read(new)
