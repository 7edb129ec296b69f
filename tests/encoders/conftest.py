import json

import pytest

WORDS = "a photo of . my card has not arrived granny smith milk top up query : hello"


@pytest.fixture(scope="session")
def save_tokenizer():
    """Write a tokenizer of a few words, in which padding is 1 and every text ends with 2."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    def save_tokenizer(folder):
        vocabulary = ["<unk>", "<pad>", "<eos>", *WORDS.split()]
        tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(vocabulary)}, "<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.post_processor = processors.TemplateProcessing(
            "$A <eos>", special_tokens=[("<eos>", 2)]
        )
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "<pad>"}))
        return tokenizer

    return save_tokenizer
