"""A text model as two steps, from notes to tokens and from tokens to vectors.

They are apart so that a long note can be split between them.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from cfmatch.media.pretrained import (
    SAFELY,
    WEIGHTS,
    Pretrained,
    complete,
    refuse_named_weights,
    setting,
)

_WINDOW = 512  # tokens, for a model that is not saved by sentence-transformers
_WIDEST = 2048  # tokens; the memory that attention takes grows with their square
_WHOLE = {"padding": False, "truncation": False, "verbose": False}
_LAYERS = {"Pooling", "WeightedLayerPooling", "Dense", "LayerNorm", "Dropout", "Normalize"}
_LOADING_OPTIONS = ("model_args", "model_kwargs", "config_args", "config_kwargs")


class Reader(NamedTuple):
    tokenizer: Any
    tokenize: Callable[[list[str]], list[list[int]]]  # with the prompt and the special tokens
    forward: Callable[[Any], Any]  # takes a tensor of tokens that has no padding
    window: int  # the most tokens in one pass


def declared_reader(text: Pretrained, folder: Path) -> Reader:
    """Return the model with the prompt, pooling and layers that it declares."""
    network_folder = _check_modules(folder)
    model = text.library("sentence_transformers").SentenceTransformer(
        str(folder), device=text.device, model_kwargs=dict(WEIGHTS), **SAFELY
    )
    model.eval()
    if set(model.modalities) - {"text", "message"}:  # it would fetch a note that is a picture's URL
        raise ValueError("it is not an encoder of text alone")
    # sentence-transformers does not say which weights it made up.
    complete(type(model[0].model), network_folder, config=model[0].model.config)
    names = model.default_prompt_name, "document", "passage", "corpus"
    prompt = next(filter(None, map(model.prompts.get, names)), None)

    def features(notes: list[str], split: bool) -> dict[str, Any]:
        options = _WHOLE | {"split_special_tokens": split}
        as_lists = {"text": options, "common": {"return_tensors": None}}
        return dict(model.preprocess(notes, prompt=prompt, processing_kwargs=as_lists))

    # "[SEP]" in a note is text, unless that would also break up a special token in the prompt.
    sample = features(["a"], False)
    split = features(["a"], True)["input_ids"] == sample["input_ids"]
    fixed = {name: sample[name] for name in ("modality", "prompt_length") if name in sample}

    def forward(tokens: Any) -> Any:
        given = fixed | {"input_ids": tokens, "attention_mask": tokens.new_ones(tokens.shape)}
        return model(given)["sentence_embedding"][:, : model.truncate_dim].clone()

    window = min(model.max_seq_length, _WIDEST if (folder / "modules.json").is_file() else _WINDOW)
    return Reader(
        model.tokenizer, lambda notes: features(notes, split)["input_ids"], forward, window
    )


def _check_modules(folder: Path) -> Path:
    """Return the network's folder, or raise at what sentence-transformers would take amiss.

    It passes over some settings with at most a line in its log, and it reads pickled layers.
    """
    if not (listing := folder / "modules.json").is_file():
        if (folder / "1_Pooling").is_dir():
            raise ValueError("it has a 1_Pooling folder, and no modules.json that lists it")
        refuse_named_weights(folder)
        return folder
    kind = setting(folder / "config_sentence_transformers.json", "model_type")
    if kind not in (None, "SentenceTransformer"):
        raise ValueError(f"it is a {kind}")
    modules = json.loads(listing.read_bytes())
    for position, module in enumerate(modules):
        library, *_, name = module["type"].split(".")
        known = _LAYERS if position else {"Transformer"}
        if library != "sentence_transformers" or name not in known:
            raise ValueError(f"its module {module['type']} is not supported")
        own = folder / module["path"]
        refuse_named_weights(own)
        if (own / "pytorch_model.bin").is_file() and not any(own.glob("model*.safetensors")):
            raise ValueError(f"the weights of its {name} module are pickled")
        activation = setting(own / "config.json", "activation_function")
        if name == "Dense" and activation and not activation.startswith("torch."):
            raise ValueError(f"its activation {activation} is code of its own")
        for path in own.glob("sentence_*_config.json"):
            if any(setting(path, option) for option in _LOADING_OPTIONS):
                raise ValueError(f"its {path.name} changes how the weights are loaded")
    return folder / modules[0]["path"]


def first_reader(text: Pretrained, folder: Path) -> Reader:
    """Return the model as the first recipe ran it, for the fits that were saved under that one."""
    network = text.load(folder)
    tokenizer = text.library("transformers").AutoTokenizer.from_pretrained(folder, **SAFELY)
    encoder = network.get_encoder() if network.config.is_encoder_decoder else network
    pooling = folder / "1_Pooling/config.json"
    first = setting(pooling, "pooling_mode_cls_token") or setting(pooling, "pooling_mode") == "cls"

    def tokenize(notes: list[str]) -> list[list[int]]:
        return tokenizer(notes, split_special_tokens=True, **_WHOLE)["input_ids"]

    def forward(tokens: Any) -> Any:
        states = encoder(input_ids=tokens).last_hidden_state
        return states[:, 0].clone() if first else states.mean(dim=1)

    window = min(
        setting(folder / "sentence_bert_config.json", "max_seq_length") or _WINDOW,
        getattr(network.config, "max_position_embeddings", _WINDOW),
        tokenizer.model_max_length,
    )
    return Reader(tokenizer, tokenize, forward, window)
