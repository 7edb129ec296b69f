"""Settings saved by sentence-transformers, on a tiny model that has most of them."""

import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from huggingface_hub.utils import are_progress_bars_disabled
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from everken import Classifier, EverkenError, Text, prepare
from everken.encoders import EncoderSpec, identify, open_encoder, relocate
from everken.export import export_encoder, export_onnx

pytestmark = pytest.mark.filterwarnings("ignore:.*longer than the")

FIXTURE = Path(__file__).parents[1] / "fixtures" / "sentences-v2"
STORED = json.loads((FIXTURE / "expected.json").read_text())
TEXTS = STORED["texts"]
TOKENIZER = {"pad_token": "<pad>", "tokenizer_class": "PreTrainedTokenizerFast"}
FROM_THE_LEFT = {"direction": "Left", "max_length": 3, "strategy": "LongestFirst", "stride": 0}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "sentences")


def embed(spec):
    encoder = open_encoder(spec, "torch-cpu")
    return encoder.encode([encoder.prepare(text, "text") for text in TEXTS])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def change(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def test_a_residual_a_length_a_side_and_a_width_are_followed(folder):
    bert = transformers.BertModel.from_pretrained(folder)
    dense = load_file(folder / "2_Dense" / "model.safetensors")
    expected = []
    for text in TEXTS:
        tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids[-6:]
        x = bert(torch.tensor([tokens]))[0][0].mean(0).detach()
        expected.append((x + (dense["linear.weight"] @ x + dense["linear.bias"]).tanh())[:5])
    np.testing.assert_allclose(embed(identify(str(folder))), unit(np.array(expected)), atol=1e-5)


def test_a_stored_model_embeds_as_it_did_when_they_were_ignored(folder):
    stored = relocate(EncoderSpec.from_json(json.dumps(STORED["spec"]), "m"), str(folder), "m")
    again = EncoderSpec.from_json(stored.to_json(), "m")
    np.testing.assert_allclose(embed(again), STORED["embeddings"], atol=1e-5)
    assert identify(str(folder)).fingerprint != stored.fingerprint


def test_each_setting_enters_the_fingerprint(folder):
    spec = identify(str(folder))
    for other in (
        replace(spec, dim=8),
        replace(spec, residuals=False),
        replace(spec, text=replace(spec.text, keeps_end=False)),
        replace(spec, text=replace(spec.text, max_tokens=10)),
    ):
        assert open_encoder(other).fingerprint_in(folder) != spec.fingerprint


def test_exports_follow_them_too(folder, tmp_path):
    model, texts = Classifier(encoder=folder, names=False), [Text(text) for text in TEXTS]
    model.learn(texts, ["short", "long"])
    export_encoder(model, tmp_path / "portable")
    encoder = open_encoder(identify(str(tmp_path / "portable")))
    found = encoder.encode([encoder.prepare(text, "text") for text in TEXTS])
    np.testing.assert_allclose(found, embed(identify(str(folder))), atol=1e-5)
    with pytest.warns(match="too few"):
        export_onnx(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert session.get_modelmeta().custom_metadata_map["everken_version"] == "2"
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXTS[1]).ids
    feed = prepare(TEXTS[1], session)
    assert feed["input_ids"][feed["attention_mask"] == 1].tolist() == tokens[-6:]
    expected = model.predict(texts[1])[0].probability
    assert session.run(None, feed)[0].max() == pytest.approx(expected, abs=1e-3)


def test_a_setting_that_cannot_be_followed_is_refused(folder):
    calling = {"text": {"add_special_tokens": False}}
    change(folder / "sentence_bert_config.json", processing_kwargs=calling)
    with pytest.raises(EverkenError, match=r"cannot follow .* add_special_tokens"):
        identify(str(folder))


def test_loading_leaves_the_hosts_logging_as_it_was(folder, caplog):
    caplog.set_level(logging.INFO, "transformers")
    transformers.logging.enable_progress_bar()
    embed(identify(str(folder)))
    assert logging.getLogger("transformers").level == logging.INFO
    assert transformers.logging.is_progress_bar_enabled() and not are_progress_bars_disabled()


def narrowing(folder):
    change(folder / "2_Dense" / "config.json", out_features=6, bias=False)
    weights = torch.randn(2, 6, 8, generator=torch.Generator().manual_seed(0))
    tensors = {"linear.weight": weights[0].clone(), "residual.weight": weights[1].clone()}
    save_file(tensors, folder / "2_Dense" / "model.safetensors")


def side_in_the_tokenizer(folder):
    (folder / "tokenizer_config.json").write_text(json.dumps(TOKENIZER))
    change(folder / "tokenizer.json", truncation=FROM_THE_LEFT)


def early_file_name(folder):
    (folder / "sentence_bert_config.json").unlink()
    (folder / "sentence_roberta_config.json").write_text('{"max_seq_length": 4}')


def transformer_with(**settings):
    return lambda folder: change(folder / "sentence_bert_config.json", **settings)


def model_with(**settings):
    return lambda folder: change(folder / "config_sentence_transformers.json", **settings)


VARIANTS = {
    "as saved": lambda folder: None,
    "narrowing residual": narrowing,
    "side in the tokenizer": side_in_the_tokenizer,
    "early file name": early_file_name,
    "common length": transformer_with(processing_kwargs={"common": {"max_length": 4}}),
    "two lengths": transformer_with(
        processing_kwargs={"common": {"max_length": 4}, "text": {"max_length": 8}}
    ),
    "no length": transformer_with(processing_kwargs={}, max_seq_length=None),
    "loading settings": transformer_with(
        processing_kwargs={}, tokenizer_args={"truncation_side": "right", "model_max_length": 5}
    ),
    "too wide": model_with(truncate_dim=99),
    "prompt": model_with(prompts={"query": "query: "}, default_prompt_name="query"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_embeddings_equal_those_of_sentence_transformers(folder, variant):
    library = pytest.importorskip("sentence_transformers")
    VARIANTS[variant](folder)
    expected = library.SentenceTransformer(str(folder), device="cpu").encode(TEXTS)
    np.testing.assert_allclose(embed(identify(str(folder))), unit(expected), atol=1e-5)
