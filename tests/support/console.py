"""The console in a real Chromium."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# Without these, Chromium calls its maker's servers.
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Each window would load the pages of a toolbar that nobody sees, which doubles its CPU time. Only the last such switch
# counts, so this one repeats features that Playwright turns off.
LIGHT = [
    *QUIET,
    "--disable-gpu",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,"
    "LensOverlay,MediaRouter,PaintHolding,OptimizationHints,NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch",
]
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 844}


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=LIGHT)
        yield browser
        browser.close()


def sign_in(page, served):
    """By a pairing link, as a phone does."""
    page.goto(served.post("/v1/invitations")["link"])
    page.get_by_role("button", name="Mode: agent").wait_for()


def say(page, text):
    field = page.get_by_role("textbox", name="Message")
    field.fill(text)
    page.get_by_role("button", name="Send").click()
