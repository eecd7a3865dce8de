"""A shared server, against an OpenID provider on loopback."""

import pytest

from diag_core.workspace import Workspace, import_paths
from tests.browser.driver import Tab, serving
from tests.browser.provider import providing
from tests.browser.test_cold_links import PAGES
from tests.tasks import tone_manifest
from tests.test_sharing import sharing_file


@pytest.fixture(scope="module")
def provider():
    with providing() as provider:
        yield provider


@pytest.fixture(scope="module")
def shared(tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("shared")
    import_paths(Workspace(folder / "workspace"), [tone_manifest(folder / "tones")])
    file = sharing_file(
        folder,
        redirect_uri="http://127.0.0.1:{port}/oauth2callback",
        server_metadata_url=f"{provider.address}/.well-known/openid-configuration",
    )
    with serving(folder / "workspace", "--sharing", file) as address:
        yield address


@pytest.fixture
def sign_in(browser, shared, provider):
    tab = Tab(browser, shared)

    def sign_in(**claims):
        provider.claims = claims
        tab.open().page.get_by_role("button", name="Sign in").click()
        tab.see("Sign out")
        return tab.settle()

    yield sign_in
    tab.page.close()


def shown(tab):
    return tab.page.get_by_test_id("stMain").inner_text().split()


def test_every_page_shows_only_the_way_to_sign_in(browser, shared):
    tab = Tab(browser, shared).open(PAGES[0])
    for name in PAGES:
        tab.click(name, role="link").page.get_by_role("heading", name=name).wait_for()
        assert shown(tab.settle()) == f"{name} Sign in to use this workbench. Sign in".split()
    tab.page.close()


def test_an_account_that_is_not_listed_sees_no_record(sign_in):
    tab = sign_in(email="other@lab.example")
    assert "not on the list" in tab.errors()[0] and "records" not in shown(tab)


def test_a_listed_user_sees_the_records(sign_in):
    tab = sign_in(email="Listed@lab.example")
    tab.click("Train", role="link").see("8 records")
    assert tab.errors() == []


def test_a_download_and_an_upload_need_the_sign_in_too(browser, shared, sign_in):
    tab = sign_in(email="listed@lab.example")
    tab.click("Records", role="link").see("8 records")
    with tab.page.expect_download() as download:
        tab.page.get_by_role("button", name="Download CSV").first.click()
    address, stranger = download.value.url, browser.new_context()
    assert "/media/" in address and "whine" in download.value.path().read_text("utf-8-sig")
    assert stranger.request.get(address).status == 403
    assert "Sign in" in stranger.request.put(f"{shared}/_stcore/upload_file/a/b").text()
    stranger.close()
    tab.click("Sign out").see("Sign in to use")
    assert tab.page.request.get(address).status == 403
