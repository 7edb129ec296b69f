import json
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import BertConfig, BertModel

from everken import Classifier, Text

RELEASE = Path(__file__).parents[1] / "fixtures" / "release-0.1"


@pytest.fixture
def text_encoder(tmp_path):
    folder, sizes = tmp_path / "text", {"hidden_size": 8, "intermediate_size": 8, "vocab_size": 8}
    BertModel(BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)).save_pretrained(
        folder
    )
    tokenizer = Tokenizer(models.WordLevel({"[PAD]": 0, "?": 1, "top": 2, "up": 3}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "1_Pooling").mkdir()
    modules = {"": "Transformer", "1_Pooling": "Pooling"}
    for name, contents in {
        "tokenizer_config.json": {"pad_token": "[PAD]"},
        "modules.json": [
            {"path": path, "type": f"sentence_transformers.models.{kind}"}
            for path, kind in modules.items()
        ],
        "1_Pooling/config.json": {"word_embedding_dimension": 8, "pooling_mode_mean_tokens": True},
    }.items():
        (folder / name).write_text(json.dumps(contents))
    return folder


@pytest.mark.parametrize("kind", ["transformer", "handwriting", "mixture", "text"])
def test_an_encoder_embeds_on_the_gpu_as_on_the_cpu(request, tiny_encoder, monkeypatch, kind):
    encoder = {"transformer": tiny_encoder, "mixture": RELEASE / "mixture"}.get(kind, kind)
    inputs = RELEASE / "photos"
    if kind == "text":
        encoder, inputs = request.getfixturevalue("text_encoder"), [Text("top up"), Text("up")]
    expected = Classifier(encoder=encoder, device="torch-cpu").embed(inputs)
    elsewhere = request.getfixturevalue("tmp_path") / "cache"
    monkeypatch.setattr("everken.store.cache.cache_folder", lambda: elsewhere)
    gpu = request.getfixturevalue("pretend_gpu")
    embeddings = Classifier(encoder=encoder, device="cuda").embed(inputs)
    assert gpu.operations > 20
    np.testing.assert_allclose(embeddings, expected, atol=1e-4)
