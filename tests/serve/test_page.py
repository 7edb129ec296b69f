"""The page, in Chromium."""

import ast
import csv
import re
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from everken import UNKNOWN, Classifier, EverkenWarning, Text
from everken.embed import choice
from everken.errors import option
from everken.inference import predict
from everken.serve import starting
from everken.serve.lessons import Uploads
from everken.serve.routes import quality
from everken.tune.results import Tuning

PHONE = {"viewport": {"width": 360, "height": 740}}


def button(page, name):
    return page.get_by_role("button", name=name, exact=isinstance(name, str))


def press(page, name):
    button(page, name).first.click()


def give_files(page, name, files):
    with page.expect_file_chooser() as chooser:
        press(page, name)
    chooser.value.set_files(files)


def go_to(page, view):
    page.locator(f"nav a[href='#{view}']").click()


def open_class(page, label):
    page.locator("#classes").get_by_title(label, exact=True).click()


def create_class(page, label):
    page.get_by_label("New class name").fill(label)
    page.keyboard.press("Enter")
    expect(page.locator("#class-title")).to_have_text(label)


def says(page, text):
    expect(page.locator("#notices")).to_contain_text(text)


def holds(page, text):
    expect(page.locator("#summary")).to_contain_text(text)


def teach_try_and_label(page, model, photos):
    """The main path, from an empty model."""
    expect(page.get_by_text("This model has no classes yet")).to_be_visible()
    for total, label in [(4, "red"), (8, "blue")]:
        create_class(page, label)
        give_files(page, "Add photos", sorted((photos / label).iterdir())[:4])
        holds(page, f"{total} photos")
    expect(page.locator("#examples img")).to_have_count(4)

    give_files(page, "Try a photo", photos / "red/4.png")
    expect(page.locator("#candidates li").first).to_contain_text("red")
    press(page, "Teach as this: blue")
    says(page, "Taught 4.png as “blue”.")
    press(page, "Move here: red")
    says(page, "Moved 4.png from “blue” to “red”.")

    go_to(page, "inbox")
    give_files(page, "Add photos or a zip", photos / "blue/5.png")
    expect(page.locator("#card img")).to_be_visible()
    page.keyboard.press("1")
    says(page, "Taught 5.png as “blue”.")
    assert model.classes == {"blue": 5, "red": 5}

    go_to(page, "history")
    press(page, f"Undo change {model.history()[0].id}")
    holds(page, "9 photos")


@pytest.fixture
def taught(model, photos):
    model.learn([photos / "red", photos / "blue"])
    return model


