"""Four tabs act at random while answers are delayed and dropped. Tabs reload, and the model is
swapped. After every step, each sentence on each screen is checked against the files themselves."""

import io
import json
import os
import random
import re
import shutil
import sqlite3
from base64 import b64encode
from collections import Counter
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
from PIL import Image

from everken import UNKNOWN, Classifier

LABELS = ["ash", "beech", "cedar", "elm", "fir", "oak", "pine", "yew"]
SEED = int(os.environ.get("EVERKEN_TEST_SEED", 0))
STEPS, SWAPS, TRIES = 80, (30, 60), 5
PHOTO, CLASS = r"(\d+\.png)", r"(“\w+”|none of these)"
CLASSES = r"((?:“\w+”|none of these| and )+)"
ACTION = re.compile(
    r"(Undone: )?((Taught|Moved|Renamed|Merged|Created|Dismissed|Undid|Redid"
    r"|Skipped|Brought|Added|Deleted|Forgot|Removed) .*)"
)
ABOUT_THE_TAB = re.compile(
    r"Your l|Cancelled|That was so|Another model|\d+\.png|the page was closed"
)


def flat_photo(number):
    colour = (16 * (number // 16) + 8, 16 * (number % 16) + 8, 40 * (number % 5))
    Image.fromarray(np.full((8, 8, 3), colour, np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def shown(label):
    return "none of these" if label == UNKNOWN else f"“{label}”" if label else "a deleted class"


def photos(count):
    return f"{count} photo{'s' * (count != 1)}"


class Facts:
    """What the model file and the inbox's folder hold, read without everken."""

    def __init__(self, path):
        with closing(sqlite3.connect(path)) as file:
            rows = lambda query: file.execute(query).fetchall()  # noqa: E731
            self.revision = dict(rows("SELECT name, value FROM settings"))["revision"]
            label = dict(rows("SELECT id, label FROM classes"))
            name = dict(rows("SELECT id, source FROM contents"))
            self.sizes = dict(rows("SELECT label, count FROM classes WHERE count OR description"))
            self.held = {
                (name[c], label[k]) for k, c in rows("SELECT class, content FROM examples")
            }
            self.dismissed = dict(
                rows("""SELECT change, source FROM dismissed JOIN contents
                    ON finding = lower(substr(hex(digest), 1, 16))""")
            )
            self.authors = dict(rows("SELECT change, name FROM authors"))
            self.changes = {
                r[0]: r[1:] for r in rows("SELECT id, kind, undoes, summary FROM changes")
            }
            self.steps = [
                (change, action, name.get(content), label.get(class_), former and label[former])
                for change, action, content, class_, former in rows(
                    "SELECT change, action, content, class, former FROM steps"
                )
            ]
        self.undone = set()
        for id_, (_, undoes, _) in sorted(self.changes.items(), reverse=True):
            self.undone |= {undoes} if id_ not in self.undone else set()
        folder = Path(f"{path}.inbox")
        items = {
            file.stem: json.loads(file.read_text())["source"] for file in folder.glob("*.json")
        }
        self.inbox = set(items.values())
        self.skipped = {items[file.stem] for file in folder.glob("*.skipped")}
        self.taught = {name for name, _ in self.held}
        self.waiting = self.inbox - self.taught - self.skipped

    def labels_of(self, name):
        return {shown(label) for photo, label in self.held if photo == name}

    def is_class(self, words):
        return words in map(shown, self.sizes)

    def root(self, change):
        """With how many undos lead to it."""
        undoes = self.changes[change][1]
        root, undos = self.root(undoes) if undoes else (change, -1)
        return root, undos + 1

    def placed(self, change):
        steps = (step for step in self.steps if step[0] == change and step[1] in ("teach", "move"))
        return {(name, label) for _, _, name, label, _ in steps}

    def sentence(self, change):
        root, undos = self.root(change)
        (kind, _, summary), placed = self.changes[root], self.placed(root)
        first = next((step for step in self.steps if step[0] == root), None)
        what = min(placed)[0] if len(placed) == 1 else photos(len(placed))
        if kind == "lesson":
            *others, last = labels = sorted({shown(label) for _, label in placed})
            words = f"Taught {what} as {last}."
            if others:
                classes = (
                    f"{len(labels)} classes" if labels[3:] else f"{', '.join(others)} and {last}"
                )
                words = f"Taught {what} of {classes}."
        elif kind == "relabel":
            origin = f" from {shown(first[4])}" * (first[4] != 0 and root > 2)
            words = f"Moved {what}{origin} to {shown(first[3])}."
        elif kind == "rename":
            form = "Renamed {} to {}." if first[1] == "rename" else "Merged {} into {}."
            words = form.format(shown(first[4]), shown(first[3]))
        elif root in self.dismissed:
            words = f"Dismissed the finding on {self.dismissed[root]}."
        else:
            words = f"Created {shown(first[3])}." if kind == "description" else f"{summary}."
        return f"{'Undid' if undos % 2 else 'Redid'} this: {words}" if undos else words

    def remarks(self, change):
        """Those that depend on what has happened since."""
        root, undos = self.root(change)
        placed = self.placed(root)
        stands, held = root not in self.undone, len(placed & self.held)
        count = held if not stands else 0 if undos else len(placed) - held
        some = (
            "It has" if len(placed) == 1 else f"{count} of them {'has' if count == 1 else 'have'}"
        )
        rest = "been moved or renamed since." if stands else "that label from another change too."
        return {f"{some} {rest}"} if count else set()


class Judge:
    """Whether one tab's sentences are true. One that it cannot place counts as false."""

    def __init__(self, facts, author, audited):
        self.facts, self.author, self.audited = facts, author, audited

    def is_true(self, line):
        text, place = line["text"], line["place"]
        if line.get("entry") and line["kind"] == "img":
            return True
        if place == "history" and line.get("entry"):
            return self.entry_is_true(line["entry"])
        if place in ("undo-last", "notices", "uploads") and line["kind"] != "h2":
            words = line.get("entry") or re.sub(r"^UUndo:? ?", "", text)
            return self.action_is_true(words, with_remarks=place == "notices")
        for where, pattern, test in self.claims():
            if re.fullmatch(where, place) and (found := re.fullmatch(pattern, text)):
                return bool(test(line, *found.groups()))
        return not re.search(r"[\d“]|[Tt]aught as|labelled this", text)

    def entry_is_true(self, entry):
        facts, change = self.facts, int(re.search(r"Change (\d+) ·", entry)[1])
        return (
            change in facts.changes
            and entry.startswith(facts.sentence(change))
            and entry.endswith("Undone") == (change in facts.undone)
            and facts.authors.get(change) == (re.findall(r"desk \d", entry) or [None])[0]
        )

    def action_is_true(self, entry, with_remarks):
        facts, lines = self.facts, list(filter(None, entry.splitlines()))
        if not (found := next(filter(None, (ACTION.fullmatch(one) for one in lines)), None)):
            return all(map(ABOUT_THE_TAB.match, lines))
        undone, sentence, verb = bool(found[1]), found[2], found[3]
        own = [change for change, name in facts.authors.items() if name == self.author]
        if verb in ("Skipped", "Brought"):
            return all(
                name in facts.inbox and (undone or (name in facts.skipped) == (verb == "Skipped"))
                for name in re.findall(PHOTO, sentence)
            )
        if verb == "Added":
            gone = sum(map(int, re.findall(r"(\d+) of them ha\w+ been removed", entry)))
            count = int(sentence.split()[1])
            return undone or not with_remarks or count - gone <= len(facts.inbox)
        if verb in ("Deleted", "Forgot"):
            return any(facts.changes[change][0] == "forget" for change in own)
        since = {one for one in lines if re.search(r"since\.|change too\.", one)}
        return verb == "Removed" or any(
            facts.sentence(change) == sentence
            and (change in facts.undone) == undone
            and (not with_remarks or facts.remarks(change) == since)
            for change in own
        )

    def claims(self):
        facts = self.facts
        sizes = {label: size for label, size in facts.sizes.items() if label != UNKNOWN}
        strangers = facts.sizes.get(UNKNOWN)
        summary = f"m.ken · {len(sizes)} class{'es' * (len(sizes) != 1)}"
        summary += f" · {photos(sum(sizes.values()))}"
        summary += f" · {strangers} stranger{'s' * (strangers != 1)}" if strangers else ""
        skipped = len(facts.skipped - facts.taught)
        counts = f"{len(facts.waiting)} waiting · {len(facts.inbox & facts.taught)} labelled"
        counts += f" · {skipped} skipped" * bool(skipped)

        def are_its(name, words):
            return facts.labels_of(name) == set(re.findall(CLASS, words))

        def outcomes_are_true(line, text):
            fates = Counter(
                f"taught as {' and '.join(sorted(facts.labels_of(name)))}"
                if name in facts.taught
                else "no longer in the inbox"
                if name not in facts.inbox
                else "skipped" * (name in facts.skipped)
                for name in line["members"]
            )
            said = Counter()
            for count, words in re.findall(r"(\d+) photos? ([^.]+)\.", text):
                labels = " and ".join(sorted(re.findall(CLASS, words)))
                words = f"taught as {labels}" if words.startswith("taught") else words
                said["" if words.startswith("turned down") else words] += int(count)
            return said.pop("", 0) <= fates.pop("", 0) and said == fates

        return [
            ("summary", "(.*)", lambda _, text: text == summary),
            ("inbox-counts", "(.*)", lambda _, text: text == counts),
            ("inbox", "Nothing is waiting for a label.", lambda _: not facts.waiting),
            ("inbox", "The inbox is empty.*", lambda _: not facts.inbox),
            ("classes", r"(.*): (\d+)", lambda _, label, n: facts.sizes.get(label) == int(n)),
            ("class-title", r"“(.*)” has been renamed or removed", lambda _, label: True),
            ("class-title", "(.*)", lambda _, label: label in facts.sizes),
            ("class-detail", r"(\d+) photos?", lambda s, n: facts.sizes.get(s["opened"]) == int(n)),
            ("teach-drop", r"Drop photos of “(.*)” here.", lambda s, label: label == s["opened"]),
            ("examples", PHOTO, lambda s, name: (name, s["opened"]) in facts.held),
            ("verdict", f"Taught as {CLASSES}", lambda s, words: are_its(s["photo"], words)),
            ("verdict", "(.*)", lambda s, label: s["photo"] not in facts.taught),
            ("candidates|card", r"([a-z]+)", lambda _, label: label in facts.sizes),
            ("card", rf"{PHOTO}(?: · like .*)?", lambda _, name: name in facts.inbox),
            ("card", f".* has labelled this {CLASSES}\\.", lambda s, w: are_its(s["photo"], w)),
            ("card", "This has been skipped.", lambda s: s["photo"] in facts.skipped),
            (
                "dispute",
                f".* labelled {PHOTO} {CLASSES}\\. You chose .*",
                lambda _, *a: are_its(*a),
            ),
            ("groups", PHOTO, lambda _, name: name in facts.waiting),
            ("groups", f"Looks like {CLASS}", lambda _, words: facts.is_class(words)),
            ("groups", r"(\d+ photos? .*)", outcomes_are_true),
            ("check", "This is the model as it stands.", lambda _: self.audited == facts.revision),
            (
                ".*",
                f"{PHOTO} is taught as {CLASS}, but .*",
                lambda _, n, w: w in facts.labels_of(n),
            ),
            (".*", f"{PHOTO} is now taught as {CLASSES}\\.", lambda _, *found: are_its(*found)),
            (".*", f"{PHOTO} and {PHOTO} are nearly the same.", lambda _, *n: facts.taught >= {*n}),
            (".*", f"{CLASS} and {CLASS} are taken .*", lambda _, *c: all(map(facts.is_class, c))),
            (".*", r"“(.*)” has (\d+) photos?\.", lambda _, c, n: facts.sizes.get(c) == int(n)),
            ("suspects|hard|confused|duplicates", PHOTO, lambda _, name: name in facts.taught),
            # These speak of an attempt, of a check as it was made, or of the tab itself.
            (".*", "(.*) has been renamed, merged or removed.|.* more to settle.", lambda *_: True),
            ("failures|sending|by-class|curve|precision|inbox-drop", ".*", lambda _: True),
            ("suspects|hard|confused|duplicates|needs_more", r"[\w ,-]+ \d+", lambda _: True),
            ("audit|inbox|groups", r"(It left out|.*About|The sorting found) .*", lambda *_: True),
            ("tried", PHOTO, lambda *_: True),
        ]


class Witness:
    """Notes the revision that each person's last audit was made of."""

    def __init__(self, app):
        self.app, self.audited = app, {}

    async def __call__(self, scope, receive, send):
        if scope.get("path") == "/v1/audit":
            author = dict(scope["headers"])[b"everken-author"].decode().replace("%20", " ")
            self.audited[author] = self.app.state.service.model.revision()
        await self.app(scope, receive, send)


def test_every_sentence_is_true_and_only_what_was_shown_is_taught(
    new_tab, live, make_app, tmp_path, until
):
    pictures = {f"{number}.png": flat_photo(number) for number in range(0, 256, 2)}
    path, spare, names = tmp_path / "m.ken", tmp_path / "spare.ken", list(pictures)
    for file, first in ((path, names[:64:3]), (spare, names[64::3])):
        model, labels = Classifier(file, encoder="colours"), [LABELS[n // 6] for n in range(22)]
        model.learn([pictures[name] for name in first], labels, sources=first)
        model.relabel(model.examples("ash")[0].id, "elm")
    witness = Witness(app := make_app())
    url, draw = live(witness).url, random.Random(SEED)
    given = {"labels": LABELS, "photos": {n: b64encode(d).decode() for n, d in pictures.items()}}
    script = Path(__file__).with_name("monkey.js").read_text()
    tabs = {f"desk {number}": new_tab() for number in range(1, 5)}
    for author, tab in tabs.items():
        tab.add_init_script(f"""{script}; window.monkey = makeMonkey({json.dumps(given)});
            localStorage.setItem("author", "{author}");""")
        tab.on("dialog", lambda dialog: dialog.accept())
        tab.goto(url)
        tab.wait_for_selector("#summary")
    files = [("files", (name, pictures[name])) for name in names[::2]]
    httpx.post(f"{url}/v1/inbox", files=files, timeout=180)
    asked, seen, dropped = set(), Counter(), 0

    def together(authors, call):
        for author in authors:
            tabs[author].evaluate(f"void (window.result = monkey.{call()})")
        return {author: tabs[author].evaluate("result") for author in authors}

    def play(authors, presses):
        return together(authors, lambda: f"play({draw.getrandbits(32)}, {presses})")

    def swap():
        """Every tab goes on for a while with the model that it knew."""
        together(tabs, lambda: "blind()")
        shutil.copy(path, tmp_path / "kept.ken")
        spare.replace(path)
        (tmp_path / "kept.ken").replace(spare)
        before = Facts(path).revision
        play(tabs, 4)
        for tab in tabs.values():
            with tab.expect_navigation():
                tab.evaluate("unblind()")
            tab.wait_for_selector("#summary")
        assert Facts(path).revision == before

    def false_sentences():
        until(lambda: not app.state.service.inbox.status().encoding)
        screens, facts = together(tabs, lambda: "read()"), Facts(path)
        seen.update(one["text"].partition(" ")[0] for lines in screens.values() for one in lines)
        return [
            (author, line)
            for author, lines in screens.items()
            for line in lines
            if not Judge(facts, author, witness.audited.get(author)).is_true(line)
        ]

    for step in range(STEPS):
        if step in SWAPS:
            swap()
        elif draw.random() < 0.08:
            (tab := draw.choice([*tabs.values()])).reload()
            tab.wait_for_selector("#summary")
        else:
            for author, log in play(draw.sample([*tabs], 3), draw.randint(1, 3)).items():
                assert log["mismatches"] == []
                asked |= {(author, *pair) for pair in log["asked"]}
                dropped += log["dropped"]
        # A tab may still be fetching, but nobody touches it until it is right.
        for _ in range(TRIES):
            if not (wrong := false_sentences()):
                break
        assert wrong == [], step
        facts = Facts(path)
        taught = {
            (author, *pair)
            for change, author in facts.authors.items()
            for pair in facts.placed(change)
        }
        assert {one for one in taught if one[2]} <= asked, step
    assert dropped and all(seen[word] for word in ("Taught", "Undone:", "Another")), seen
