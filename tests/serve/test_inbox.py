import csv
import io
import shutil
from pathlib import Path

import httpx
import pytest

from everken.errors import EverkenError
from everken.serve import limits
from everken.serve.inbox import Inbox
from everken.serve.running import _fill_inbox


def files(*paths):
    return [("files", (f"{path.parent.name}-{path.name}", path.read_bytes())) for path in paths]


@pytest.fixture
def encoded(until):
    def encoded(client):
        until(lambda: not client.get("/v1/inbox").json()["encoding"])
        return client.get("/v1/inbox").json()

    return encoded


@pytest.fixture
def client(connect, photos, encoded):
    client = connect()
    assert client.post("/v1/inbox", files=files(*photos.glob("*/*"))).json()["added"] == 18
    assert encoded(client)["waiting"] == 18
    return client


def colour(item):
    return item["source"].partition("-")[0]


def label(client, item, name=None):
    return client.post("/v1/inbox/label", json={"ids": [item["id"]], "label": name or colour(item)})


def test_three_cards_and_three_groups_label_the_whole_pile(client, model):
    cards = client.get("/v1/inbox/next?count=3").json()["items"]
    assert sorted(map(colour, cards)) == ["blue", "green", "red"]
    assert [label(client, card).json()["encoded"] for card in cards] == [0, 0, 0]
    assert label(client, cards[0], "other").status_code == 409
    for card in client.get("/v1/inbox/next?count=6").json()["items"]:
        assert card["candidates"][0]["label"] == colour(card)
        label(client, card)
    table = csv.DictReader(io.StringIO(client.get("/v1/inbox/csv").content.decode("utf-8-sig")))
    assert [row["guess"] == colour(row) for row in table] == [True] * 18
    for group in client.get("/v1/inbox/groups").json()["groups"]:
        ids = [item["id"] for item in group["items"]]
        client.post("/v1/inbox/label", json={"ids": ids, "label": group["guess"]["label"]})
    assert [colour(vars(one)) == one.label for one in model.examples()] == [True] * 18
    assert client.get("/v1/inbox/next").json()["items"] == []


def test_it_survives_a_restart_and_an_undo_puts_an_item_back(client, connect, encoded, model):
    first, second = client.get("/v1/inbox/next?count=2").json()["items"]
    label(client, first)
    client.post("/v1/inbox/skip", json={"ids": [second["id"]]})
    status = encoded(restarted := connect())
    assert (status["waiting"], status["labelled"], status["skipped"]) == (16, 1, 1)
    model.undo()
    assert restarted.delete("/v1/inbox/skip").json() == {"restored": 1}
    assert encoded(restarted)["waiting"] == 18
    assert restarted.delete("/v1/inbox").json() == {"removed": 18}
    assert list(Path(f"{model.path}.inbox").iterdir()) == []


def test_a_commands_forget_leaves_nothing_of_the_item(client, model, tmp_path):
    card = client.get("/v1/inbox/next").json()["items"][0]
    label(client, card)
    assert len(list(tmp_path.glob(f"m.ken.*/{card['id']}*"))) == 3
    with pytest.warns(match="also erased 1 item of the inbox"):
        model.forget(examples=[card["id"]])
    assert list(tmp_path.rglob(f"*{card['id']}*")) == []
    assert client.get("/v1/inbox").json()["total"] == 17
    assert client.get(f"/v1/inbox/{card['id']}/picture").status_code == 404


def test_each_file_left_out_is_named_with_its_cause(connect, photos, monkeypatch):
    (photos / "red/bad.jpg").write_text("oops")
    monkeypatch.setattr(limits, "INBOX_BYTES", (photos / "red/0.png").stat().st_size + 9)
    sent = files(*(photos / "red" / name for name in ("0.png", "0.png", "bad.jpg", "1.png")))
    arrival = connect().post("/v1/inbox", files=sent).json()
    assert (arrival["added"], arrival["already_known"]) == (1, 1)
    bad, full = arrival["skipped"]
    assert bad == "red-bad.jpg: not a photo"
    assert full.startswith("red-1.png: the inbox is full")


def test_texts_stay_text_in_the_csv(connect, encoded):
    client = connect(encoder="words")
    client.post("/v1/inbox", files=[("files", ("pile.csv", b"text\n=SUM(A1)\nwhere is my card\n"))])
    client.post("/v1/inbox", json={"texts": ["refund please"]})
    assert encoded(client)["waiting"] == 3
    assert "'=SUM(A1)" in client.get("/v1/inbox/csv").text


def test_a_folder_given_at_the_start_is_not_copied(serve, photos, encoded, tmp_path):
    (photos / "bad.jpg").write_text("oops")
    url, _ = serve(tmp_path / "m.ken", "--encoder=colours", "--inbox", photos)
    with httpx.Client(base_url=url, timeout=120) as client:
        status = encoded(client)
        assert (status["waiting"], status["bytes"]) == (18, 0)
        assert status["problems"] == [f"{photos / 'bad.jpg'}: not a photo"]
        first, second = client.get("/v1/inbox/next?count=2").json()["items"]
        assert label(client, first, "any").status_code == 200
        shutil.copy(first["source"], second["source"])
        assert "changed" in label(client, second, "any").json()["detail"]


def test_a_source_given_at_the_start_is_taken_whole(make_app, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "INBOX_BYTES", 9)
    monkeypatch.setattr(Inbox, "start_encoding", lambda _: None)
    (pile := tmp_path / "pile.csv").write_text(
        "text\n" + "".join(f"no {n}\n" for n in range(20_050))
    )
    service = make_app(encoder="words").state.service
    with pytest.raises(EverkenError, match="no such file"):
        _fill_inbox(service, [pile, tmp_path / "absent.csv"])
    assert not service.inbox.folder.path.exists()
    _fill_inbox(service, [pile])
    assert service.inbox.status().total == 20_050


def test_only_a_sure_guess_is_a_label_in_the_csv(client, model, photos, encoded):
    model.learn(
        [*sorted(photos.glob("red/*"))[:5], *sorted(photos.glob("blue/*"))[:5]],
        ["red"] * 5 + ["blue"] * 5,
    )
    table = csv.DictReader(io.StringIO(client.get("/v1/inbox/csv").content.decode("utf-8-sig")))
    rows = [(colour(row), row["label"], bool(row["guess"])) for row in table]
    assert {row for row in rows if row[0] == "green"} == {("green", "", True)}
    assert sum(label == name for name, label, _ in rows) >= 10


def test_version_1_opens(connect, encoded, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/inbox-v1", tmp_path / "m.ken.inbox")
    status = encoded(client := connect())
    assert (status["waiting"], status["skipped"]) == (1, 1)
    assert [one["source"] for one in client.get("/v1/inbox/next").json()["items"]] == ["red.png"]