@pytest.fixture
def nginx(tmp_path, until):
    """Start the proxy that the manual shows, in front of a port, and give its address."""
    if not (program := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("needs nginx")
    manual = (Path(__file__).parents[2] / "docs/how-to/serve.md").read_text()
    pem, processes = tmp_path / "both.pem", []
    keys = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=x -keyout {pem} -out {pem}"
    subprocess.run(keys.split(), check=True, capture_output=True)

    def listening(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def nginx(behind):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        server = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
        server = server.replace("443", f"127.0.0.1:{port}").replace(":8000", f":{behind}")
        server = re.sub(r"/etc/ssl/shop\.\w+", str(pem), server)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {tmp_path / kind};" for kind in kinds)
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/pid; events {{}}"
            f"http {{ access_log off; {folders} {server} }}"
        )
        processes.append(subprocess.Popen([program, "-e", "stderr", "-c", tmp_path / "nginx.conf"]))
        until(lambda: listening(port))
        return f"https://127.0.0.1:{port}/shop/"

    yield nginx
    for process in processes:
        process.kill()
        process.wait()


def test_the_main_path_behind_the_documented_proxy(new_tab, live, nginx, model, photos, axe):
    page, server = new_tab(ignore_https_errors=True), live(token="sésame")
    page.goto(nginx(server.port))
    for typed in ("wrong", "sésame"):
        page.get_by_label("Token").fill(typed)
        page.keyboard.press("Enter")
        if typed == "wrong":
            expect(page.get_by_text("did not accept that token")).to_be_visible()
            assert axe(page) == []
    teach_try_and_label(page, model, photos)
    with page.expect_download() as download:
        press(page, "Download model")
    assert Classifier(download.value.path()).classes == model.classes

    server.stop()
    expect(page.locator("#offline")).to_be_visible()
    assert axe(page) == []
    server.start()
    expect(page.locator("#history")).to_be_visible()
    press(page, "Sign out")
    page.reload()
    expect(page.locator("#signed-out")).to_be_visible()


def test_a_new_model_starts_from_names_alone(page, live, photos, axe, monkeypatch):
    monkeypatch.setattr(starting, "ENCODER_FOR", {"things": "named-colours", "text": "words"})
    monkeypatch.setattr(starting, "download_progress", lambda name: (20_000_000, 90_000_000))
    identify, downloaded = choice.identify, threading.Event()
    monkeypatch.setattr(
        choice, "identify", lambda *a, **k: downloaded.wait(600) and identify(*a, **k)
    )
    page.goto(live(encoder=None).url)
    expect(button(page, re.compile("Photos of things"))).to_contain_text("70 MB to download")
    assert axe(page) == []
    press(page, re.compile("Photos of things"))
    expect(page.locator("#start")).to_contain_text("Downloaded 20 MB of 90 MB")
    downloaded.set()
    for label in ("red", "blue"):
        create_class(page, label)
    Image.open(photos / "blue/0.png").save(tiff := photos / "blue.tiff")
    give_files(page, "Try a photo", tiff)
    expect(page.locator("#candidates li").first).to_contain_text("blue")
    expect(page.locator("#tried img")).to_have_js_property("naturalWidth", 28)


def test_a_render_just_after_a_click_on_a_tab_does_not_undo_it(page, live):
    page.goto(live().url)
    expect(page.get_by_role("link", name="History")).to_be_visible()
    page.evaluate("""async () => {
        const address = performance.getEntries().find((one) => one.name.endsWith("/state.js")).name;
        const { update } = await import(address);
        update();
        document.querySelector("a[href='#history']").click();
    }""")
    expect(page.locator("#history")).to_be_visible()


def test_an_upload_accounts_for_every_file_and_is_one_change(page, live, model, photos):
    (photos / "red/notes.doc").write_text("not a photo")
    (photos / "green/bad.jpg").write_text("nor this")
    shutil.copy(photos / "red/0.png", photos / "loose.png")
    page.goto(live().url)
    page.route("**/v1/lessons/*/1?*", lambda route: route.abort(), times=1)
    give_files(page, "Choose a folder", photos)
    says(page, "8 of 20 files sent. Nothing is taught until all are. The server did not answer.")
    press(page, "Cancel")
    says(page, "Cancelled. Nothing was taught from photos.")

    page.evaluate("""() => {
        const real = fetch;
        window.fetch = async (address, options) => {
            const response = await real(address, options);
            if (!address.includes("/1?")) return response;
            window.fetch = real;
            throw new TypeError("the answer is lost");
        };
    }""")
    give_files(page, "Choose a folder", photos)
    press(page, "Retry")
    says(page, "Taught 18 photos of “blue”, “green” and “red”.")
    expect(page.locator("#uploads")).to_contain_text("3 left out")
    assert [change.summary[:18] for change in model.history()] == ["Taught 18 examples"]

    open_class(page, "red")
    page.route("**/v1/lessons/**", lambda route: None, times=1)
    give_files(page, "Add photos", photos / "blue/0.png")
    expect(button(page, "Cancel")).to_be_visible()
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    page.unroute_all(behavior="ignoreErrors")
    for line in (
        "photos/green/bad.jpg: not a photo",
        "notes.doc",
        "loose.png: has no label; drop it on its class",
        "closed before this was confirmed",
    ):
        expect(page.locator("#uploads")).to_contain_text(line)
    expect(page.locator("#class-title")).to_have_text("red")
    page.keyboard.press("u")
    holds(page, "0 photos")
    expect(page.locator("#uploads")).to_contain_text("Undone: Taught 18 photos")
    press(page, "Redo")
    holds(page, "3 classes · 18 photos")


def test_nothing_is_redirected_when_a_class_changes(page, live, taught, photos, monkeypatch):
    leave, receive = threading.Event(), Uploads.receive

    def slowly(*given):
        leave.wait(180)
        return receive(*given)

    monkeypatch.setattr(Uploads, "receive", slowly)
    page.goto(live().url)
    open_class(page, "red")
    button(page, "Forget 0.png").dblclick()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    give_files(page, "Add photos", sorted((photos / "green").iterdir()))
    expect(button(page, "Cancel")).to_be_visible()
    taught.rename("red", "crimson")
    taught.rename("blue", "red")  # so the label is there again, on another class
    leave.set()
    says(page, "Nothing was taught from 0.png and 5 more")
    expect(page.locator("#class-title")).to_have_text("“red” has been renamed or removed")
    taught.undo()
    assert taught.classes == {"blue": 6, "crimson": 6}

    open_class(page, "blue")
    press(page, "Rename")
    page.keyboard.type(hostile := "<img src=x onerror=alert(1)>")
    page.keyboard.press("Enter")
    expect(page.locator("#class-title")).to_have_text(hostile)
    assert page.locator("img[src=x]").count() == 0


def drop(page, selector, *files):
    box = page.locator(selector).bounding_box()
    drag = {"x": box["x"] + 9, "y": box["y"] + 9}
    drag["data"] = {"items": [], "files": list(map(str, files)), "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, **drag})


@pytest.mark.parametrize("zipped", [False, True])
def test_class_folders_dropped_on_one_class_raise_a_question(page, live, taught, photos, zipped):
    page.goto(live().url)
    open_class(page, "red")
    drop(page, "#class-title", shutil.make_archive(photos, "zip", photos) if zipped else photos)
    press(page, "As 3 classes")
    says(page, "Taught 18 photos of “blue”, “green” and “red”.6 were new.")
    assert taught.classes == {"blue": 6, "green": 6, "red": 6}


@pytest.mark.filterwarnings("ignore:.*cannot be a folder's name")
def test_a_sorted_folder_teaches_only_its_classes(page, live, model, photos, tmp_path):
    model.learn(sorted(photos.glob("red/*"))[:5], "red: ripe")
    model.learn(sorted(photos.glob("blue/*"))[:5], "blue")
    sorting = model.sort(photos, out=(out := tmp_path / "sorted"))
    assert sum(sorting.classes.values()) == 12
    page.goto(live().url)
    give_files(page, "Choose a folder", out)
    says(page, "Taught 12 photos of “blue” and “red: ripe”.2 were new.")
    expect(page.locator("#uploads")).to_contain_text("that sort set aside")
    assert model.classes == {"blue": 6, "red: ripe": 6}


def test_deleting_a_class_erases_what_was_confirmed_and_says_what_else_went(
    page, live, taught, photos
):
    page.goto(url := live().url)
    photo = {
        "name": "0.png",
        "mimeType": "image/png",
        "buffer": (photos / "red/0.png").read_bytes(),
    }
    assert page.request.post(f"{url}/v1/inbox", multipart={"files": photo}).ok
    open_class(page, "red")
    press(page, "Delete class")
    expect(page.locator("#question")).to_have_text(
        "Delete “red” and forget its 6 photos? This also erases 1 item of the inbox. "
        "It cannot be undone."
    )
    taught.relabel(taught.examples("red")[-1].id, "blue")
    taught.learn(photos / "green/0.png", "red")
    press(page, "Delete")
    says(page, "what this would erase has changed")
    holds(page, "13 photos")
    press(page, "Delete class")
    press(page, "Delete")
    says(page, "Deleted “red” and forgot its 6 photos.Also erased 1 item of the inbox.")
    assert taught.classes == {"blue": 7}


@pytest.mark.parametrize("chromium", ["chromium"], indirect=True)  # the shell has no camera
def test_a_refused_a_held_and_an_unplugged_camera(page, live, taught):
    page.add_init_script("""{
        const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        window.tracks = [];
        navigator.mediaDevices.getUserMedia = async (wanted) => {
            const stream = await open(wanted);
            tracks.push(...stream.getTracks());
            return stream;
        };
    }""")
    page.goto(live().url)
    press(page, "Start camera")
    expect(page.locator("#camera-bar")).to_contain_text("The camera was refused")

    page.context.grant_permissions(["camera"])
    page.route("**/v1/verdict?*", lambda route: route.abort(), times=1)
    button(page, "Start camera").dblclick()
    expect(page.locator("#live #verdict")).to_be_visible()
    expect(page.locator("#live #candidates button")).to_have_count(0)
    with page.expect_response(lambda response: "verdict" in response.url):
        press(page, "Hold this frame")
    expect(page.locator("#tried .held")).to_contain_text("Held frame")
    expect(page.locator("#try video")).to_have_count(0)
    press(page, "Teach as this: red")
    holds(page, "13 photos")
    press(page, "Stop camera")
    assert page.evaluate("tracks.map((track) => track.readyState)") == ["ended"]

    open_class(page, "blue")
    press(page, "Start camera")
    expect(button(page, "Capture")).to_be_focused()
    with page.expect_response("**/v1/learn?*"):
        button(page, "Capture").click(click_count=1)
    with page.expect_response("**/v1/learn?*"):
        button(page, "Capture").dispatch_event("click", {"detail": 2})
    page.set_viewport_size(PHONE["viewport"])  # which hides Try, so no frame may go there
    page.evaluate("async () => (await import('./page/state.js')).update({ verdict: null })")
    frames = []
    page.on("request", lambda request: "verdict" in request.url and frames.append(request))
    for _ in range(2):
        with page.expect_response("**/v1/state?*"):
            pass
    assert frames == []
    page.evaluate("tracks[1].stop()")
    press(page, "Capture")
    expect(page.locator("#camera-bar")).to_contain_text("The camera was disconnected")
    assert [change.kind for change in taught.history()] == ["lesson"] * 4


def tab_to(page, name):
    """Press Tab until the control of that name has the focus."""
    names = """() => {
        const node = document.activeElement;
        return node.matches("a, button, input, textarea") ? node.ariaLabel ?? node.textContent : "";
    }"""
    for _ in range(80):
        if page.evaluate(names).startswith(name):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {name}")


def test_a_text_model_by_keyboard_alone_on_a_dark_phone(new_tab, live, tmp_path, axe):
    texts = [f"{topic} {word}" for topic in ("lost my card", "refund the money") for word in "abcd"]
    (pile := tmp_path / "pile.csv").write_text("\n".join(["text", *texts]))
    page, keys = (page := new_tab(color_scheme="dark", **PHONE)), page.keyboard

    def enter(name, typed=""):
        tab_to(page, name)
        keys.type(typed)
        keys.press("Enter")

    page.goto(live(encoder="words").url)
    holds(page, "0 texts")
    enter("New class name", "Lost-Card")
    expect(page.locator("#class-title")).to_be_visible()
    enter("An example of this class", "lost my card today")
    expect(page.locator("#examples")).to_contain_text("lost my card today")
    enter("Inbox")
    expect(page.locator("#inbox")).to_be_visible()
    with page.expect_file_chooser() as chooser:
        enter("Add a file")
    chooser.value.set_files(pile)
    expect(button(page, "Add")).to_be_focused()
    assert axe(page) == []
    keys.press("Enter")
    expect(page.locator("#inbox-counts")).to_contain_text("8 waiting")
    for number in range(1, 5):
        shown = page.locator("#card .picture").inner_text()
        keys.press("/")
        keys.type("lost card" if "card" in shown else "refund")
        if number == 1:
            assert axe(page) == []
        keys.press("Enter")
        expect(page.locator("#inbox-counts")).to_contain_text(f"{number} labelled")
    keys.press("u")
    expect(page.locator("#card .picture")).to_have_text(shown)
    keys.press("s")
    expect(page.locator("#inbox-counts")).to_have_text("4 waiting · 3 labelled · 1 skipped")
    assert axe(page) == []
    with page.expect_download() as download:
        enter("Download pile.csv")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["text"] for row in rows] == texts
    enter("Try")
    expect(page.locator("#try")).to_be_visible()
    enter("A text to try", "lost my card again")
    expect(page.locator("#tried")).to_contain_text("Lost-Card")
    enter("Teach as this: Lost-Card")
    says(page, "Taught “lost my card again” as “Lost-Card”.")
    assert "photo" not in page.inner_text("body")
    examples = Classifier(tmp_path / "m.ken").examples()
    assert [("card" in one.text) == (one.label == "Lost-Card") for one in examples] == [True] * 5


@pytest.mark.parametrize("look", [{}, {"color_scheme": "dark", **PHONE}], ids=["wide", "phone"])
def test_groups_and_the_audit_and_every_view_passes_axe(new_tab, live, taught, photos, axe, look):
    def sound(view):
        assert axe(page) == [], view
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), view

    odd = [one.id for one in taught.examples("red")[:1] + taught.examples("blue")[:1]]
    taught.relabel(odd[0], "blue")
    taught.relabel(odd[1], "red")
    page = new_tab(**look)
    page.goto((url := live(picture_folders=[photos]).url) + "/#quality")
    expect(page.locator("#suspects img")).to_have_count(2)
    expect(page.locator("#accuracy")).to_contain_text("83% of 6")
    expect(page.locator("#publish")).to_be_visible()
    sound("quality")
    press(page, "Move to “red”")
    expect(page.locator("#suspects")).to_contain_text("0.png is now taught as “red”.")
    page.keyboard.press("u")
    press(page, "Move to “red”")
    expect(page.locator("#suspects")).to_contain_text("is now taught as “red”.")
    press(page, "This one is right")
    says(page, "Dismissed")
    assert (taught.classes, taught.audit().suspects) == ({"blue": 5, "red": 7}, [])

    go_to(page, "inbox")
    give_files(page, "Add a folder", photos / "green")
    expect(page.locator("#inbox-counts")).to_contain_text("6 waiting")
    expect(page.locator("#card img")).to_be_visible()
    sound("cards")
    press(page, "In groups")
    page.get_by_label("0.png").and_(page.get_by_role("checkbox")).uncheck()
    sound("groups")
    press(page, "Name 5…")
    page.keyboard.type("green\n")
    says(page, "Taught 5 photos as “green”.")
    expect(page.locator("#groups")).to_contain_text("1 photo turned down as “green”.")

    go_to(page, "classes")
    open_class(page, "green")
    expect(page.locator("#class-title")).to_be_in_viewport()
    expect(page.locator("#examples img")).to_have_count(5)
    sound("class")
    go_to(page, "try")
    give_files(page, "Try a photo", photos / "green/0.png")
    expect(page.locator("#verdict")).to_be_in_viewport()
    sound("try")
    go_to(page, "history")
    expect(page.locator("#history li").first).to_be_visible()
    sound("history")
    if look:
        page.goto(f"{url}/docs")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_long_lists_hold_only_what_is_in_view(page, live, tmp_path):
    labels = [f"Crème-{number:04}" for number in range(1000)] + ["Crème-0987"] * 4999
    Classifier(tmp_path / "m.ken").learn(np.random.default_rng(0).normal(size=(5999, 32)), labels)
    page.goto(live(encoder=None, read_only=True, show_examples=True).url)
    page.get_by_label("Find a class").press_sequentially("creme 0987")
    page.keyboard.press("Enter")
    expect(page.locator("#examples")).to_contain_text("[987]")
    page.locator("#examples").evaluate("(list) => list.scrollTo(0, list.scrollHeight)")
    expect(page.locator("#examples")).to_contain_text("[5998]")
    page.get_by_label("Find a class").fill("")
    expect(page.locator("#classes").get_by_title("Crème-0987")).to_be_in_viewport()
    expect(page.locator("#classes")).to_contain_text("Crème-0986")
    assert page.locator("li").count() < 200
    expect(button(page, "Delete class")).to_have_count(0)


