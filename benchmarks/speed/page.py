"""How quickly the page answers in Chromium, against a server that this script starts."""

import math
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.common import run_parts
from benchmarks.speed.serving import server
from everken import Classifier

REPEATS = 30
LABELS, PAUSE_MS = 100, 300
PEOPLE, TEAM_SECONDS = 4, 120

# Milliseconds from just before `act` until the first frame is painted in which `done` holds.
TIMER = """
window.timed = (act, done) => new Promise((resolve) => {
    const start = performance.now();
    act();
    const painted = () => resolve(performance.now() - start);
    const check = () => requestAnimationFrame(() => (done() ? setTimeout(painted) : check()));
    check();
});
window.one = (selector) => document.querySelector(selector);
window.type = (text) => {
    one("#find-class").value = text;
    one("#find-class").dispatchEvent(new Event("input"));
};
window.filled = (list) => {
    const { top, bottom } = one(list).getBoundingClientRect();
    const rows = [...document.querySelectorAll(`${list} li`)];
    const shown = rows.filter((row) => {
        const box = row.getBoundingClientRect();
        return box.bottom > top && box.top < bottom;
    });
    return shown.length > 0 && shown.every((row) => row.textContent);
};
"""


# A key each second, whatever the server is doing. Notes what was pressed, when the next item was
# painted, and when the count of labelled items rose.
LABELLER = """async (seconds) => {
    const [presses, counts, start] = [[], [], performance.now() + 1000 * Math.random()];
    const labelled = () => Number(one("#inbox-counts").textContent.replace(/,/g, "").split(" ")[3]);
    const before = labelled();
    const watcher = new MutationObserver(() => counts.push([Date.now(), labelled() - before]));
    watcher.observe(one("#inbox-counts"), { characterData: true, subtree: true });
    const isReady = () => one("#card img")?.naturalWidth || one("#card .text");
    for (let second = 0; second < seconds; second++) {
        await new Promise((done) => setTimeout(done, start + 1000 * second - performance.now()));
        await timed(() => {}, () => one("#card li button"));
        const [shown, first] = [one("#card"), one("#card li button")];
        const source = one("#card figcaption").firstChild.data;
        const label = first.querySelector(".label").textContent;
        const key = { key: first.firstChild.textContent, bubbles: true };
        const press = () => document.body.dispatchEvent(new KeyboardEvent("keydown", key));
        const at = Date.now();
        const ms = await timed(press, () => one("#card") !== shown && isReady());
        presses.push({ source, label, at, ms });
    }
    await new Promise((done) => setTimeout(done, 5000));
    return { presses, counts };
}"""


