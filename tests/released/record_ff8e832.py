"""How tests/fixtures/release-ff8e832 was made. Run it only with that commit installed.

python tests/released/record_ff8e832.py OUT
"""

import json
import os
import shutil
import sys
from pathlib import Path

import surface
from fastapi.testclient import TestClient

from everken import Classifier, Text
from everken.export import export_encoder
from everken.serve.app import create_app
from everken.serve.service import Service

EARLIER = Path(__file__).resolve().parents[1] / "fixtures" / "release-0.1"
TICKETS = {
    "refund": [
        *("I want my money back", "Please refund the order", "Can I get a refund?"),
        *("Return my payment, please", "The parcel never came"),
    ],
    "delivery": [
        *("Where is my parcel?", "The courier is late", "When will it be delivered?"),
        *("My package has not arrived", "Track my delivery"),
    ],
    "crème": ["Is the crème brûlée fresh?", "A dessert with burnt sugar", "Custard for two"],
}


def text_model():
    model = Classifier("text.ken", encoder="text")
    for label, texts in TICKETS.items():
        model.learn(list(map(Text, texts)), label, message=f"the first of {label}")
    model.describe({"refund": "wants money back", "login": "cannot sign in"})
    model.describe("refund", "asks for a payment to be returned")
    model.undo(model.learn(Text("The app crashes at once"), "bug", message="too soon").change)
    model.dismiss(dismissed := model.audit().suspects[0].id)
    model.embed([Text("Give me a refund"), Text("I forgot my password")], out="text-queries.npz")
    return dismissed


def inbox(name, options, **request):
    service = Service(Classifier(name, **options), read_only=False, thumbnails=True)
    with TestClient(create_app(service), base_url="http://127.0.0.1:8000") as client:
        client.post("/v1/inbox", **request).raise_for_status()
        while client.get("/v1/inbox").json()["encoding"]:
            pass
        cards = client.get("/v1/inbox/next").json()["items"]
        client.post("/v1/inbox/skip", json={"ids": [cards[0]["id"]]}).raise_for_status()
        return {"skipped": cards[0]["id"], "waiting": sorted(card["id"] for card in cards[1:])}


def stored(model, queries):
    return {
        "info": model.info(),
        "examples": surface.plain(model.examples()),
        "history": surface.plain(model.history()),
        "answers": surface.answers(model, queries),
    }


def main():
    for folder in ("backbone", "photos", "queries"):
        shutil.copytree(EARLIER / folder, folder)
    expected = {"dismissed": text_model()}
    Classifier("int8.ken", encoder="backbone", int8=True, fit="pad").learn("photos")
    export_encoder(Classifier(encoder="backbone"), "portable")
    Classifier("portable.ken", encoder="portable").learn("photos")
    uploads = [("files", (path.name, path.read_bytes())) for path in Path("queries").iterdir()]
    texts = ["Still no parcel", "=1+1", "Zwei Zeilen,\nbitte"]
    expected |= {
        "text inbox": inbox("text.ken", {}, json={"texts": texts}),
        "int8 inbox": inbox("int8.ken", {"encoder": "backbone"}, files=uploads),
        "text": stored(Classifier("text.ken"), "text-queries.npz"),
        "int8": stored(Classifier("int8.ken", encoder="backbone"), "queries"),
        "portable": stored(Classifier("portable.ken", encoder="portable"), "queries"),
    }
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
    Path("expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for folder in ("backbone", "photos", "queries"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    main()