@pytest.mark.parametrize("look", [{}, {"color_scheme": "dark", **PHONE}], ids=["wide", "phone"])
def test_a_visitor_tries_photos_behind_the_documented_proxy(
    new_tab, live, nginx, taught, photos, axe, look
):
    page, answers = new_tab(ignore_https_errors=True, **look), []
    page.on("response", lambda response: answers.append(response.status))
    page.goto(nginx(live(read_only=True).port) + "#history")
    expect(page.locator("#names li")).to_have_text(["blue", "red"])
    page.evaluate("location.hash = 'quality'")
    give_files(page, "Try a photo", photos / "red/0.png")
    expect(page.locator("#candidates li").first).to_contain_text("red")
    expect(page.locator("#tried img")).to_have_js_property("naturalWidth", 28)
    expect(page.get_by_role("button")).to_have_text(["Try a photo", "Start camera", "Clear"])
    assert "Taught as" not in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert (axe(page), set(answers)) == ([], {200})


def test_the_base_install_serves_the_page(page, serve, base_python, tmp_path):
    page.goto(url := serve(tmp_path / "m.ken", python=base_python)[0])
    expect(page.locator("#start .choice")).to_have_count(4)
    for route in ("docs", "metrics", "healthz"):
        assert page.request.get(f"{url}/{route}").ok


