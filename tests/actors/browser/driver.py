"""A user's Chromium with the real extension, and a caller of the browser tools through the whole product."""

import json
import re

from playwright.sync_api import expect

from teatro_actors.browser import planning, runner
from teatro_actors.browser.call import Call
from teatro_actors.browser.uploads import Folders
from teatro_core.messages.events import DecisionRequired, ToolResult
from teatro_lib.browser.pairing import extension_folder
from teatro_lib.secrets.excerpts import show
from tests.support.console import CHROMIUM, LIGHT
from tests.support.ports import free_port
from tests.support.stage import PATIENCE


def choose_port(stage):
    port = free_port()
    stage.home.mkdir(exist_ok=True)
    (stage.home / "config.json").write_text(json.dumps({"tools": {"browser": {"wsPort": port}}}))
    return port


class UsersBrowser:
    """Playwright plays the user here. Teatro reaches this browser through the extension alone."""

    def __init__(self, playwright, profile):
        self._playwright, self._profile = playwright, profile
        self.start()

    def start(self):
        self.context = self._playwright.chromium.launch_persistent_context(
            self._profile,
            executable_path=CHROMIUM,
            args=[*LIGHT, f"--load-extension={extension_folder()}"],
            ignore_default_args=["--disable-extensions"],
            no_viewport=True,
        )
        session = self.context.new_cdp_session(self.context.pages[0])  # Playwright would name downloads by their ids.
        session.send("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": f"{self._profile}/downloads"})
        self.context.on("dialog", lambda _: None)
        worker = (self.context.service_workers or [self.context.wait_for_event("serviceworker")])[0]
        self.popup_url = worker.url.replace("worker.js", "popup.html")
        self.popup = self.context.pages[0]

    def open_popup(self):
        if self.popup.url != self.popup_url:
            self.popup.goto(self.popup_url)
            expect(self.popup.get_by_role("status")).not_to_be_empty()
        self.popup.bring_to_front()
        return self.popup

    def pair(self, port, code):
        self.open_popup().get_by_label("Port").fill(str(port))
        self.popup.get_by_label("Code").fill(code)
        self.popup.get_by_role("button", name="Pair").click()

    def await_state(self, state):
        expect(self.open_popup().locator("body")).to_have_class(state, timeout=PATIENCE * 1000)

    def visit(self, url):
        page = self.context.new_page()
        page.goto(url)
        return page

    def close(self):
        self.context.close()


class Caller:
    """One session. `asked` holds the approvals of the latest call, which it gives unless `approves` is false.

    A call with `fails=None` may end either way. `meanwhile` runs while an approval waits.
    """

    def __init__(self, client, tool, session, **options):
        self.client, self.tool, self.options = client, tool, options | {"session": session}
        self.approves, self.asked, self.result, self.session = True, [], None, None
        self.meanwhile = lambda: None

    def __call__(self, action, fails=False, **arguments):
        return self.call(self.tool, fails, action=action, **arguments)

    def steps(self, *steps, fails=False):
        """Each step is its action and its arguments."""
        return self.call(self.tool, fails, steps=[{"action": action} | arguments for action, arguments in steps])

    def call(self, tool, fails=False, **arguments):
        self.session, self.asked = self.client.start_call(tool, arguments, **self.options), []
        for event in self.session:
            if isinstance(event, DecisionRequired):
                self.asked.append(event)
                self.meanwhile()
                self.session.approve(event, always=True) if self.approves else self.session.deny(event)
            elif isinstance(event, ToolResult):
                self.result = event
        assert fails in (None, self.result.error), self.result.content
        return self.result.content

    def leave(self):
        if self.session:
            self.session.leave()


async def perform(window, *steps):
    """Runs steps in a window of this process, with no gate. Returns the result's text, and whether it is an error."""
    folders = Folders("/", "/")
    intent = (await planning.inspect(window, steps, folders)).intent
    output = await runner.perform(Call(window, intent, folders, {}, PATIENCE * 1000, 0), steps)
    return "".join(show(excerpt, []) for excerpt in output.text), output.error


def ref(outline, name):
    found = re.search(rf'(?m)^(e[\d.e]+) .*"{name}"', outline)
    assert found, outline
    return found[1]
