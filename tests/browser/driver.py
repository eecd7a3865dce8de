"""A workbench on loopback, and a headless Chromium tab on it."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

WAIT_MS = int(os.environ.get("CRANKSCOPE_TEST_WAIT_MS", 90_000))
TOKEN = secrets.token_urlsafe()
expect.set_options(timeout=WAIT_MS)


@contextmanager
def serving(workspace, *options, command=(sys.executable, "-m", "diag_core"), cwd=None):
    """Yield the address of a new server on ``workspace``."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments = ["serve", "--no-browser", "--port", port, "--workspace", workspace, *options]
    server = subprocess.Popen(
        [*command, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        cwd=cwd,
        env=os.environ | {"CRANKSCOPE_TOKEN": TOKEN},
    )
    try:
        while not _listening(port):
            assert server.poll() is None, "the server did not start"
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def chromium():
    """The Chromium on PATH or in CRANKSCOPE_CHROMIUM, else Playwright's own."""
    path = os.environ.get("CRANKSCOPE_CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


class Tab:
    """A Playwright page (``.page``) that knows how to wait for Streamlit."""

    def __init__(self, browser, address, theme="light", height=900):
        self.address = address
        self.page = browser.new_page(viewport={"width": 1366, "height": height}, color_scheme=theme)
        self.page.set_default_timeout(WAIT_MS)
        self.page.request.get(f"{address}/?token={TOKEN}", timeout=WAIT_MS)  # which leaves its cookie

    def open(self, path=""):
        self.page.goto(f"{self.address}/{path}")
        self.page.get_by_test_id("stHeading").first.wait_for()
        return self.settle()

    def settle(self):
        """Wait until the script has run and its widgets have loaded."""
        self.page.wait_for_timeout(400)
        expect(self.page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
        expect(self.page.get_by_test_id("stSkeleton")).to_have_count(0)
        return self

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name).first.click()
        return self.settle()

    def select(self, label, option):
        box = self.page.get_by_role("combobox", name=label).first
        box.click()
        box.fill(option)
        return self.click(option, role="option")

    def see(self, text):
        """Wait for a string or pattern to show, and return its element's text."""
        found = self.page.get_by_text(text).filter(visible=True).first
        expect(found).to_be_visible()
        return found.evaluate(
            "element => element.innerText ?? element.textContent"
        )  # a chart has only the last

    def download(self, button):
        """Click a download button, and return the path of the file."""
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=button).first.click()
        return download.value.path()

    def errors(self):
        alerts = self.page.locator("[data-testid=stAlertContentError], [data-testid=stException]")
        return alerts.all_inner_texts()

    def trace_names(self, chart=0):
        names = "n => document.querySelectorAll('.js-plotly-plot')[n]?.data?.map(trace => trace.name)"
        return self.page.wait_for_function(names, arg=chart).json_value()