def test_try_says_unsure_and_marks_the_deciding_window(page, live, tmp_path, monkeypatch):
    model = Classifier(tmp_path / "m.ken", encoder="words")
    model.learn([Text(f"{word} {word} {n}", word) for word in ("card", "fee") for n in range(9)])
    model.learn([Text(f"rain {n}") for n in range(3)], UNKNOWN)
    with pytest.warns(EverkenWarning, match="answers nothing"):
        model.require(0.99)
    page.goto(live(encoder="words").url)
    holds(page, "2 classes · 18 texts · 3 strangers")
    decided = predict.deciding
    monkeypatch.setattr(
        predict, "deciding", lambda *given: decided(*given)._replace(places=[(2, 11)])
    )
    page.get_by_label("A text to try").fill("😀 card card card card card card")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_have_text("Unsure")
    expect(page.locator("#tried mark")).to_have_text("card card")


def fill_inbox(page, url, files):
    for file in files:
        photo = {"name": file.name, "mimeType": "image/png", "buffer": file.read_bytes()}
        assert page.request.post(f"{url}/v1/inbox", multipart={"files": photo}).ok


def test_two_people_share_the_inbox_and_settle_a_conflict(new_tab, live, taught, photos, axe):
    first, second, url = new_tab(), new_tab(), live().url
    fill_inbox(first, url, sorted(photos.glob("green/*")))
    first.goto(f"{url}/#inbox")
    press(first, "Your name…")
    first.keyboard.type("Früh-Schicht <b>\n")
    name = first.locator("#card [role=img]").get_attribute("aria-label")
    expect(first.locator("#inbox-counts")).to_have_text("6 waiting · 0 labelled")
    second.goto(f"{url}/#inbox")
    theirs = second.locator("#card [role=img]").get_attribute("aria-label")
    assert theirs != name

    first.get_by_role("link", name="Try").click()
    give_files(first, "Try a photo", photos / "green" / theirs)
    press(first, "Teach as this: red")
    expect(first.locator("#verdict")).to_have_text("Taught as “red”")
    expect(second.locator("#card")).to_contain_text("Früh-Schicht <b> has labelled this “red”.")
    second.keyboard.press("/")
    second.keyboard.type("gre\u0301en\n")
    says(second, f"Früh-Schicht <b> labelled {theirs} “red”. You chose “gréen”.")
    assert axe(second) == []
    second.reload()
    press(second, "Change to “gréen”")
    expect(first.locator("#verdict")).to_have_text("Taught as “gréen”")
    says(first, "It has been moved or renamed since.")
    go_to(first, "history")
    expect(first.locator("#history li").nth(1)).to_contain_text("Früh-Schicht <b>")


