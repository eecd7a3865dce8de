"""A server for one user opens only with the secret in its link."""

import os
import re
import socket
import subprocess
import sys
import time

from playwright.sync_api import expect

from tests.browser.driver import TOKEN


def test_without_the_token_nothing_is_served_and_the_form_lets_its_owner_in(browser, demo_server):
    page = browser.new_page()
    for path in ("", "Records?token=guess", "media/a.csv", "_stcore/upload_file/a/b", "_stcore/host-config"):
        assert page.request.get(f"{demo_server}/{path}").status == 403
    page.goto(f"{demo_server}/Train")
    opens = """address => new Promise(done => {
        const socket = new WebSocket(address);
        socket.onopen = () => done(true);
        socket.onerror = () => done(false);
    })"""
    stream = f"{demo_server.replace('http', 'ws')}/_stcore/stream"
    assert not page.evaluate(opens, stream)
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Open").click()
    expect(page.get_by_role("heading", name="Train")).to_be_visible()
    assert "token" not in page.url and page.evaluate(opens, stream)
    page.close()


def test_the_opened_link_works_once_and_the_printed_one_always(browser, tmp_path):
    opened = tmp_path / "opened"
    (script := tmp_path / "browser.py").write_text(
        f"import sys; open({str(opened)!r}, 'w').write(sys.argv[1])"
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "diag_core", "serve", "--port", str(port)]
    environment = os.environ | {"BROWSER": f"{sys.executable} {script} %s"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            printed = next(
                found[0] for line in server.stdout if (found := re.search(r"http\S+token=\S+", line))
            )
            deadline = time.monotonic() + 60
            while not (opened.exists() and opened.read_text()) and time.monotonic() < deadline:
                time.sleep(0.05)
            statuses = []
            for link in (opened.read_text(), opened.read_text(), printed, printed):
                stranger = browser.new_context()
                statuses.append(stranger.request.get(link).status)
                stranger.close()
            assert statuses == [200, 403, 200, 200]
        finally:
            server.kill()
