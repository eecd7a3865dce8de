import pytest

from tests.browser.driver import Tab, chromium, serving


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser, own_workspace):
    """A tab on a new server, whose workspace is ``own_workspace`` and empty."""
    with serving(own_workspace) as address:
        tab = Tab(browser, address)
        yield tab
        tab.page.close()


@pytest.fixture(scope="package")
def demo_server(tmp_path_factory):
    from diag_core.workspace import Workspace, load_demo

    folder = tmp_path_factory.mktemp("demo-workspace")
    load_demo(Workspace(folder))
    with serving(folder) as address:
        yield address


@pytest.fixture(scope="package")
def demo_tab(browser, demo_server):
    """A shared tab on a server that holds the demo. Leave its records as they are.

    Each `open` starts a new session, but the browser keeps the page's compiled scripts.
    """
    tab = Tab(browser, demo_server)
    yield tab
    tab.page.close()
