import pytest
import tomlkit
from streamlit.testing.v1 import AppTest

from diag_core.resources import APP_FOLDER
from diag_core.sharing import load_sharing

AUTH = {
    "redirect_uri": "https://engines.lab.example/oauth2callback",
    "cookie_secret": "0123456789abcdef" * 2,
    "client_id": "crankscope",
    "client_secret": "secret",
    "server_metadata_url": "https://id.lab.example/.well-known/openid-configuration",
}


def sharing_file(folder, users=("listed@lab.example",), **auth):
    path = folder / "sharing.toml"
    path.write_text(tomlkit.dumps({"allowed_users": list(users), "auth": AUTH | auth}))
    return path


def test_another_address_is_refused_without_sign_in(crankscope):
    outcome = crankscope("serve", "--host", "0.0.0.0")
    assert outcome.code == 2 and "needs sign-in" in outcome.err


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"users": ()}, "allowed_users"),
        ({"client_id": ""}, "has no 'client_id'"),
        ({"cookie_secret": "xxx"}, "guessed"),
        ({"redirect_uri": "http://engines.lab.example/oauth2callback"}, "not https"),
        ({"redirect_uri": "https://engines.lab.example"}, "sign-in address"),
    ],
)
def test_an_unsafe_sharing_file_starts_no_server(crankscope, tmp_path, changes, cause):
    outcome = crankscope("serve", "--sharing", sharing_file(tmp_path, **changes))
    assert outcome.code == 2 and cause in outcome.err and "sharing.toml" in outcome.err


@pytest.mark.parametrize(
    ("claims", "admitted"),
    [
        ({"email": "LISTED@lab.example", "email_verified": True}, True),
        ({"email": "listed@lab.example"}, True),
        ({"email": "listed@lab.example", "email_verified": "false"}, False),
        ({"email": "listed@lab.example.org"}, False),
        ({"name": "listed@lab.example"}, False),
    ],
)
def test_only_a_listed_and_verified_address_is_admitted(tmp_path, claims, admitted):
    assert load_sharing(sharing_file(tmp_path)).admits(claims) is admitted


@pytest.mark.parametrize("page", sorted((APP_FOLDER / "pages").glob("*.py")), ids=lambda path: path.stem)
@pytest.mark.parametrize(("valid", "says"), [(True, "Sign in to use"), (False, "not valid")])
def test_a_page_reached_without_the_navigation_is_shut_too(page, valid, says, tmp_path, monkeypatch):
    monkeypatch.setenv("CRANKSCOPE_SHARING", str(sharing_file(tmp_path) if valid else tmp_path / "gone.toml"))
    app = AppTest.from_file(str(page), default_timeout=120).run()
    (message,) = [*app.markdown, *app.error]
    assert says in message.value and not app.exception


def test_a_sharing_file_that_streamlit_would_not_read_is_refused(crankscope, tmp_path):
    outcome = crankscope("serve", "--sharing", sharing_file(tmp_path).rename(tmp_path / "sharing.conf"))
    assert outcome.code == 2 and "must end in .toml" in outcome.err