def test_u_takes_back_the_last_action_of_any_kind_and_no_other(page, live, taught, photos):
    def card():
        return page.locator("#card [role=img]").get_attribute("aria-label")

    def shows(name):
        expect(page.locator("#card [role=img]")).to_have_attribute("aria-label", name)

    fill_inbox(page, url := live().url, sorted(photos.glob("green/*")))
    page.goto(f"{url}/#inbox")
    expect(page.locator("#inbox-counts")).to_have_text("6 waiting · 0 labelled")
    stranger = card()
    page.keyboard.press("n")
    says(page, f"Taught {stranger} as none of these.")
    skipped = card()
    page.keyboard.press("s")
    says(page, f"Skipped {skipped}.")
    page.route("**/v1/inbox/label?*", lambda route: route.abort(), times=1)
    page.keyboard.press("1")
    says(page, "No answer")
    page.keyboard.press("u")
    says(page, "Your last action left nothing to undo.")
    page.reload()
    expect(page.locator("#undo-last")).to_contain_text(f"Undo: Skipped {skipped}.")
    page.keyboard.press("u")
    shows(skipped)
    assert taught.classes[UNKNOWN] == 1
    page.keyboard.press("u")
    shows(stranger)
    says(page, f"Undone: Taught {stranger} as none of these.")
    assert taught.classes == {"blue": 6, "red": 6}

    page.keyboard.press("s")
    page.keyboard.press("n")
    holds(page, "1 stranger")
    taught.undo()
    expect(page.locator("#undo-last")).to_contain_text(f"Undo: Skipped {stranger}.")
    page.keyboard.press("u")
    shows(stranger)