@contextmanager
def tabs(count, model, *options):
    with server(model, *options) as (port, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        pages = [browser.new_page(viewport={"width": 1440, "height": 900}) for _ in range(count)]
        for page in pages:
            page.set_default_timeout(3_600_000)
            page.add_init_script(TIMER)
            page.goto(f"http://127.0.0.1:{port}")
        yield pages
        browser.close()


def open_inbox(page):
    page.click("nav a[href='#inbox']")
    page.wait_for_selector("#inbox-counts:not(:has-text('still to read'))")
    page.reload()
    page.wait_for_selector("#card img, #card .text")


def summary(milliseconds):
    middle, high, worst = np.percentile(milliseconds, [50, 95, 100])
    return {"median_ms": middle, "95th_percentile_ms": high, "worst_ms": worst}


def large_model(options):
    """1,000 classes of 384-wide vectors, with 5,000 examples in one of them."""
    rng = np.random.default_rng(0)
    labels = [f"product {number:04}" for number in range(1000)] + ["product 0500"] * 4999
    steps = {
        "search": (
            "(n) => timed(() => type(`product 0${n}`), "
            "() => one('#classes button').title.startsWith(`product 0${n}`))"
        ),
        "scroll the classes": (
            "(n) => (type(''), timed(() => one('#classes').scrollTop = 390 * n, "
            "() => filled('#classes')))"
        ),
        "open the large class": """async () => {
            const open = (label) => () => one(`#classes [title="${label}"]`).click();
            const shows = (label) => () =>
                one("#class-title")?.textContent === label && filled("#examples");
            await timed(() => type("product 050"), () => one('#classes [title="product 0501"]'));
            await timed(open("product 0501"), shows("product 0501"));
            return timed(open("product 0500"), shows("product 0500"));
        }""",
        "scroll its examples": (
            "(n, list = one('#examples')) => "
            "timed(() => list.scrollTop = list.scrollHeight * n / 100, () => filled('#examples'))"
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        Classifier(path := Path(folder) / "m.ken").learn(rng.normal(size=(5999, 384)), labels)
        with tabs(1, path) as (page,):
            page.add_init_script("ready = timed(() => {}, () => one('#classes button'))")
            times = {"open the page": []}
            for _ in range(REPEATS):
                page.reload()
                times["open the page"].append(page.evaluate("ready.then(() => performance.now())"))
            for name, step in steps.items():
                draws = rng.permutation(np.arange(10, 100))[:REPEATS].tolist()
                times[name] = [page.evaluate(step, number) for number in draws]
    return {name: summary(values) for name, values in times.items()}


def inbox(options):
    """From a key press to the next photo, with grocery's 1,215 training photos in the inbox."""
    step = """() => {
        const shown = one("#card");
        const key = new KeyboardEvent("keydown", { key: "1", bubbles: true });
        return timed(
            () => document.body.dispatchEvent(key),
            () => one("#card") !== shown && one("#card img")?.naturalWidth,
        );
    }"""
    with tempfile.TemporaryDirectory() as folder:
        model = Classifier(Path(folder) / "m.ken", encoder="siglip2", names=False)
        model.learn(options.data / "grocery/catalogue")
        with tabs(1, model.path, "--inbox", options.data / "grocery/train") as (page,):
            open_inbox(page)
            times = []
            for _ in range(LABELS):
                page.wait_for_timeout(PAUSE_MS)
                times.append(page.evaluate(step))
            page.wait_for_selector(f"#inbox-counts:has-text(' {LABELS} labelled')")
    return {"labels": LABELS, "pause_ms": PAUSE_MS, **summary(times)}


def team(model, pile):
    """Each of four people takes the first label on offer, once a second for two minutes."""
    before, statuses = {one.id for one in model.examples()}, []
    with tabs(PEOPLE, model.path, "--inbox", pile) as pages:
        for page in pages:
            open_inbox(page)
            page.on("response", lambda one: "/label" in one.url and statuses.append(one.status))
        for page in pages:
            page.evaluate(f"void (window.result = ({LABELLER})({TEAM_SECONDS}))")
        logs = [page.evaluate("result") for page in pages]
    presses = sorted((one for log in logs for one in log["presses"]), key=lambda one: one["at"])
    held = {(one.source, one.label) for one in model.examples() if one.id not in before}
    # From the nth key press, by anyone, until each tab counts n labelled items.
    delays = [
        next((at for at, count in log["counts"] if count >= n), math.inf) - press["at"]
        for log in logs
        for n, press in enumerate(presses[: len(held)], 1)
    ]
    return {
        "presses": len(presses),
        "lost": sum((one["source"], one["label"]) not in held for one in presses),
        "refused": sum(status != 200 for status in statuses),
        "offered_twice": len(presses) - len({one["source"] for one in presses}),
        "next item": summary([one["ms"] for one in presses]),
        "until every tab shows it": summary(delays),
    }


def team_photos(options):
    """Grocery's 1,215 training photos, with one catalogue picture of each product taught."""
    with tempfile.TemporaryDirectory() as folder:
        model = Classifier(Path(folder) / "m.ken", encoder="siglip2")
        model.learn(options.data / "grocery/catalogue")
        return team(model, options.data / "grocery/train")


def team_texts(options):
    """Banking77's 10,003 training queries, with its 3,080 test queries taught."""
    with tempfile.TemporaryDirectory() as folder:
        model = Classifier(Path(folder) / "m.ken", encoder="text")
        model.learn(options.data / "banking77/test.csv")
        return team(model, options.data / "banking77/train.csv")


if __name__ == "__main__":
    run_parts(__doc__, "page", large_model, inbox, team_photos, team_texts)
