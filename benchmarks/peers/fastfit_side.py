"""FastFit's side of `accuracy/tuning.py`. Runs in a Python of its own, and prints one line."""

import json
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import datasets
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

# FastFit fetches a script for scoring by this, which `datasets` has dropped. Scoring is not asked.
datasets.load_metric = lambda *names, **options: None

from fastfit import FastFitTrainer  # noqa: E402

# Those of its README for Banking77 at five shots, but for 16-bit arithmetic, which needs a GPU, and
# for a length of 128. It pads every text to the longest, and compares all pairs of tokens.
SETTINGS = {
    "num_train_epochs": 40,
    "per_device_train_batch_size": 32,
    "max_text_length": 32,
    "dataloader_drop_last": False,
    "num_repeats": 4,
    "optim": "adafactor",
    "clf_loss_factor": 0.1,
}

job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
encoder = snapshot_download(
    job["model"], revision=job["revision"], allow_patterns=["*.json", "model.safetensors"]
)
taught = datasets.Dataset.from_dict(job["taught"])

start = time.process_time()
with tempfile.TemporaryDirectory() as folder:
    trainer = FastFitTrainer(
        model_name_or_path=encoder,
        label_column_name="label",
        text_column_name="text",
        # It insists on all three splits, and `train` reads only the first.
        dataset=datasets.DatasetDict(train=taught, validation=taught, test=taught),
        output_dir=folder,
        save_strategy="no",
        report_to="none",
        seed=job["seed"],
        **SETTINGS,
    )
    trainer.train()
seconds = time.process_time() - start

model, tokenize, guesses = trainer.export_model().eval(), AutoTokenizer.from_pretrained(encoder), []
for first in range(0, len(queries := job["queries"]), 64):
    batch = tokenize(queries[first : first + 64], padding=True, return_tensors="pt")
    best = model(batch["input_ids"], batch["attention_mask"]).logits.argmax(dim=1)
    guesses += [trainer.labels[number] for number in best]
print(json.dumps({"cpu_seconds": seconds, "version": version("fast-fit"), "guesses": guesses}))
