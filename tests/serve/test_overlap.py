"""Two tabs act at random while answers are delayed, dropped and reordered."""

import io
from base64 import b64encode
from collections import Counter
from pathlib import Path

import anyio
import numpy as np
from PIL import Image

LABELS = ["ash", "beech", "cedar", "elm", "fir", "oak", "pine", "yew"]
PRESSES = 500


def flat_photo(number):
    colour = (16 * (number // 16) + 8, 16 * (number % 16) + 8, 40 * (number % 5))
    Image.fromarray(np.full((8, 8, 3), colour, np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


class Witness:
    """Lets changes through one at a time, and notes what each did to the model."""

    def __init__(self, app, model):
        self.app, self.model, self.lock, self.effects = app, model, anyio.Lock(), []
        self.answers = []
        self.held, self.classes = self.contents()

    def contents(self):
        return {(one.source, one.label) for one in self.model.examples()}, set(self.model.classes)

    async def __call__(self, scope, receive, send):
        if scope.get("method", "GET") == "GET" or scope["path"] == "/v1/verdict":
            return await self.app(scope, receive, send)
        verb = scope["path"].split("/")[2]

        async def send_noted(message):
            self.answers.append((verb, message.get("status")))
            await send(message)

        async with self.lock:
            await self.app(scope, receive, send_noted)
            held, classes = self.contents()
            come, gone = held - self.held, self.held - held
            self.effects.append((verb, come, gone, classes - self.classes, self.classes - classes))
            self.held, self.classes = held, classes


def true_messages(verb, come, gone, made, removed):
    """What the page may say of a change that had these effects."""
    if verb in ("learn", "inbox") and come and not gone:
        (label,) = {label for _, label in come}
        yield f"Taught {len(come)} photo{'s' * (len(come) > 1)} as “{label}”."
        yield from (f"Taught {name} as “{label}”." for name, _ in come)
    elif verb == "relabel" and gone:
        ((name, old),) = gone
        # With nothing come, the new class held the photo already.
        for new in [label for _, label in come] or LABELS:
            yield f"Moved {name} from “{old}” to “{new}”."
    elif verb == "examples" and gone:
        ((name, old),) = gone
        yield f"Forgot {name} from “{old}”."
    elif verb == "rename" and removed:
        (old,) = removed
        yield from (f"Renamed “{old}” to “{new}”." for new in made)
        for new in [] if made else {label for _, label in come} or LABELS:
            yield f"Joined “{old}” to “{new}”."
    elif verb == "classes":
        yield from (f"Deleted “{label}”." for label in removed)
    elif verb == "describe":
        yield from (f"Created “{label}”." for label in made)


def test_only_what_was_shown_is_taught_and_every_success_is_true(new_tab, live, make_app, model):
    photos = {f"{number}.png": flat_photo(number) for number in range(256)}
    first, app = list(photos)[::20], make_app()
    model.learn([photos[name] for name in first], (LABELS[:4] * 4)[:13], sources=first)
    url, tabs = live(witness := Witness(app, model)).url, [new_tab(), new_tab()]
    for seed, tab in enumerate(tabs, 1):
        tab.goto(url)
        tab.wait_for_selector("#summary")
        tab.evaluate(Path(__file__).with_name("monkey.js").read_text() + "; null")
        given = {"seed": seed, "presses": PRESSES // 2, "labels": LABELS}
        given["photos"] = {name: b64encode(data).decode() for name, data in photos.items()}
        tab.evaluate("(given) => { window.finished = monkey(given); }", given)
    logs = [tab.evaluate("finished") for tab in tabs]
    assert [log["mismatches"] for log in logs] == [[], []]

    asked = Counter(tuple(pair) for log in logs for pair in log["asked"])
    teaching = [effect for effect in witness.effects if effect[0] not in ("rename", "undo")]
    taught = Counter(pair for _, come, *_ in teaching for pair in come)
    assert taught - asked == Counter()

    said = Counter(message for log in logs for message in log["messages"])
    true = Counter(message for effect in witness.effects for message in true_messages(*effect))
    undos = sum(verb == "undo" and status == 200 for verb, status in witness.answers)
    unexplained = said - true
    assert [message for message in unexplained if not message.startswith("Took back")] == []
    assert unexplained.total() <= undos

    assert taught.total() > 20 and said.total() > 20 and all(log["dropped"] for log in logs)
