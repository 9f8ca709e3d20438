"""What every page must do."""

from contextlib import contextmanager

HOSTILE = "</script><img src=x onerror=alert(1)> & {{ $x$ }}"


@contextmanager
def opened(browser, address, width=1100):
    """The page must run without an error, ask nothing of another address, and make no element of `HOSTILE`."""
    page, faults = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
    page.goto(address)
    yield page
    assert not faults and not page.locator("img").count()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
