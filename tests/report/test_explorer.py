"""The explorer, in a real browser."""

import socket
import subprocess
import sys
import time

import psutil
import pytest
from playwright.sync_api import expect

from beliefnet.explorer.lessons import LESSONS


@pytest.fixture(scope="module")
def explorer():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with psutil.Popen(
        [sys.executable, "-m", "beliefnet", "explore", "--headless", "--port", str(port)], stdout=subprocess.DEVNULL
    ) as command:
        try:
            listening, deadline = [], time.monotonic() + 60
            while not listening and time.monotonic() < deadline:
                time.sleep(0.1)
                listening = [
                    x.laddr for server in command.children() for x in server.net_connections() if x.status == "LISTEN"
                ]
            assert listening == [("127.0.0.1", port)]
            yield f"http://127.0.0.1:{port}"
        finally:
            command.terminate()


def test_each_view_follows_its_control_and_hides_its_answer(browser, explorer):
    page, wait = browser.new_page(viewport={"width": 1200, "height": 1150}), {"timeout": 60_000}
    page.route(lambda url: not url.startswith(explorer), lambda route: route.abort())
    page.goto(explorer)
    result, before = page.locator("span.paragraph", has_text="Result."), ""
    for lesson in LESSONS:
        page.get_by_role("tab", name=lesson.title).click(**wait)
        expect(page.get_by_text(lesson.question)).to_be_visible(**wait)
        expect(result).not_to_have_text(before, **wait)
        before, picture = result.inner_text(), page.locator(".output img").last.get_attribute("src")
        page.get_by_role("slider").first.press("End")
        expect(result).not_to_have_text(before, **wait)
        expect(page.locator(".output img").last).not_to_have_attribute("src", picture, **wait)
        before = result.inner_text()
        expect(page.locator(".katex-display")).to_have_count(1)
        expect(page.get_by_text(lesson.reason)).to_have_count(0)
        page.get_by_role("radio").nth(lesson.right).click()
        expect(page.get_by_text(lesson.reason)).to_be_visible(**wait)
