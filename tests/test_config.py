import pytest

from sushi_bridge import config

ACME = '[providers.acme]\nurl = "https://acme.example/counter"\n'


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "gateway.toml"
    path.write_bytes(text.encode(encoding))
    return config.load(path)


def test_only_the_url_is_required(tmp_path):
    loaded = load(tmp_path, ACME)
    assert (loaded.providers["acme"].release, loaded.harvest.wait_seconds) == ("auto", 25)


@pytest.mark.parametrize(("typed", "release"), [("5.1", "5.1"), ("5", "5"), ('"5.0"', "5"), ('"Auto"', "auto")])
def test_a_file_as_people_type_and_save_it(tmp_path, typed, release):
    text = f'{ACME}\nrelease = {typed}\napi_key = " key "\n'.replace("\n", "\r\n")
    provider = load(tmp_path, text, "utf-8-sig").providers["acme"]
    assert (provider.release, provider.api_key) == (release, "key")
    assert "key" not in repr(provider)


@pytest.mark.parametrize(
    "url", ['"http://127.0.0.1:81"', '"http://localhost"', '"http://a.example"\nallow_http = true']
)
def test_where_http_is_allowed(tmp_path, url):
    assert load(tmp_path, f"[providers.a]\nurl = {url}").providers["a"].url.startswith("http://")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "providers: expected at least one"),
        ("[provider.acme]", "provider: unknown key; did you mean providers?"),
        ('[providers]\nurl = "sesame"', "providers.url: expected a table"),
        ("[providers.acme]", "providers.acme.url: missing; expected an http or https URL"),
        ('[providers."a b"]', "providers.a b: expected a name"),
        ('[providers.a]\nurl = "http://a.example"', "providers.a.url: expected https"),
        *(
            (f'[providers.a]\nurl = "{url}"', "providers.a.url: expected an http or https URL")
            for url in ("a.example", "https://a/?api_key=sesame", "https://u:sesame@a/", "https://a:x/", "https://[a")
        ),
        (ACME + 'apikey = "sesame"', "providers.acme.apikey: unknown key; did you mean api_key?"),
        (ACME + 'api_key = ["sesame"]', "providers.acme.api_key: expected text in quotes"),
        (ACME + 'release = "4"', 'providers.acme.release: expected "auto", "5.1" or "5"'),
        (ACME + "[harvest]\nwait_seconds = 0", "harvest.wait_seconds: expected a number of seconds above 0"),
        (ACME + "[harvest]\nwait_seconds = nan", "harvest.wait_seconds: expected"),
        (ACME + "api_key = sesame", "line 3"),
    ],
)
def test_a_mistake_names_the_key_and_what_was_expected(tmp_path, text, message):
    with pytest.raises(config.ConfigError) as error:
        load(tmp_path, text)
    assert message in str(error.value)
    assert "sesame" not in str(error.value)


def test_another_encoding_is_named(tmp_path):
    with pytest.raises(config.ConfigError, match="UTF-8"):
        load(tmp_path, ACME, "utf-16")
