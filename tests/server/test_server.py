import json
import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
import uvicorn
from hypothesis import given
from hypothesis import strategies as st
from libretranslatepy import LibreTranslateAPI
from lxml import html

from hf_knn_diverse import Datastore, DiverseTranslator, UserError
from hf_knn_diverse.server.app import create_app
from hf_knn_diverse.server.html import HtmlText
from hf_knn_diverse.server.queue import WorkQueue

KEY = "secret"
PAIR = {"source": "en", "target": "de", "api_key": KEY}


@contextmanager
def serving(translators, api_key):
    server = uvicorn.Server(
        uvicorn.Config(create_app(translators, api_key), log_config=None, access_log=False)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        while not server.started:
            time.sleep(0.01)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def post(url, fields, **headers):
    body = fields if isinstance(fields, bytes) else json.dumps(fields).encode()
    try:
        with urlopen(Request(url, body, {"Content-Type": "application/json"} | headers)) as response:
            assert "access-control-allow-origin" not in response.headers
            return response.status, json.load(response)
    except HTTPError as error:
        return error.code, json.load(error)


@pytest.fixture(scope="module")
def translators(espresso, tmp_path_factory):
    folder, loaded = tmp_path_factory.mktemp("served"), (espresso.model, espresso.tokenizer)
    espresso.store.save_pretrained(folder / "de")
    french = Datastore.build(
        *loaded, [("Hello.", "Coucou.")], folder / "fr", source_lang="en", target_lang="fr_FR"
    )
    return [DiverseTranslator(*loaded, store) for store in (Datastore.from_pretrained(folder / "de"), french)]


@pytest.fixture(scope="module")
def url(translators):
    with serving(translators, KEY) as url:
        yield url


def test_libretranslates_own_client(url):
    client = LibreTranslateAPI(url, KEY)
    assert client.translate("The house is small.", "en", "de") == "Das Haus ist klein."
    assert client.translate("Hello.", "auto", "fr") == "Coucou."
    assert {each["code"]: each["targets"] for each in client.languages()} == {
        "de": [],
        "en": ["de", "fr-FR"],
        "fr-FR": [],
    }


def test_weblates_requests(url):
    """It lists the languages without a key, and posts a list."""
    with urlopen(url + "/languages") as response:
        assert {"en", "de"} <= {each["code"] for each in json.load(response)}
    answer = post(url + "/translate", PAIR | {"q": ["The house is small.", ""]})
    assert answer == (200, {"translatedText": ["Das Haus ist klein.", ""]})


def test_alternatives_differ(url):
    _, answer = post(url + "/translate", PAIR | {"q": "The house is small.", "alternatives": 3})
    assert len({answer["translatedText"], *answer["alternatives"]}) == 4


def test_html_keeps_its_markup(url):
    page = '<h1 id=a>{}</h1><script>a < "house"</script>'
    page += '<p>{} <img src=a.png hidden></p><p translate="no">A cat.</p>'
    source = page.format("The house\n is small.", "The dog is old.")
    _, answer = post(url + "/translate", PAIR | {"q": source, "format": "html"})
    assert answer["translatedText"] == page.format("Das Haus ist klein.", "Der Hund ist alt.")


@given(
    st.lists(
        st.sampled_from(["<p>", "</p>", "<b>", "</b>", "a ", "&lt;i&gt;", "&#60;u&#62;", "&amp;", "<br>"])
    )
)
def test_no_translation_adds_an_element(parts):
    page = HtmlText(source := f"<div>{''.join(parts)}</div>")
    joined = page.joined([text + " 1 <2 & <!-- x" for text in page.texts])
    assert [each.tag for each in html.fromstring(joined).iter()] == [
        each.tag for each in html.fromstring(source).iter()
    ]


def test_concurrent_corrections_are_all_kept_and_seen_at_once(url, translators):
    def correct(number):
        source = f"Turn dial number {number}."
        for target in (f"Regler {number} drehen.", f"Rad {number} drehen."):
            assert post(url + "/suggest", PAIR | {"q": source, "s": target}) == (200, {"success": True})
            assert post(url + "/translate", PAIR | {"q": source})[1] == {"translatedText": target}
        return source, target

    with ThreadPoolExecutor(6) as clients:
        pairs = list(clients.map(correct, range(6)))
    assert set(pairs) <= set(Datastore.from_pretrained(translators[0].store.path).pairs())


@pytest.mark.parametrize(
    ("route", "fields", "status"),
    [
        ("translate", {"q": "a", "api_key": "wrong"}, 403),
        ("suggest", {"q": "a", "s": "b", "api_key": None}, 403),
        ("suggest", {"q": "a", "s": " "}, 400),
        ("suggest", {"q": "cat " * 2_000, "s": "Katze"}, 400),
        ("translate", {}, 400),
        ("translate", {"q": [1]}, 400),
        ("translate", {"q": "\ud83d"}, 400),
        ("translate", {"q": "a", "target": "ja"}, 400),
        ("translate", {"q": "a", "format": "pdf"}, 400),
        ("translate", {"q": "a", "alternatives": 99}, 400),
        ("translate", {"q": "a" * 50_001}, 413),
        ("translate", {"q": ["a"] * 501}, 413),
    ],
)
def test_a_bad_request_gets_its_status_and_a_message(url, route, fields, status):
    code, answer = post(f"{url}/{route}", PAIR | fields)
    assert (code, list(answer)) == (status, ["error"])


def test_a_huge_body_is_refused_before_it_is_sent(url):
    assert post(url + "/translate", b"", **{"Content-Length": str(2**30)})[0] == 413


def test_without_a_key_no_web_page_is_answered_and_nothing_is_written(translators):
    fields = PAIR | {"q": "Hello.", "s": "Hallo."}
    with serving(translators, None) as url:
        assert post(url + "/translate", fields)[0] == 200
        assert post(url + "/translate", fields, Origin="https://example.org")[0] == 403
        assert post(url + "/translate", fields, Host="example.org")[0] == 403
        assert post(url + "/suggest", fields)[0] == 403


def test_a_failure_logs_no_text(url, translators, monkeypatch, caplog):
    def fail(self, sources, settings):
        raise RuntimeError(sources[0])

    monkeypatch.setattr(DiverseTranslator, "_translate", fail)
    with caplog.at_level(logging.DEBUG):
        assert post(url + "/translate", PAIR | {"q": "A private matter."})[0] == 500
    assert "RuntimeError" in caplog.text
    assert "private" not in caplog.text


def test_waiting_requests_share_a_batch_and_one_at_fault_fails_alone():
    batches, started, go_on = [], threading.Event(), threading.Event()

    def translator(sources, **_):
        batches.append(sources)
        started.set()
        go_on.wait()
        return [1 / len(source) for source in sources]

    work = WorkQueue()
    work.translate(translator, ["a"], 1)
    started.wait()
    good, bad = work.translate(translator, ["bb"], 1), work.translate(translator, [""], 1)
    go_on.set()
    assert good.result() == [0.5]
    assert isinstance(bad.exception(), ZeroDivisionError)
    assert batches[1] == ["bb", ""]


def test_another_address_needs_a_key_and_a_pair_needs_one_store(command, translators, monkeypatch):
    monkeypatch.delenv("KNN_DIVERSE_API_KEY", raising=False)
    assert "KNN_DIVERSE_API_KEY" in command("serve", "no-store", "--host", "0.0.0.0").error
    with pytest.raises(UserError, match="same language pair"):
        create_app([translators[0]] * 2)
