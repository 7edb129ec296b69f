import json
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from transformers import BertConfig, BertModel

from everken import EverkenError, EverkenWarning
from everken.embed.graph_inputs import prepare
from everken.encoders import identify, open_encoder, relocate
from everken.encoders.check import check_encoder
from everken.encoders.text.descriptions import as_words
from everken.encoders.text.encoder import batches_by_length
from everken.errors import BadExample

TEXTS = ["my card has not arrived", "hello", "top up my card"]


def write_json(path, value):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))


def write_modules(folder, *kinds):
    paths = ["", *(f"{n}_{kind}" for n, kind in enumerate(kinds[1:], 1))]
    modules = [
        {"path": path, "type": f"sentence_transformers.models.{kind}"}
        for path, kind in zip(paths, kinds, strict=True)
    ]
    write_json(folder / "modules.json", modules)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "sentences"


@pytest.fixture
def token_states(folder, save_tokenizer):
    """Save a tiny mean-pooled BERT, and give its states for one text, without padding."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 32, "initializer_range": 0.5}
    model = BertModel(BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)).eval()
    model.save_pretrained(folder)
    tokenizer = save_tokenizer(folder)
    write_modules(folder, "Transformer", "Pooling")
    pooling = {"word_embedding_dimension": 8, "pooling_mode_mean_tokens": True}
    write_json(folder / "1_Pooling" / "config.json", pooling)
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 10})
    return lambda text: model(torch.tensor([tokenizer.encode(text).ids]))[0][0].detach().numpy()


def embed(folder, texts, device="torch-cpu"):
    encoder = open_encoder(identify(str(folder)), device)
    return encoder.encode([encoder.prepare(text, "text") for text in texts])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


POOLINGS = {
    "cls_token": lambda h: h[0],
    "max_tokens": lambda h: h.max(0),
    "mean_tokens": lambda h: h.mean(0),
    "mean_sqrt_len_tokens": lambda h: h.sum(0) / len(h) ** 0.5,
    "weightedmean_tokens": lambda h: np.average(h, 0, np.arange(1, len(h) + 1)),
    "lasttoken": lambda h: h[-1],
}


def test_every_pooling_of_a_padded_batch_equals_each_text_alone(folder, token_states):
    flags = {f"pooling_mode_{mode}": True for mode in POOLINGS}
    write_json(folder / "1_Pooling" / "config.json", {"word_embedding_dimension": 8} | flags)
    expected = [np.concatenate([f(token_states(t)) for f in POOLINGS.values()]) for t in TEXTS]
    np.testing.assert_allclose(embed(folder, TEXTS), unit(np.array(expected)), atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", "torch-cpu"])
def test_all_layers_are_averaged_under_a_fingerprint_of_their_own(folder, token_states, device):
    plain = identify(str(folder))
    spec = replace(plain, all_layers=True)
    spec = replace(spec, fingerprint=open_encoder(spec).fingerprint_in(folder))
    encoder, first = open_encoder(spec, device), BertModel.from_pretrained(folder).embeddings
    tokens = [encoder.prepare(text, "text") for text in TEXTS]
    expected = [
        (first(torch.tensor(ids[None]))[0].detach().numpy() + token_states(text)).mean(0)
        for ids, text in zip(tokens, TEXTS, strict=True)
    ]
    np.testing.assert_allclose(encoder.encode(tokens), unit(np.array(expected)), atol=1e-5)
    assert spec.fingerprint != plain.fingerprint


def test_a_models_own_prompt_and_dense_layer_are_applied(folder, token_states):
    plain = identify(str(folder))
    write_json(folder / "1_Pooling/config.json", {"embedding_dimension": 8, "pooling_mode": "cls"})
    prompts = {"prompts": {"query": "query: ", "passage": "milk "}, "default_prompt_name": "query"}
    write_json(folder / "config_sentence_transformers.json", prompts)
    write_modules(folder, "Transformer", "Pooling", "Dense", "Normalize")
    layer = {"out_features": 3, "activation_function": "torch.nn.modules.activation.Tanh"}
    write_json(folder / "2_Dense" / "config.json", layer)
    weight, bias = torch.randn(3, 8) / 4, torch.randn(3)
    save_file({"linear.weight": weight, "linear.bias": bias}, folder / "2_Dense/model.safetensors")
    expected = np.tanh(weight.numpy() @ token_states("query: hello")[0] + bias.numpy())
    np.testing.assert_allclose(embed(folder, ["hello"])[0], unit(expected), atol=1e-5)
    with pytest.raises(EverkenError, match="the model's encoder is"):
        open_encoder(plain, "torch-cpu").load()


def test_e5_is_known_by_its_card_and_not_by_its_folders_name(folder, token_states):
    folder = folder.rename(folder.with_name("e5-small-v2"))
    assert identify(str(folder)).text.prefix == ""
    card = '- Use "query: " prefix if you want to use embeddings as features, such as'
    (folder / "README.md").write_text(card)
    folder = folder.rename(folder.with_name("mine"))
    spec = identify(str(folder))
    assert spec.text.prefix == "query: "
    (folder / "README.md").unlink()
    moved = relocate(spec, str(folder.rename(folder.with_name("moved"))), "m.ken")
    assert moved.text.prefix == "query: " and moved.fingerprint == spec.fingerprint


def test_the_graph_equals_the_model_and_starts_without_torch(folder, token_states, monkeypatch):
    monkeypatch.setenv("EVERKEN_CACHE", str(folder.parent / "cache"))
    expected = unit(np.array([token_states(text).mean(0) for text in TEXTS]))
    np.testing.assert_allclose(embed(folder, TEXTS, "cpu"), expected, atol=1e-5)
    session = onnxruntime.InferenceSession(
        open_encoder(identify(str(folder))).to_onnx().SerializeToString()
    )
    np.testing.assert_allclose(session.run(None, prepare(TEXTS, session))[0], expected, atol=1e-5)
    check_encoder(str(folder), device="cpu")
    program = (
        "import sys; from everken.encoders import identify, open_encoder\n"
        "from everken import prepare\n"
        "open_encoder(identify(sys.argv[1]), 'cpu').describe(['card_arrival'])\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, folder], check=True)


def test_long_texts_are_cut_with_one_note(folder, token_states):
    with warnings.catch_warnings(record=True, action="always") as notes:
        found = embed(folder, ["milk " * 9, "milk " * 10, "milk " * 100_000])
    (note,) = [note for note in notes if note.category is EverkenWarning]
    assert "longer than the 10 tokens" in str(note.message)
    np.testing.assert_allclose(found[1:], found[[0, 0]], atol=1e-6)


@pytest.mark.parametrize("content", ["", " \n", "\ud800", b"\xff\xd8"])
def test_what_is_not_a_text_is_refused_by_name(content, folder, token_states):
    with pytest.raises(BadExample, match=r"^row 3: "):
        open_encoder(identify(str(folder))).prepare(content, "row 3")


def test_unknown_modules_and_a_fit_are_refused(folder, token_states):
    with pytest.raises(EverkenError, match="is for photos"):
        identify(str(folder), fit="pad")
    write_modules(folder, "Transformer", "LSTM", "Pooling")
    with pytest.raises(EverkenError, match="not Transformer LSTM Pooling"):
        identify(str(folder))


@given(st.lists(st.integers(1, 40)), st.integers(0, 100))
def test_batches_hold_every_text_once_within_their_budget(lengths, budget):
    batches = list(batches_by_length(lengths, budget))
    assert sorted(row for rows in batches for row in rows) == list(range(len(lengths)))
    for rows in batches:
        assert len(rows) == 1 or len(rows) * max(lengths[row] for row in rows) <= budget


@pytest.mark.parametrize(
    ("label", "words"),
    [
        ("Granny-Smith", "Granny Smith"),
        ("GrannySmith", "Granny Smith"),
        ("card_arrival", "card arrival"),
        ("Fruit/Apple", "Fruit Apple"),
        ("iPhone", "iPhone"),
        ("a half-litre carton, 1/2 fat", "a half-litre carton, 1/2 fat"),
        ("--", "--"),
    ],
)
def test_labels_become_words(label, words):
    assert as_words(label) == words
