"""Several people at one inbox, and what each of them can take back."""

import itertools
import json
from urllib.parse import quote

import pytest

from everken import Classifier
from everken.classifier import parts_of
from everken.model.originals import find_originals
from everken.serve import limits, loans

pytestmark = pytest.mark.filterwarnings("ignore:also erased")
TOKENS = (f"token{number}" for number in itertools.count())


def files(*paths):
    return [("files", (f"{path.parent.name}-{path.name}", path.read_bytes())) for path in paths]


class Person:
    """What a tab sends."""

    def __init__(self, client, name):
        self.client, self.name, self.last = client, name, None
        self.headers = {"Everken-Tab": name[-1], "Everken-Author": quote(name)}

    def get(self, route, **query):
        return self.client.get(f"/v1/{route}", params=query, headers=self.headers).json()

    def do(self, route, method="POST", **body):
        self.last = next(TOKENS)
        headers = self.headers | {"Everken-Action": self.last}
        return self.client.request(method, f"/v1/{route}", headers=headers, **body)

    def cards(self, count=6, **query):
        return [card["id"] for card in self.get("inbox/next", count=count, **query)["items"]]

    def label(self, ids, label, **more):
        return self.do("inbox/label", json={"ids": ids, "label": label, **more})

    def undo(self, action=None, redo=False):
        body = {"action": action, "redo": redo}
        return self.client.post("/v1/actions/undo", json=body, headers=self.headers)

    def told(self, action=None):
        account = self.get("state", actions=action or self.last)["actions"].get(action or self.last)
        return account and (account["status"], account["sentence"], *account["remarks"])


@pytest.fixture
def team(connect, photos, until):
    with connect() as client:
        client.post("/v1/inbox", files=files(*photos.glob("*/*")))
        until(lambda: not client.get("/v1/inbox").json()["encoding"])
        yield [Person(client, f"Café desk {letter}") for letter in "abcd"]


def test_each_person_is_lent_other_items_until_they_fall_silent(team, monkeypatch):
    first, *others = team
    own = first.cards(20)
    assert len(own) == 18
    lent = [person.cards(20) for person in others] + [first.cards(20, keep=",".join(own[:4]))]
    assert [len(ids) for ids in lent] == [4, 4, 4, 6] and lent[-1][:4] == own[:4]
    assert len({id_ for ids in lent for id_ in ids}) == 18
    assert first.get("inbox/groups")["elsewhere"] == 12
    for silence in ("AWAY_SECONDS", "IDLE_SECONDS"):
        with monkeypatch.context() as patch:
            patch.setattr(loans, silence, 0)
            assert len(others[0].cards(20)) == 18


def test_agreeing_is_no_conflict_and_outlasts_the_colleagues_undo(team, model):
    first, second, *_ = team
    one, other, *_ = first.cards()
    assert first.label([one], "new").is_success and second.label([one, other], "new").is_success
    assert second.told() == ("done", "Taught 2 photos as “new”.", "1 was new.")
    first.undo()
    assert model.classes == {"new": 2}
    assert first.told()[::2] == ("undone", "It has that label from another change too.")
    assert [change.author for change in model.history()] == [first.name, second.name, first.name]


def test_a_group_teaches_what_it_still_can_and_says_what_it_left(team, model):
    first, second, *_ = team
    disputed, removed, *rest = first.cards()
    second.label([disputed], "theirs")
    second.label([removed], "theirs")
    model.forget(examples=[removed])
    assert first.label([disputed], "mine").status_code == 409
    assert first.label([disputed, removed, *rest], "mine").json()["disputed"] == [disputed]
    assert first.told()[1:] == (
        "Taught 4 photos as “mine”.",
        "Left 1 photo with another label by now.",
        "Left 1 photo that the inbox no longer has.",
    )
    held = first.do("holdings", json={"ids": [disputed, removed]}).json()
    assert (held[disputed]["author"], held[removed]["in_inbox"]) == (second.name, False)
    assert model.classes == {"mine": 4, "theirs": 1}