def test_a_swapped_model_gets_nothing_that_was_meant_for_the_last(page, live, taught, photos):
    other = Classifier(taught.path.with_name("other.ken"), encoder="colours")
    other.learn(photos / "green")
    page.goto(live().url)
    open_class(page, "red")
    page.route("**/v1/lessons/**", lambda route: route.abort(), times=1)
    give_files(page, "Add photos", photos / "green/0.png")
    expect(button(page, "Retry")).to_be_visible()
    other.path.replace(taught.path)
    says(page, "Another model, or an earlier copy")
    expect(button(page, "Retry")).to_have_count(0)
    expect(page.locator("#class-title")).to_have_count(0)
    page.keyboard.press("u")
    says(page, "nothing left to undo")
    assert len(taught.history()) == 1

    taught.save(other.path)
    create_class(page, "later")
    other.path.replace(taught.path)
    says(page, "Another model, or an earlier copy")


def test_a_ticket_export_is_asked_about_and_a_failed_text_stays_typed(page, live, tmp_path):
    rows = ["Subject,Description,Queue,Priority", "card,lost it,cards,low", "fee,why,fees,high"]
    (table := tmp_path / "tickets.csv").write_text("\n".join(rows))
    page.goto(live(encoder="words").url)
    drop(page, "#class-list h2", table)
    expect(page.locator("#question")).to_have_text("Which columns of tickets.csv should be read?")
    expect(page.locator("dialog td").first).to_have_text("card")
    expect(button(page, "Teach")).to_be_disabled()
    page.get_by_label("Column of labels").select_option("Queue")
    press(page, "Teach")
    says(page, "Taught 2 texts of “cards” and “fees”.")
    model = Classifier(tmp_path / "m.ken")
    assert [one.text for one in model.examples()] == ["card\nlost it", "fee\nwhy"]
    assert model.info()["columns"] == {"text": ["Subject", "Description"], "label": ["Queue"]}

    open_class(page, "fees")
    page.route("**/v1/learn?*", lambda route: route.abort(), times=1)
    (field := page.get_by_label("An example of this class")).fill("too\ndear")
    page.keyboard.press("Enter")
    says(page, "No answer")
    expect(field).to_have_value("too\ndear")
    press(page, "Merge")
    page.keyboard.press("Enter")
    says(page, "Merged “fees” into “cards”.")


