"""The reading room in a real browser, from the first command to the lead's downloads."""

import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from subprocess import PIPE

import httpx
import numpy as np
import pydicom
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from bical.campaign.ledger import Ledger
from bical.campaign.room import reader
from bical.campaign.room.people import opening_links
from bical.campaign.room.state import open_room
from bical.campaign.start import start
from bical.compute.processes import start_program
from bical.config.resolve import resolve_settings
from bical.store import CampaignFolder
from flows.web.room.app import create_app
from flows.web.room.site import listen
from tests.campaign.room.world import DRAFT, take_picked, typed, with_drafts
from tests.campaign.world import pick, write_dicom
from tests.end_to_end.browser import screenshot
from tests.end_to_end.shell import Command
from tests.processes import wait_until

pytestmark = pytest.mark.slow

_PATIENCE = 120_000  # milliseconds
# The distinct greys along the middle row of the first view.
_GREYS = """() => {
    const canvas = document.querySelector("canvas");
    const row = canvas.getContext("2d").getImageData(0, canvas.height / 2, canvas.width, 1).data;
    return [...new Set(row.filter((_, n) => n % 4 == 0 && row[n + 3] == 255))];
}"""


@pytest.fixture
def campaign(tmp_path, models):
    """Eight DICOM studies of two views. Each image's middle rows rise by 8 of its 4,096 levels."""
    for number, view in np.ndindex(8, 2):
        path = tmp_path / f"pacs/Surname{number}/{view}.dcm"
        write_dicom(path, number, ViewPosition=["PA", "LL"][view])
        pixels = np.random.default_rng([number, view]).integers(0, 4096, (64, 64), np.uint16)
        pixels[0, :2], pixels[24:40] = (0, 4095), 2044 + np.arange(64) // 8
        dataset = pydicom.dcmread(path)
        dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
        dataset.save_as(path)
    overrides = [f"composed.encoder={models / 'dinov2'}", "composed.grid=2", "strategies=random"]
    settings = resolve_settings("composed", overrides=[*overrides, "batch=3"])
    start(tmp_path / "chest", tmp_path / "pacs", settings, budget=7, test=1)
    return CampaignFolder(tmp_path / "chest")


def shown(page, other_than=None):
    """Wait for a study, and return its alias."""
    expect(page.locator(f"body[data-shown]:not([data-shown='{other_than}'])")).to_be_attached()
    return page.locator("body").get_attribute("data-shown")


def sign(page, findings):
    alias = shown(page)
    page.fill("#findings", findings)
    page.fill("#impression", "")
    page.keyboard.press("Control+Enter")
    expect(page.locator(f"body[data-shown='{alias}']")).not_to_be_attached()
    return alias


