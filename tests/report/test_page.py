import shutil
from contextlib import contextmanager
from math import inf
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import lowbow
from corpus import command, messages, openings, texts, write
from lowbow import InputError
from lowbow.api import reporting
from services import need

HOSTILE = '</script><img src=x onerror="window.hit=1"><a href="x">y</a><!-- {{ 7*7 }} =SUM(A1)'
QUIET = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture(scope="module")
def opened():
    need("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)

        @contextmanager
        def open_(path):
            """The page must ask for nothing but itself, and log no error."""
            page, requests, errors = browser.new_page(offline=True), [], []
            page.on("request", lambda request: requests.append(request.url))
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", lambda message: message.type == "error" and errors.append(message.text))
            page.goto(url := Path(path).absolute().as_uri())
            yield page
            assert ([x for x in requests if not x.startswith(("data:", "blob:"))], errors) == ([url], [])
            page.close()

        yield open_
        browser.close()


def click(page, selector):
    """Plotly listens on a sheet that lies over its marks."""
    page.locator(selector).first.scroll_into_view_if_needed()
    box = page.locator(selector).first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=150)


def test_the_explorer_shows_a_document_beside_each_neighbour_position_by_position(opened):
    columns = openings(120)
    store = lowbow.run(write("c.parquet", columns), "s.lowbow")
    assert "Wrote r.html" in command("report", "s.lowbow", "r.html").stdout
    with opened("r.html") as page:
        expect(page.locator("header")).to_contain_text(f"{store.status()['evaluation']['accuracy']:.1%}")
        page.select_option("#first", label=f"m00007 ({columns['label'][7]})")
        page.select_option("#second", index=1)
        second = store.search(id="m00007")["id"][1].as_py()
        expect(page.locator("#first-text")).to_have_text(columns["text"][7])
        expect(page.locator("#second-text")).to_have_text(columns["text"][columns["id"].index(second)])
        rows = store.explain("m00007", second).to_pylist()
        assert page.evaluate("distances.data[0].y") == pytest.approx([row["distance"] for row in rows], abs=1e-4)
        expect(page.locator("#curve .scatterlayer .trace")).to_have_count(6)

        click(page, "#distances .point >> nth=4")
        expect(page.locator("#words b")).to_have_text("At 90%.")
        assert page.locator("#words .shared").first.inner_text() == rows[4]["shared"][0]["word"]
        assert rows[4]["shared"][0]["word"] in page.locator("#second-text .shared").all_inner_texts()

        wanted = page.evaluate("map.data[0].customdata[0]")
        click(page, "#map .scatterlayer .point")
        expect(page.locator("#first")).to_have_value(str(wanted))
        studied = lowbow.run("c.parquet", settings={"evaluate.baselines": True}).status()["evaluation"]["compared"]
        assert page.evaluate("compared.data[0].x") == pytest.approx([row["accuracy"] for row in studied])


def test_every_section_is_drawn_and_hostile_text_stays_text(opened):
    columns = messages(150)
    columns["id"] = [f"{name}{HOSTILE}" for name in columns["id"]]
    columns["text"] = [f"{HOSTILE} {f'{x}0 ' * 20}{text}" for x, text in zip(columns["label"], texts(150), strict=True)]
    columns["label"] = ['<a href="x">y</a><b>' if x == "cats" else x for x in columns["label"]]
    columns["text"][3], columns["label"][10] = columns["text"][4], HOSTILE
    settings = {"tokens.kind": "whitespace", "curves.sigma": [0.2, inf], "evaluate.train_sizes": [20, 60]}
    lowbow.run(columns, "<img src=x>.lowbow", settings=settings, tune=True).report("r.html")
    with opened("r.html") as page:
        for name in [
            "map",
            "compared",
            "learning",
            "sweep",
            "positions",
            "confusion",
            "classes",
            "lengths",
            "timings",
            "curve",
            "distances",
        ]:
            expect(page.locator(f"#{name} .main-svg").first).to_be_visible()
        expect(page.locator("h1")).to_have_text("<img src=x>.lowbow")
        expect(page.locator("#first-text")).to_contain_text(HOSTILE)
        expect(page.locator("#classes")).to_contain_text('<a href="x">y</a><b>')
        for section, name in ("duplicates", "m00004"), ("leaks", "m00003"), ("doubts", "m00010"):
            expect(page.locator(f"#{section} table")).to_contain_text(f"{name}</script><img")
        assert (page.evaluate("window.hit"), page.locator("img, a").count()) == (None, 0)


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"text": ["a b", None]}, {"vocabulary.min_df": 1}),
        ({**messages(40), "label": [["a", "b"], [], ["b"], None] * 10}, {"neighbors.queries": "unlabeled"}),
        (messages(40), {"distance.metric": "euclidean", "evaluate.model": "svm", "curves.sigma": inf}),
    ],
)
def test_a_store_that_lacks_something_still_has_a_report(opened, columns, settings):
    lowbow.run(columns, settings=settings).report("r.html")
    with opened("r.html") as page:
        expect(page.locator("#first-text")).not_to_be_empty()


def test_long_documents_are_cut_and_fewer_are_explored_to_keep_the_size(monkeypatch):
    store = lowbow.run({"text": [f"{text} " * 200 for text in texts(40)]})
    whole = store.report("r.html")
    monkeypatch.setattr(reporting, "LARGEST_BYTES", whole - 1)
    assert store.report("r.html") == Path("r.html").stat().st_size < whole < 6_000_000
    with pytest.raises(InputError, match=r"End its name with \.html"):
        store.report("r.csv")
