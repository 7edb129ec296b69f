"""FastFit's side of `accuracy/tuning.py`. Runs in a Python of its own, and prints one line."""

import json
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

import datasets
from huggingface_hub import snapshot_download
from transformers import pipeline

# FastFit fetches a script for scoring by this, which `datasets` has dropped. Scoring is not asked.
datasets.load_metric = lambda *names, **options: None

from fastfit import FastFitTrainer  # noqa: E402

# Those of its README for Banking77 at five shots, but for 16-bit arithmetic, which needs a GPU.
SETTINGS = {
    "num_train_epochs": 40,
    "per_device_train_batch_size": 32,
    "max_text_length": 128,
    "dataloader_drop_last": False,
    "num_repeats": 4,
    "optim": "adafactor",
    "clf_loss_factor": 0.1,
}

job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
encoder = snapshot_download(
    job["model"], revision=job["revision"], allow_patterns=["*.json", "model.safetensors"]
)

start = time.process_time()
with tempfile.TemporaryDirectory() as folder:
    trainer = FastFitTrainer(
        model_name_or_path=encoder,
        label_column_name="label",
        text_column_name="text",
        train_dataset=datasets.Dataset.from_dict(job["taught"]),
        output_dir=folder,
        save_strategy="no",
        report_to="none",
        seed=job["seed"],
        **SETTINGS,
    )
    trainer.train()
seconds = time.process_time() - start

classify = pipeline("text-classification", trainer.export_model(), tokenizer=trainer.tokenizer)
guesses = [answer["label"] for answer in classify(job["queries"], truncation=True)]
print(json.dumps({"cpu_seconds": seconds, "version": version("fast-fit"), "guesses": guesses}))
