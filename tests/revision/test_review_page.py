"""`dure review` in Chromium."""

from contextlib import contextmanager

import httpx
from playwright.sync_api import expect

from dure_core.revision.ledger import Ledger
from tests.commands import start
from tests.pages.looking import HOSTILE, fits, opened
from tests.samples import easy, marked


@contextmanager
def reviewing(folder, env=None):
    """The server ends as in a crash."""
    with start(folder, "review", folder, "--no-browser", env=env) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:"), address or process.stderr.read()
            yield address
        finally:
            process.kill()


def enter(page, name):
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator("#progress")).to_contain_text("left")


def press(page, key, progress):
    page.keyboard.press(key)
    expect(page.locator("#progress")).to_contain_text(progress)


def test_three_reviewers_by_keyboard_at_phone_width_and_a_crash(audited, browser):
    hostile = marked(f"[{HOSTILE}:PER] 🙂 works in [Rome:LOC]. {HOSTILE}" + " More." * 2000, id=HOSTILE)
    missing = [(HOSTILE, "e0", "e1", "works in"), ("1-0", "e1", "e0", "born in")]
    folder = audited([hostile, *easy(1, 1)], missing=missing)
    with (
        reviewing(folder) as address,
        opened(browser, address, 360) as ann,
        opened(browser, address) as bob,
    ):
        enter(ann, "Ann")
        enter(bob, "Bob")
        expect(ann.locator("#question h2")).to_have_text(f"{HOSTILE} → works in → Rome")
        assert ann.locator("#question p mark").all_inner_texts()[:2] == [HOSTILE[:20], HOSTILE[20:]] and fits(ann)
        assert ann.inner_text("#question").count("More.") < 100
        ann.keyboard.press("w")
        expect(ann.locator("#question")).to_contain_text("More. " * 1999)
        press(ann, "r", "1 answered")
        press(ann, "u", "0 answered")
        press(ann, "a", "1 answered")
        press(ann, "s", "1 skipped, 0 left")
        ann.get_by_role("button", name="Back to the skipped").click()
        expect(ann.locator("#progress")).to_contain_text("0 skipped, 1 left")
        press(ann, "a", "2 answered")
        bob.reload()
        expect(bob.locator("#progress")).to_have_text("bob: 0 answered, 0 skipped, 2 left")
        expect(bob.locator("#standing")).to_contain_text("acceptance rate \N{EN DASH}")
        press(bob, "a", "1 answered")
        press(bob, "r", "2 answered")
        expect(bob.locator("#standing")).to_contain_text("100%, Fleiss kappa -0.33, 1 disputed")
        with opened(browser, address) as cy:
            enter(cy, "Cy")
            press(cy, "r", "1 answered, 0 skipped, 0 left")
        answer = {"reviewer": "ann", "key": Ledger(folder).decisions()[0].question.key, "verdict": "reject"}
        for headers, status in (({"Origin": "http://elsewhere.test"}, 403), ({"Host": "elsewhere.test"}, 400)):
            assert httpx.post(f"{address}/answer", json=answer, headers=headers, trust_env=False).status_code == status
    assert [(d.accepted, d.reviewers) for d in Ledger(folder).decisions()] == [
        (True, ["ann", "bob"]),
        (False, ["bob", "cy"]),
    ]


def test_a_token_is_asked_for_and_a_lost_answer_is_told(audited, browser):
    folder, token = audited(easy(1, 1), missing=[("1-0", "e1", "e0", "born in")]), "a-token-for-tests-only"
    page = browser.new_page()
    with reviewing(folder, {"DURE_TOKEN": token}) as address:
        page.goto(address)
        page.get_by_label("Token").fill("wrong")
        page.get_by_label("Your name").fill("Ann")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("token is missing or wrong")
        page.get_by_label("Token").fill(token)
        enter(page, "Ann")
    page.keyboard.press("a")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#question h2")).to_contain_text("born in")
