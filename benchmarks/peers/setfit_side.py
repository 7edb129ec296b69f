"""SetFit's side of `text.py`. Runs in the peers' Python, and prints one line."""

import json
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.linear_model import LogisticRegression

# The paper's settings (Tunstall et al., 2022). The library's default pairs every text with every
# other, which here is ten times the work.
PAIRS_PER_TEXT, BATCH = 20, 16
STRENGTHS = (1, 10, 100, 1000)

job = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
taught, validation = job["taught"], job["validation"]

start = time.process_time()
model = SetFitModel.from_pretrained(job["model"], revision=job["revision"])
with tempfile.TemporaryDirectory() as folder:
    settings = TrainingArguments(
        output_dir=folder,
        batch_size=BATCH,
        num_iterations=PAIRS_PER_TEXT,
        seed=job["seed"],
        save_strategy="no",
        report_to="none",
    )
    Trainer(model=model, args=settings, train_dataset=Dataset.from_dict(taught)).train()
seconds = time.process_time() - start

z, held = model.encode(taught["text"]), model.encode(validation["text"])
heads = [LogisticRegression(C=c, max_iter=1000).fit(z, taught["label"]) for c in STRENGTHS]
head = max(heads, key=lambda one: one.score(held, validation["label"]))
guesses = head.predict(model.encode(job["queries"])).tolist()
answer = {"cpu_seconds": seconds, "strength": head.C, "version": version("setfit")}
print(json.dumps(answer | {"guesses": guesses}))