def test_back_stays_on_the_site_and_try_takes_every_photo(new_tab, live, taught, photos):
    page = new_tab(**PHONE)
    page.goto(live().url)
    open_class(page, "red")
    page.go_back()
    expect(page.locator("#class-list")).to_be_visible()
    go_to(page, "quality")
    page.locator("#accuracy button").first.click()
    expect(page.locator(".grey-hint")).to_contain_text("--pictures")
    expect(page.locator(".grey-hint")).to_be_visible()
    page.go_back()
    expect(page.locator("#by-class")).to_be_visible()
    go_to(page, "try")
    expect(page.locator("#try")).to_be_visible()
    drop(page, "h1", photos / "green/0.png", photos / "blue/0.png")
    press(page, "Next photo (1 more)")
    expect(page.locator("#verdict")).to_have_text("Taught as “blue”")


def test_quality_sets_a_precision_tunes_and_publishes(page, live, tmp_path, monkeypatch):
    rng, words = np.random.default_rng(0), [f"w{number}" for number in range(40)]
    texts = [Text(f"{c} {' '.join(rng.choice(words, 4))}", c) for c in ("card", "fee") * 150]
    (model := Classifier(tmp_path / "m.ken", encoder="words")).learn(texts)
    finish = threading.Event()

    def tune(self, progress, **_):
        progress("training", 0.4)
        finish.wait(180)
        return Tuning(False, 0.9, 0.885, 1.0, 1.1, 240, 60, 9, None)

    monkeypatch.setattr(Classifier, "tune", tune)
    monkeypatch.setattr(quality, "can_be_tuned", lambda spec: True)
    page.route("**/v1/audit?*", lambda route: route.abort(), times=1)
    page.goto(live(encoder="words").url + "/#quality")
    expect(page.locator("#check")).to_contain_text("The check failed.")
    press(page, "Check again")
    expect(page.locator("#curve circle")).to_have_count(8)
    page.get_by_role("slider").fill("2")
    press(page, "Require 80%")
    expect(page.locator("#precision")).to_contain_text("The model now requires 80%.")
    answered = f"It would answer {model.requirement().answered:.0%} of held-out texts."
    expect(page.locator("#precision")).to_contain_text(answered)
    press(page, "Tune")
    expect(page.locator("#tuning progress")).to_have_js_property("value", 0.4)
    finish.set()
    expect(page.locator("#tuning")).to_contain_text("90.0% right before and 88.5% after, on 60")
    with page.expect_download() as download:
        press(page, "Publish")
    assert download.value.suggested_filename == "m-published.ken"
    published = Classifier(download.value.path(), encoder="words")
    assert published.info()["published"] and b"w17" not in download.value.path().read_bytes()
    assert published.predict("card w1") == model.predict("card w1")