def test_a_campaign_from_the_first_link_to_the_downloads(campaign, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=_PATIENCE)
    with ExitStack() as stack:

        def serve(port):
            arguments = ("campaign", "serve", "chest", "--readers", "a,b", "--port", port)
            command = stack.enter_context(Command(tmp_path, *arguments))
            command.wait_for_line("Ctrl-C")
            return command

        server, errors, requests = serve(0), [], []
        links = dict(re.findall(r"^(\w+) +(http\S+)", server.output, re.MULTILINE))
        origin = links["a"].partition("/link")[0]
        playwright = stack.enter_context(sync_playwright())
        context = playwright.chromium.launch(executable_path=chromium).new_context()
        context.set_default_timeout(_PATIENCE)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda request: requests.append(request.url))

        def visit(name):
            (page := context.new_page()).goto(links[name])
            return page

        # Windowing brings out eight levels that 8 bits would have merged into two.
        a = visit("a")
        first = shown(a)
        expect(a.locator("figcaption")).to_contain_text(["PA · 64 × 64", "LL · 64 × 64"])
        assert set(a.evaluate(_GREYS)) <= {127, 128}
        for _ in range(3):
            a.mouse.move(420, 400), a.mouse.down(), a.mouse.move(20, 400), a.mouse.up()
        expect(a.locator("figcaption").first).to_contain_text("W 34 L 2048")
        greys = a.evaluate(_GREYS)
        assert max(greys) - min(greys) > 45 and greys[0] < greys[-1]
        a.keyboard.press("Alt+w")
        a.wait_for_function(f"() => ({_GREYS})()[0] > 128")
        a.get_by_role("button", name="1:1").click()
        expect(a.locator("figcaption").first).to_contain_text("100%")

        # Typing outlasts a reload, a second tab, and a tab that is closed while the server is down.
        a.fill("#findings", "Typed <b>first</b>.")
        a.reload()
        expect(a.locator("#findings")).to_have_value("Typed <b>first</b>.")
        second_tab = visit("a")
        assert shown(second_tab) == first
        second_tab.fill("#findings", "Typed in a second tab.")
        expect(second_tab.locator("#saved")).to_contain_text("Saved")
        second_tab.close()
        server.__exit__()
        a.fill("#findings", "Typed offline.")
        a.keyboard.press("Control+Enter")
        expect(a.locator("#problem")).to_contain_text("cannot be reached")
        a.close()
        server, a = serve(origin.rpartition(":")[2]), visit("a")
        expect(a.locator("#findings")).to_have_value("Typed offline.")
        expect(a.locator("#replaced")).to_contain_text("Typed in a second tab.")
        screenshot(a, "room-reader")

        # Sign, go back and amend. A second reader then differs, and skips a study.
        lead = visit("lead")
        lead.get_by_role("link", name="Options").first.click()
        lead.get_by_label("Percent of studies").fill("100")
        lead.get_by_label("Every picked study").check()
        lead.get_by_role("button", name="Save the options").click()
        expect(lead.locator("output").first).to_contain_text("Saved")
        sign(a, "No pneumothorax.")
        shown(a), a.keyboard.press("Alt+b")
        expect(a.locator("#notice")).to_contain_text("You signed this study")
        assert sign(a, "The lungs are clear.") == first
        b = visit("b")
        assert sign(b, "Left pleural effusion.") == first
        skipped = shown(b)
        b.get_by_role("button", name="Skip").dblclick(delay=150)
        shown(b, skipped), b.keyboard.press("Alt+x"), b.keyboard.press("Enter")
        expect(b.locator("#signed")).to_contain_text("2 signed")
        b.close()
        lead.get_by_label("Percent of studies").fill("0")
        lead.get_by_role("button", name="Save the options").click()
        lead.get_by_role("link", name="Agreement").click()
        lead.get_by_role("link", name="Settle").click()
        lead.get_by_role("button", name="Use this").last.click()
        lead.get_by_role("button", name="Make this the answer").click()
        expect(lead.get_by_text("Settled")).to_be_visible()

        # The batches are picked with no further command, until the budget is spent.
        lead.get_by_role("link", name="Overview").click()
        lead.on("dialog", lambda dialog: dialog.accept())
        lead.get_by_role("button", name="Revoke").last.click()
        for _ in range(6):
            sign(a, "The heart is enlarged.")
        expect(a.locator("#waiting")).to_contain_text("Every study has been reported")
        ledger = Ledger.read(campaign)
        assert len(ledger.batches) > 1 and (len(ledger.answers), len(ledger.unusable)) == (8, 1)
        settled = ledger.answers[ledger.studies.index[ledger.studies["alias"] == first][0]]
        assert (settled.reader, settled.report) == ("lead", "FINDINGS: Left pleural effusion.")
        signings = [entry.signing for entry in ledger.submissions if entry.signing]
        assert {how.prefill for how in signings} == {"nothing", "template", "draft"}
        assert signings[0].seconds > 0

        lead.reload()
        lead.get_by_role("button", name="Prepare the model").click()
        for what, name in {"labelled set": "labelled.csv", "model": "bical.json"}.items():
            with lead.expect_download() as download:
                lead.get_by_role("link", name=f"Download the {what}").click()
            assert any(n.endswith(name) for n in zipfile.ZipFile(download.value.path()).namelist())
        screenshot(lead, "room-lead")
        lead.set_viewport_size({"width": 360, "height": 700})
        for name in ("", "/studies", f"/studies/{first}", "/agreement", "/options", "/report"):
            lead.goto(f"{origin}/lead{name}")
            assert lead.evaluate("document.documentElement.scrollWidth") <= 360, name
        assert not errors and all(url.startswith(origin) for url in requests)
        assert links["a"].rpartition("/")[2] not in server.press_ctrl_c(0, 30)


