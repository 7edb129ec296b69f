import json

import numpy as np
import pytest

SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
WIDE = SIZES | {"intermediate_size": 64}
WORDS = WIDE | {"vocab_size": 64, "max_position_embeddings": 160}
PATCHES = WIDE | {"image_size": 28, "patch_size": 7}
# Each one's class in transformers, and its config.
TINY = {
    "dinov2": ("Dinov2Model", SIZES | {"image_size": 28, "patch_size": 7}),
    "siglip": ("SiglipModel", {"text_config": WORDS, "vision_config": PATCHES}),
    "vit": ("ViTForImageClassification", PATCHES),
    "bert": ("BertModel", WORDS),
    "mpnet": ("MPNetModel", WORDS),
    "distilbert": ("DistilBertModel", {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64}),
}
KINDS = ["card", "fee", "loan", "pin", "rate"]
FILLER = [f"w{number}" for number in range(50)]


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """The folder of a tiny random encoder of each kind."""
    import torch
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    vocabulary = ["<unk>", "<pad>", "<eos>", "<s>", *KINDS, *FILLER]
    tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(vocabulary)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    marks = [("<eos>", 2), ("<s>", 3)]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A <eos>", special_tokens=marks)
    torch.manual_seed(0)
    root = tmp_path_factory.mktemp("tunable")
    for name, (kind, settings) in TINY.items():
        kind, folder = getattr(transformers, kind), root / name
        model = kind(kind.config_class(**settings))
        for weight in model.parameters():
            weight.data += torch.randn_like(weight) / 10
        model.save_pretrained(folder)
        tokenizer.save(str(folder / "tokenizer.json"))
        files = {"tokenizer_config.json": {"pad_token": "<pad>"}}
        if name in ("dinov2", "siglip", "vit"):
            shape = {"crop_size" if name == "dinov2" else "size": {"height": 28, "width": 28}}
            shape |= {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
            files["preprocessor_config.json"] = shape
        else:
            (folder / "1_Pooling").mkdir()
            files["modules.json"] = [
                {"path": path, "type": f"sentence_transformers.models.{module}"}
                for path, module in (("", "Transformer"), ("1_Pooling", "Pooling"))
            ]
            files["1_Pooling/config.json"] = {"embedding_dimension": 32, "pooling_mode": "mean"}
            files["sentence_bert_config.json"] = {"max_seq_length": 128}
        for file, content in files.items():
            (folder / file).write_text(json.dumps(content))
    return root


@pytest.fixture(scope="session")
def texts():
    """Make texts whose class is one word among many that say nothing."""
    from everken import Text

    def texts(each, seed=0, kinds=KINDS[:4]):
        rng = np.random.default_rng(seed)
        return [
            Text(" ".join(rng.permutation([kind, *rng.choice(FILLER, 6)])), kind)
            for kind in kinds
            for _ in range(each)
        ]

    return texts
