"""The page's main path in a stock Firefox.

Playwright drives only its own build of Firefox, so this speaks Marionette, the WebDriver server
that is built into every Firefox.
"""

import json
import shutil
import socket
import subprocess

import pytest


class Firefox:
    def __init__(self, connection, until):
        self.stream, self.until = connection.makefile("rwb"), until
        self.receive()
        self.ask("NewSession")

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def ask(self, command, **arguments):
        message = json.dumps([0, 1, f"WebDriver:{command}", arguments]).encode()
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
def firefox(tmp_path, until):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs Firefox on the PATH")
    (profile := tmp_path / "profile").mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);')
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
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
