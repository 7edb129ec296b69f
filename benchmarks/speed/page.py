"""How quickly the page answers in Chromium, against a server that this script starts."""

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


@contextmanager
def tab(model, *options):
    with server(model, *options) as (port, _), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(3_600_000)
        page.add_init_script(TIMER)
        page.goto(f"http://127.0.0.1:{port}")
        yield page
        browser.close()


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
        with tab(path) as page:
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
        with tab(model.path, "--inbox", options.data / "grocery/train") as page:
            page.click("nav a[href='#inbox']")
            page.wait_for_selector("#inbox-counts:not(:has-text('still to read'))")
            page.reload()
            page.wait_for_selector("#card img")
            times = []
            for _ in range(LABELS):
                page.wait_for_timeout(PAUSE_MS)
                times.append(page.evaluate(step))
            page.wait_for_selector(f"#inbox-counts:has-text(' {LABELS} labelled')")
    return {"labels": LABELS, "pause_ms": PAUSE_MS, **summary(times)}


if __name__ == "__main__":
    run_parts(__doc__, "page", large_model, inbox)
