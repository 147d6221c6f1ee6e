"""Walks each page in headless Chromium. With $SCREENSHOTS set to a folder, it leaves a picture of each there."""

import csv
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest
from conftest import HOSTILE
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=300_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])


@pytest.fixture
def page(browser, server, request):
    """A browser that has signed in. No script may fail, and no request may leave this machine."""
    page, faults = browser.new_page(base_url=server.url, viewport={"width": 1360, "height": 860}), []
    page.set_default_timeout(300_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    page.goto("/sql")
    for token in ["wrong", server.lake.token]:
        page.get_by_label("Access token").fill(token)
        with page.expect_navigation():
            page.get_by_role("button", name="Sign in").click()
    expect(page).to_have_url("/sql")
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"))
    page.close()
    assert faults == []


def open_entity(page, key):
    page.goto(f"/?q={key}")
    page.locator("#registry td a").first.click()
    expect(page.locator(".timeline")).to_be_visible()
    expect(page.locator("[aria-busy]")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_registry(page):
    page.goto("/")
    expect(page.locator("#found")).to_have_text("65")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#registry tbody tr")).to_have_count(15)
    searches = {"kind=permits": 2, "channel=leads": 63, "status=retired": 1, "min=10&max=19": 10, "from=2025-02-03": 2}
    for search, found in (searches | {"to=2025-02-02": 0, "q=%25": 0, "q=%27": 0, "page=99": 65}).items():
        page.goto(f"/?{search}")
        expect(page.locator("#found")).to_have_text(str(found))
    page.goto("/?from=soon")
    expect(page.get_by_role("alert")).to_contain_text("is not a date")
    page.goto("/")
    page.get_by_label("Search").fill("СТЕПНОЙ колос")
    page.get_by_label("Region").select_option("61")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#found")).to_have_text("2")
    page.get_by_role("link", name="Clear").click()
    for first in ["Навес 0", "Строительство элеватора"]:
        page.get_by_role("link", name="Amount").click()
        expect(page.locator("#registry td").first).to_contain_text(first)


def test_entity(page):
    open_entity(page, "leads:1")
    expect(page.locator(".timeline del")).to_have_text("1500000.50")
    expect(page.locator(".timeline ins")).to_have_text("1750000.50")
    page.get_by_text("Raw record").last.click()
    expect(page.locator(".raw")).to_contain_text("1500000.50")
    expect(page.get_by_text("leads_2025-03-01.jsonl")).to_be_visible()
    expect(page.locator("blockquote")).to_contain_text("аванс в размере 30")
    expect(page.locator(".score")).to_be_visible()
    expect(page.get_by_role("link", name="Заречье, 1 этап").first).to_be_visible()
    expect(page.get_by_role("link", name="https://leads.example/1")).to_be_visible()


def test_retired_entity(page):
    open_entity(page, "leads:s00")
    expect(page.locator(".timeline h3")).to_have_text(["Retired", "Version 1"])


def test_source_text_stays_text(page):
    open_entity(page, "leads:3")
    page.get_by_text("Raw record").click()
    expect(page.locator(".raw")).to_contain_text(HOSTILE)
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator("main img, main script, a[href^=javascript]")).to_have_count(0)
    page.goto("/?q=leads:3")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    [row] = csv.DictReader(download.value.path().read_text(encoding="utf-8-sig").splitlines())
    assert row["title"] == "'" + HOSTILE


def test_another_site_cannot_post_a_verdict(page, server):
    fields = {"from": "leads:1", "to": "permits:1", "verdict": "reject"}
    inputs = "".join(f'<input name="{name}" value="{value}">' for name, value in fields.items())

    class Neighbour(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<form method="post" action="{server.url}/review">{inputs}<button>Go</button>'.encode())

    # Another port of the same host, to which the browser does lend the cookie.
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{neighbour.server_port}/")
        page.get_by_role("button").click()
        expect(page.get_by_role("alert")).to_contain_text("nothing was changed")
        neighbour.shutdown()
    assert server.lake.rows("select * from link_verdicts") == []


def test_review(page):
    page.goto("/review")
    expect(page.locator("#place")).to_have_text("1 of 2")
    page.keyboard.press("s")
    expect(page.locator("#place")).to_have_text("2 of 2")
    for side in page.locator(".pair h2").all():
        expect(side.locator("mark").first).to_be_visible()


def test_verdicts_by_keyboard(page, server):
    page.goto("/review")
    with page.expect_navigation():
        page.keyboard.press("c")
    expect(page.locator("#place")).to_have_text("1 of 1")
    page.keyboard.press("r")
    expect(page.get_by_text("No possible link is waiting")).to_be_visible()
    links = server.lake.rows("select link_type from entity_links where link_type like '%project'")
    assert links == [{"link_type": "confirmed_same_project"}]


def test_sources(page, server):
    server.lake.ingest("permits", "2025-03-09", [{"id": "9", "title": "Цех"}], "--full-refresh", status=3)
    page.goto("/sources")
    bars = page.locator("#leads rect title").all_text_contents()
    assert {"2025-03-01 00:00 · new: 63", "2025-03-08 00:00 · changed: 1", "2025-03-08 00:00 · retired: 1"} <= set(bars)
    page.locator("#leads summary").click()
    expect(page.locator("#leads table")).to_contain_text("много")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#held")).to_have_count(0)
    assert server.lake.rows("select id from source_batches where state = 'held'") == []


def test_console(page):
    page.locator("#views").get_by_role("link", name="entities", exact=True).click()
    expect(page.locator("#result th").first).to_have_text("id")
    prices = "select valid_from, title, amount_rub from leads_snapshots where external_id = '1'"
    for query, shown, text in [
        ("create view v as select 1", "[role=alert]", "not supported"),
        ("select * from generate_series(1, 5000)", ".heading", "The first 1"),
        ("select entity_kind, count(*) as n from entities group by 1 order by 1", ".chart rect >> nth=0", "n: 63"),
        (prices, ".chart figcaption", "Заречье"),
    ]:
        page.get_by_label("Query").fill(query)
        with page.expect_navigation():
            page.keyboard.press("Control+Enter")
        expect(page.locator(shown)).to_contain_text(text)
    expect(page.locator(".chart circle")).to_have_count(2)


def test_sign_out(page):
    cookies = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(page).to_have_url("/login")
    page.context.add_cookies(cookies)
    page.goto("/")
    expect(page.get_by_label("Access token")).to_be_visible()
