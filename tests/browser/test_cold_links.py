"""Streamlit routes a server's very first visit differently, so each page gets a new server."""

import pytest

from diag_core.resources import APP_FOLDER

PAGES = sorted(path.stem for path in (APP_FOLDER / "pages").glob("*.py"))


@pytest.mark.parametrize("name", PAGES)
def test_the_first_visit_may_be_to_any_page(tab, name):
    requested = []
    tab.page.on("request", lambda request: requested.append(request.url))
    tab.open(name)
    assert tab.page.get_by_test_id("stHeading").first.inner_text() == name
    assert tab.page.get_by_test_id("stTopNavLink").count() >= len(PAGES)
    assert tab.errors() == [] and not tab.page.get_by_role("dialog").count()
    assert [url for url in requested if not url.startswith((tab.address, "data:", "blob:"))] == []
