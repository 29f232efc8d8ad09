"""Headless Chromium, driven through a pipe with its DevTools protocol."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND"),
    "--remote-debugging-pipe",
)


class Tab:
    def __init__(self, process):
        self.process, self.numbers, self.unread, self.events = process, count(), b"", []
        self.session = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = {"sessionId": self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def _next(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 300)[0], "Chromium does not answer"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has stopped"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        number = next(self.numbers)
        self.process.stdin.write(json.dumps({"id": number, "method": method, "params": params} | self.session).encode())
        self.process.stdin.write(b"\0")
        self.process.stdin.flush()
        while (answer := self._next()).get("id") != number:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, file, width, scheme="light"):
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=850, deviceScaleFactor=1, mobile=width < 600
        )
        self.call("Emulation.setTouchEmulationEnabled", enabled=width < 600)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=file.resolve().as_uri())
        while not self.heard("Page.loadEventFired"):
            self._next()

    def value(self, expression):
        """Of a JavaScript expression, once the page has settled. `one` and `all` find elements."""
        script = f"""(async (one, all) => {{
            await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
            return {expression};
        }})((each) => document.querySelector(each), (each) => [...document.querySelectorAll(each)])"""
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def swipe(self, selector, across, down):
        """With a finger, from the middle of an element."""
        self.value(f"one('{selector}').scrollIntoView({{block: 'center'}})")
        box = self.value(f"one('{selector}').getBoundingClientRect().toJSON()")
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for step in range(6):
            point = {"x": x + across * step / 5, "y": y + down * step / 5}
            self.call("Input.dispatchTouchEvent", type="touchMove" if step else "touchStart", touchPoints=[point])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])


@contextmanager
def browser(profile):
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium does not start as root without it.
    # Chromium reads commands from descriptor 3 and answers on descriptor 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", CHROMIUM, *_FLAGS, *as_root]
    with subprocess.Popen(
        [*command, f"--user-data-dir={profile}"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
