"""The page's main path in a stock Firefox.

Playwright drives only its own build of Firefox, so this speaks Marionette, the WebDriver server
that is built into every Firefox.
"""

import json
import os
import shutil
import socket
import subprocess

import pytest

# It stands in for a file manager: a box in the browser's own window that offers a folder.
DRAG_SOURCE = """
const folder = Cc["@mozilla.org/file/local;1"].createInstance(Ci.nsIFile);
folder.initWithPath(arguments[0]);
const box = document.body.appendChild(document.createElement("div"));
Object.assign(box.style, { position: "fixed", zIndex: 9999, width: "99px", height: "40px" });
box.draggable = true;
box.addEventListener("dragstart", ({ dataTransfer }) => {
  dataTransfer.mozSetDataAt("application/x-moz-file", folder, 0);
});
const { x, y } = box.getBoundingClientRect();
const { screenX, screenY } = gBrowser.selectedBrowser;
return [[mozInnerScreenX + x + 9, mozInnerScreenY + y + 9], [screenX, screenY]];
"""


class Firefox:
    def __init__(self, connection, until):
        self.stream, self.until = connection.makefile("rwb"), until
        self.receive()
        self.ask("NewSession")

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def ask(self, command, family="WebDriver", **arguments):
        message = json.dumps([0, 1, f"{family}:{command}", arguments]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        *_, error, result = self.receive()
        assert error is None, error
        return result

    def find(self, path):
        (first, *_) = self.until(lambda: self.ask("FindElements", using="xpath", value=path))
        return next(iter(first.values()))

    def press(self, name):
        named = f"starts-with(., '{name}') or @aria-label='{name}'"
        self.ask("ElementClick", id=self.find(f"//*[self::button or self::a][{named}]"))

    def type(self, path, text):
        self.ask("ElementSendKeys", id=self.find(path), text=text)

    def give_files(self, name, *files):
        self.press(name)
        self.type("//input[@type='file']", "\n".join(map(str, files)))

    def shows(self, text, within="*"):
        self.find(f"//{within}[contains(., '{text}')]")


@pytest.fixture
def screen():
    """An X display in memory, since a headless Firefox has no drags."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool on the PATH")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1440x900x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        yield os.environ | {"DISPLAY": f":{int(process.stdout.readline())}"}
        process.terminate()


@pytest.fixture
def firefox(tmp_path, until, request):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on the PATH")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    environment = request.getfixturevalue("screen") if "screen" in request.fixturenames else None
    command = [program, "--marionette", "--no-remote", "--profile", profile]
    command.append("--remote-allow-system-access" if environment else "--headless")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, env=environment, **quiet)
    try:
        announced = profile / "MarionetteActivePort"
        port = until(lambda: announced.exists() and announced.read_text())
        with socket.create_connection(("127.0.0.1", int(port)), timeout=300) as connection:
            yield Firefox(connection, until)
    finally:
        process.kill()
        process.wait()


def test_teach_try_label_and_undo(firefox, live, model, photos):
    enter = "\ue007"
    firefox.ask("Navigate", url=live().url)
    # The system's file picker would otherwise open, and never close.
    firefox.ask("ExecuteScript", script="HTMLInputElement.prototype.click = () => {};", args=[])
    for total, label in [(4, "red"), (8, "blue")]:
        firefox.type("//input[@id='new-class']", label + enter)
        firefox.shows(label, "h2")
        firefox.give_files("Add photos", *sorted((photos / label).iterdir())[:4])
        firefox.shows(f"{total} photos", "header")
    firefox.find("//*[@id='examples']//li[4]//img")

    firefox.press("Try")
    firefox.find("//main[contains(@class, 'try')]")
    firefox.give_files("Try a photo", photos / "red/4.png")
    firefox.press("Teach as this: red")
    firefox.shows("Taught 4.png as “red”.")

    firefox.press("Inbox")
    firefox.give_files("Add photos or a zip", photos / "blue/5.png")
    firefox.find("//*[@id='card']//img")
    firefox.type("//section[@id='inbox']", "1")
    firefox.shows("Taught 5.png as “blue”.")
    assert model.classes == {"blue": 5, "red": 5}

    firefox.press("History")
    firefox.press(f"Undo change {model.history()[0].id}")
    firefox.shows("Undid this: Taught 5.png")
    assert model.classes == {"blue": 4, "red": 5}


def test_a_dropped_folder_is_read_to_its_end(screen, firefox, live, model, photos, until):
    for number in range(110):  # a browser may list a folder a hundred files at a time
        (photos / f"red/more-{number}.png").write_bytes(
            (photos / "red/0.png").read_bytes() + bytes(number + 1)
        )
    firefox.ask("Navigate", url=live().url)
    box = firefox.ask("GetElementRect", id=firefox.find("//*[@id='class-list']/h2"))
    firefox.ask("SetContext", "Marionette", value="chrome")
    start, (x, y) = firefox.ask("ExecuteScript", script=DRAG_SOURCE, args=[str(photos)])["value"]
    firefox.ask("SetContext", "Marionette", value="content")

    def mouse(*words):
        subprocess.run(["xdotool", *map(str, words), "sleep", "0.2"], env=screen, check=True)

    def is_over_the_zone():
        for step in (5, 15):
            mouse("mousemove", int(x + box["x"] + step), int(y + box["y"] + step))
        return firefox.ask("FindElements", using="css selector", value="#labelled-drop.over")

    mouse("mousemove", *map(int, start), "mousedown", 1)
    mouse("mousemove_relative", 20, 10)
    until(is_over_the_zone)
    mouse("mouseup", 1)
    firefox.shows("Taught 128 photos of “blue”, “green” and “red”.")
    assert (model.classes["red"], len(model.history())) == (116, 1)