@contextmanager
def in_chromium(link):
    """Yield a function that presses keys, and one that evaluates an expression in the page."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        (page := playwright.chromium.launch(executable_path=chromium).new_page()).goto(link)
        yield page.keyboard.press, page.evaluate


@contextmanager
def in_firefox(link):
    """The same, over WebDriver, since Playwright drives only a Firefox of its own."""
    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        pytest.skip("firefox and geckodriver are not installed")
    named = {"Control": "\ue009", "Alt": "\ue00a", "Enter": "\ue007", "Tab": "\ue004"}
    command = ["geckodriver", "--port=0", "--websocket-port=0"]
    with start_program(command, env={"MOZ_HEADLESS": "1"}, stdout=PIPE, text=True) as driver:
        address = f"http://{driver.stdout.readline().split()[-1]}/session"

        def call(path, **values):
            reply = httpx.post(address + path, json=values, timeout=120, trust_env=False)
            return reply.raise_for_status().json()["value"]

        def press(chord):
            keys = [named.get(key, key) for key in chord.split("+")]
            steps = [{"type": "keyDown", "value": key} for key in keys]
            steps += [{"type": "keyUp", "value": key} for key in reversed(keys)]
            call("/actions", actions=[{"type": "key", "id": "keys", "actions": steps}])

        address += f"/{call('', capabilities={})['sessionId']}"
        call("/url", url=link)
        yield press, lambda code: call("/execute/sync", script=f"return {code}", args=[])
        httpx.delete(address, timeout=120, trust_env=False)


@pytest.mark.parametrize("browser", [in_chromium, in_firefox])
def test_a_reader_accepts_completes_and_signs_by_keyboard(campaign, browser):
    pick(campaign)
    with ExitStack() as stack:
        room = stack.enter_context(open_room(campaign))
        stack.enter_context(with_drafts(room, DRAFT.only_suggesting("It is unfamiliar.")))
        reader.sign(room, "b", take_picked(room, "b").study, typed("No acute bony abnormality."))
        study, token = take_picked(room, "a").study, opening_links(room, ["a"], False)["a"]
        room.image_paths(study)[1].write_bytes(b"damaged")
        listener, site = stack.enter_context(listen("127.0.0.1", 0, ""))
        server = uvicorn.Server(uvicorn.Config(create_app(room, site), log_level="warning"))
        stack.enter_context(ThreadPoolExecutor()).submit(server.run, [listener])
        stack.callback(setattr, server, "should_exit", True)
        press, evaluate = stack.enter_context(browser(site.link(token)))

        def see(selector, words):
            found = f"[...document.querySelectorAll('{selector}')].map((e) => e.textContent).join()"
            wait_until(lambda: words in evaluate(found), 60, every=0.05)

        see("[data-shown] figure", "This image cannot be read")
        assert len(evaluate(f"({_GREYS})()")) > 0
        for sentence in ("a pleural effusion", "a left pleural effusion"):
            press("Alt+2")
            see(".backdrop mark", sentence)
        press("Alt+z")
        see(".backdrop mark", "a pleural effusion")
        see("#saved", "Saved")
        for key in " No acute b":
            press(key)
        see(".ending", "ony abnormality.")
        press("Tab"), press("Control+Enter")
        see("#confirm-dialog[open]", "did not load")
        assert study not in room.ledger().answers
        press("Tab"), press("Enter")
        see("#signed", "1 signed")
        signed = room.readings().signed["a", study]
    assert signed.signing.accepted == ["Pleural Effusion"] and not signed.signing.impression
    assert signed.answer.report.endswith(
        "There is a pleural effusion. No pneumothorax. No acute bony abnormality."
    )