def test_a_first_download_that_fails_says_why_and_can_be_tried_again(page, live, monkeypatch):
    monkeypatch.setattr(starting, "ENCODER_FOR", {"languages": "multilingual"})
    monkeypatch.setattr(starting, "download_progress", lambda name: (0, 480_000_000))
    page.goto(live(encoder=None).url)
    press(page, re.compile("Text in other languages"))  # tests without data reach no Hub
    expect(page.get_by_role("alert").first).to_contain_text("cannot download")
    assert "`" not in page.inner_text("body")
    starting.ENCODER_FOR["languages"] = "words"
    press(page, re.compile("Text in other languages"))
    holds(page, "0 texts")


def test_no_advice_of_the_server_names_an_option_once_the_page_has_worded_it(page, live):
    """Every message of the source that has one, with the rest of its values filled in."""
    source, messages = Path(starting.__file__).parents[1], []
    reached = ("sources", "tune", "embed/job", "embed/lang", "model/teach", "model/edit")
    for file in source.rglob("*.py"):
        if file.relative_to(source).as_posix().startswith(reached):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                if isinstance(node, ast.JoinedStr) and "option(" in ast.unparse(node):
                    messages.append("".join(map(filled_in, node.values)))
    page.goto(live().url)
    worded = page.evaluate(
        "async (all) => all.map((await import('./page/words.js')).plain)", messages
    )
    assert len(messages) > 20
    # The page offers only positive minutes.
    assert [one for one in worded if "option" in one and "positive" not in one] == []


def filled_in(part):
    if isinstance(part, ast.Constant):
        return part.value
    named = re.search(r"option\('(\w+)'\)", ast.unparse(part))
    return option(named[1]) if named else "X"


def test_forget_the_second_never_takes_the_last_copy(page, live, taught, photos):
    copy = (photos / "red/0.png").read_bytes() + b"again"
    taught.learn([copy], "red", sources=["again.png"])
    (pair,) = taught.audit().duplicates
    page.goto(live().url + "/#quality")
    press(page, "Forget the second")
    expect(page.get_by_role("dialog")).to_be_visible()
    taught.forget(examples=[pair.first.id])
    press(page, "Forget")
    says(page, "has been removed meanwhile")
    assert pair.second.id in [one.id for one in taught.examples()]