def test_undo_goes_back_through_ones_own_actions_of_every_kind(team, model, photos):
    first, second, *_ = team
    one, two, three, *_ = first.cards()
    first.label([one], "a")
    labelled = first.last
    first.do("inbox/skip", json={"ids": [two]})
    second.label([three], "b")
    first.do("rename", json={"old": "a", "new": "c"})
    first.do("inbox/skip", "DELETE")
    assert [first.undo().json()["item"] for _ in range(4)] == [None, None, two, one]
    assert (model.classes, first.get("inbox")["skipped"]) == ({"b": 1}, 0)
    assert first.undo().status_code == 404
    assert first.undo(labelled).status_code == 409
    assert first.undo(labelled, redo=True).is_success
    assert model.classes == {"a": 1, "b": 1}
    name = model.examples("a")[0].source
    assert first.get("history")["changes"][0]["sentence"] == f"Redid this: Taught {name} as “a”."

    first.do("classes?label=b", "DELETE")
    assert first.told()[:2] == ("final", "Deleted “b” and forgot its 1 photo.")
    assert (first.undo().status_code, model.classes) == (409, {"a": 1})


def test_an_upload_to_the_inbox_is_undone_whole_or_not_at_all(connect, photos):
    person = Person(connect(), "desk a")
    headers = person.headers | {"Everken-Action": "pile"}
    for colour in ("red", "red", "blue"):  # a part may be sent twice
        person.client.post("/v1/inbox", files=files(*photos.glob(f"{colour}/*")), headers=headers)
    assert person.told("pile") == ("done", "Added 12 photos to the inbox.")
    (id_,) = [one["id"] for one in person.get("state", actions="pile")["undoable"]["examples"][:1]]
    person.label([id_], "red")
    assert (person.undo("pile").status_code, person.get("inbox")["total"]) == (409, 12)
    assert person.undo().is_success and person.undo("pile").is_success
    assert (person.told("pile")[0], person.get("inbox")["total"]) == ("removed", 0)


def test_undoing_a_new_class_is_refused_while_it_would_stay(team, model):
    first, second, *_ = team
    first.do("describe", json={"label": "new"})
    second.label(second.cards()[:2], "new")
    entry = {"id": 1, "time": model.history()[-1].time}
    for refusal in (first.undo(), second.do("history/undo", json=entry)):
        assert "“new” holds 2 photos by now" in refusal.json()["detail"]
    assert first.get("state")["undoable"] is None  # or it would bar the way to earlier actions
    assert second.undo().is_success and first.undo(first.last).is_success
    assert model.classes == {}


def test_a_lesson_in_parts_is_one_change_however_often_a_part_comes(connect, model, photos):
    client = connect()

    def send(number, colour, token="t"):
        sent = {"files": files(*photos.glob(f"{colour}/*")), "data": {"labels": [colour] * 6}}
        return client.post(f"/v1/lessons/{token}/{number}", **sent).status_code

    assert [send(0, "red"), send(0, "red"), send(2, "green"), send(1, "blue")] == [
        200,
        200,
        404,
        200,
    ]
    assert not model.path.exists()
    assert client.post("/v1/lessons/t", json={"parts": 3}).status_code == 404
    landed = [client.post("/v1/lessons/t", json={"parts": 2}).json() for _ in range(2)]
    assert landed[0] == landed[1] and landed[0]["added"] == {"blue": 6, "red": 6}
    assert len(model.history()) == 1
    assert client.get(f"/v1/examples/{model.examples()[0].id}/thumbnail").is_success
    for number in range(limits.DRAFTS + 1):
        send(0, "green", f"t{number}")
    client.delete("/v1/lessons/t1")
    lost = [client.post(f"/v1/lessons/t{n}", json={"parts": 1}).status_code for n in range(3)]
    assert lost == [404, 404, 200]


def test_what_a_tab_did_belongs_to_one_model(team, model, photos, tmp_path):
    person = team[0]
    person.label(person.cards()[:1], "a")
    model.save(backup := tmp_path / "backup.ken")
    lesson, identity = person.last, person.get("state")["identity"]
    Classifier(other := tmp_path / "other.ken", encoder="colours").learn(photos / "red")
    other.replace(model.path)
    assert (person.told(), person.undo().status_code) == (None, 404)
    person.headers["Everken-Model"] = identity
    assert "another model" in person.do("describe", json={"label": "b"}).json()["detail"]
    assert model.classes == {"red": 6}
    backup.replace(model.path)
    assert person.told(lesson)[0] == "done"


def test_an_erasure_is_refused_if_anything_else_would_go(team, model, photos):
    person = team[0]
    one, two, *_ = person.cards()
    person.label([one], "a")
    person.label([two], "a")
    person.undo()
    extent = person.get("erasure", label="a")
    assert [extent[key] for key in ("examples", "from_history", "from_inbox")] == [{"a": 1}, 1, 2]
    query = {"label": "a", "expect": json.dumps({"erasure": extent["fingerprint"]})}
    seen = person.get("inbox")["fingerprint"]
    model.forget(examples=[two])
    assert person.do("classes", "DELETE", params=query).status_code == 409
    assert person.do("inbox", "DELETE", params={"fingerprint": seen}).status_code == 409
    assert (model.classes, person.get("inbox")["total"]) == ({"a": 1}, 17)


def test_a_guess_that_was_turned_down_is_not_offered_again(team, model, photos):
    person = team[0]
    model.learn([photos / f"{colour}/0.png" for colour in ("red", "blue")], ["red", "blue"])
    for _ in range(2):
        model.learn(photos / f"red/{_ + 1}.png", "red")
        model.learn(photos / f"blue/{_ + 1}.png", "blue")
    groups = {g["guess"]["label"]: g for g in person.get("inbox/groups")["groups"] if g["guess"]}
    unticked, *ticked = (item for item in groups["red"]["items"] if "red" in item["source"])
    person.label([item["id"] for item in ticked], "red", declined=[unticked["id"]])
    model.rename("red", "crimson")

    def is_offered(label):
        card = person.get("inbox/next", keep=unticked["id"])["items"][0]
        lines = person.client.get("/v1/inbox/csv").text.splitlines()
        grouped = [g for g in person.get("inbox/groups")["groups"] if g["guess"]]
        return [
            label in [one["label"] for one in card["candidates"]],
            any(line.startswith(unticked["source"]) and f",{label}," in line for line in lines),
            any(g["guess"]["label"] == label and unticked in g["items"] for g in grouped),
        ]

    assert is_offered("crimson") == [False] * 3
    person.undo()
    assert is_offered("crimson") == [True] * 3


def test_names_go_with_the_history_and_a_long_one_is_refused(team, model):
    person = team[0]
    person.label(person.cards()[:1], "a")
    assert person.name.encode() in model.path.read_bytes()
    model.forget_history()
    assert person.name.encode() not in model.path.read_bytes()
    assert Person(person.client, "x" * 101).do("describe", json={"label": "b"}).status_code == 422


def test_a_required_precision_hides_no_group_from_people(team, model, photos):
    model.learn(
        [photos / f"{c}/{n}.png" for n in range(3) for c in ("red", "blue")], ["r", "b"] * 3
    )
    before = team[0].get("inbox/groups")["groups"]
    with pytest.warns(match="answers nothing"):
        model.require(0.995)
    assert team[0].get("inbox/groups")["groups"] == before and before[0]["guess"]


def test_deleting_a_class_says_nothing_of_an_example_that_had_left_it(team, model):
    person, (moved, *others) = team[0], team[0].cards()
    person.label([moved, *others], "a")
    model.relabel(moved, "b")
    assert person.do("classes?label=a", "DELETE").json()["notes"] == [
        "also erased 5 items of the inbox"
    ]


def test_the_inbox_gives_tuning_the_originals_of_uploaded_photos(team, model, photos):
    person = team[0]
    person.do("learn", files=files(photos / "red/0.png"), data={"label": "a"})
    assert find_originals(parts_of(model)[0], None)[1] == []
    person.do("inbox", "DELETE")
    assert len(find_originals(parts_of(model)[0], None)[1]) == 1
