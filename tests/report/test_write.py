import base64
import io
import re
import shutil

import pandas as pd
import pytest
from PIL import Image

from bical.compute.files import write_parquet
from bical.data.subset import label_shares
from bical.errors import BicalError
from bical.experiment.scoring import rescore
from bical.labelers import label_reports
from bical.report import learning_curves_png
from bical.store import Trial
from tests.report.synthetic import report_on, rules, synthetic_run

MARKUP = '<script>document.title = "ran"</script> <img src="missing.png"> | <unk> & more'
GAINS = {
    **{"random": 0, "bical": 0.5, "bical-c25": 0, "bical-c75": 0, "nsp": -0.5},
    **{"ensp": 0, "ensv": 0, "maxherding": 0, "full-tune": 0.5},
}


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """A run of nine strategies and its report, with samples. Every report holds markup."""
    folder = tmp_path_factory.mktemp("grid")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BICAL_CACHE", str(folder / "cache"))
        run = synthetic_run(folder / "run", GAINS, rounds=2, scored=200, stop={("ensv", 2): 1})
        reports = pd.read_parquet(run.reports)
        write_parquet(reports.assign(report=reports["report"] + f" {MARKUP}"), run.reports)
        labels = label_reports(rules(), reports["report"])
        write_parquet(label_shares(labels, labels[::2]), run.subset)
        for image in pd.read_parquet(run.studies)["image"]:
            Image.new("L", (32, 32), 128).save(image)
        return run, report_on(run, samples=2)


def saved(run, name):
    return pd.read_csv(run.path / "report-files" / f"{name}.csv", index_col=0)


def test_verdicts(grid):
    said = dict(line.split(". ")[0].split(": ") for line in grid[1].verdicts[:7])
    assert said.pop("bical") == "better than random"
    assert said.pop("nsp") == "worse than random"
    assert set(said.values()) == {"no clear difference from random"}
    assert "full-tune" not in said
    assert "ensv has 1 of 2 in seed 2" in grid[1].verdicts[7]


def test_the_papers_tables_agree_with_the_metrics(grid):
    run, report = grid
    metrics = pd.read_parquet(run.metrics).query("convention == 'positive' and n_labelled >= 20")
    means = metrics.pivot_table("value", "strategy", "metric").loc[list(GAINS)]
    for table, metric in (("text-words", "bleu_2"), ("clinical-words", "clinical_macro_recall")):
        assert saved(run, table)[metric].to_dict() == pytest.approx(means[metric].to_dict())
    assert saved(run, "clinical-words").loc["full-tune", "n_labelled"] == 60
    assert saved(run, "clinical-words").loc["ensv", "seeds"] == 2
    for measure in ("precision", "recall", "f1"):
        edema = saved(run, f"observation-{measure}-words").loc["Edema", list(GAINS)]
        assert list(edema) == pytest.approx(list(means[f"finding_edema_{measure}"]))
    assert list(saved(run, "ablation-words").index) == [
        *("c = 0.25 (bical-c25)", "c = 0.5 (bical)", "c = 0.75 (bical-c75)")
    ]
    assert len(saved(run, "subset")) == 14
    assert list(saved(run, "time-trials").loc[["Shared first round", "bical"], "total"]) == [3, 3]
    assert list(report.summary["strategy"]) == list(GAINS)


def test_controls_tell_a_model_that_reads_images_from_one_that_does_not(grid):
    run, report = grid
    controls = saved(run, "controls")
    gained = controls["clinical_macro_f1"] - controls["clinical_macro_f1_shuffled"]
    assert gained["bical"] > 0.3
    assert abs(gained["nsp"]) < 0.02
    assert not any("as well as bical" in line for line in report.verdicts)


def test_a_model_that_ignores_the_image_and_picks_that_all_tie_are_pointed_out(tmp_path):
    run = synthetic_run(tmp_path, {"random": 0.5, "bical": 0}, seeds=[0], rounds=2)
    last = run.round(run.trials()[1], 2)
    for path, change in (
        (last.generations, {"generated": "Normal."}),
        (last.selection, {"tie": True}),
    ):
        write_parquet(pd.read_parquet(path).assign(**change), path)
    _, ties, shuffled, fixed, random, bical = report_on(run).verdicts
    assert random.startswith("Drafts of random: better than the template.")
    assert bical.startswith("Drafts of bical: not shown to be better than the template.")
    assert ties.startswith("Ties decided 100% of bical's picks")
    assert re.search(r"shuffling the reports .* as well as bical\.$", shuffled)
    assert re.search(r"one fixed report .* as well as bical\.$", fixed)


def test_drafts_a_forecast_and_every_study_are_on_the_page(tmp_path):
    run = synthetic_run(tmp_path, {"random": 0, "bical": -1}, seeds=(0, 1))
    for seed, stated in enumerate(["", "Edema"]):
        path = run.round(Trial("random", seed), 3).generations
        drafts = {"stated": stated, "denied": "Fracture", "suggested": ""}
        write_parquet(pd.read_parquet(path).assign(**drafts), path)
    record = run.record()
    record["data"]["left_out"]["in the validation split"] = 8
    run.write_record(record)
    page = report_on(run).path.read_text()

    truth = pd.read_parquet(run.reports)["report"][60:]
    real, edema, fracture = (truth.str.count(word).sum() for word in ("There", "edema", "fracture"))
    drafts = saved(run, "drafts").loc["random"]
    assert drafts[["share_right", "share_denied"]].tolist() == pytest.approx(
        [edema / 80, fracture / real]
    )
    assert (drafts["template_corrections"], drafts["corrections"]) == (real, real + 40 - edema)
    assert "full best-guess report" in page
    assert "150 studies came in: 60 in the pool, 80 scored, 2 left out (no report) and 8" in page

    forecast = saved(run, "forecast")
    assert forecast[["strategy", "more"]].to_numpy().tolist() == [["random", 10], ["random", 30]]
    batch, doubling = forecast["expected"]
    assert doubling > 0 and batch / doubling == pytest.approx(0.415, abs=0.001)  # log2(40 / 30)


def test_abnormal_and_tied_shares(grid):
    run, _ = grid
    batches = saved(run, "batches").query("seed == 0 and round == 2").loc["bical"]
    picks = pd.read_parquet(run.selections).query(
        "strategy == 'bical' and seed == 0 and round == 2"
    )
    abnormal = ~pd.read_parquet(run.reports).set_index("id")["report"].str.contains("clear")
    assert batches["abnormal_share"] == pytest.approx(abnormal[picks["id"]].mean())
    assert batches["pool_abnormal_share"] == pytest.approx(abnormal[:60].mean())
    assert batches["tie_share"] == pytest.approx(picks["tie"].mean())


def test_every_download_is_also_a_file_beside_the_page(grid):
    run, report = grid
    links = re.findall(r'download="([^"]+)" href="data:[^,]+,([^"]+)"', report.path.read_text())
    files = {path.name: path.read_bytes() for path in run.path.glob("report-files/[!.]*")}
    assert {name: base64.b64decode(data) for name, data in links} == files
    assert {"map.svg", "learning-curves.svg", "text-words.tex"} <= files.keys()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_in_chromium_with_no_network(grid):
    from playwright.sync_api import expect, sync_playwright

    address, requests, errors = grid[1].path.as_uri(), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.route(lambda url: url != address, lambda route: route.abort())
        page.goto(address)

        assert page.title() == "Comparing 9 strategies"
        assert page.locator("script").count() == 0
        assert MARKUP in page.locator(".card").first.inner_text()
        references = page.locator(".card dl div:first-child").all_inner_texts()
        assert ["clear" in text for text in references] == [False, True]
        assert page.locator(".card img").count() == 2
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator(".findings li").first.bounding_box()["y"] < 400
        with page.expect_download() as download:
            page.locator("#text-words").get_by_text("CSV").click()
        assert download.value.path().read_text().startswith("strategy,n_labelled")

        too_wide = """[...document.querySelectorAll("html, .scroll")]
            .filter(box => box.scrollWidth > box.clientWidth).map(box => box.parentNode.id)"""
        assert page.evaluate(too_wide) == []
        page.emulate_media(media="print")
        page.set_viewport_size({"width": 688, "height": 1000})  # A4, inside the margins.
        assert page.evaluate(too_wide) == []

        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 390, "height": 800})
        # A chart's text keeps its size only if the chart is not shrunk.
        unshrunk = """() => [...document.querySelectorAll(".plot")]
            .every(plot => plot.naturalWidth > 0 && plot.width > 0.95 * plot.naturalWidth)"""
        for plot in page.locator(".plot").all():
            expect(plot).to_have_js_property("naturalWidth", 365)
        assert page.evaluate(unshrunk)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        table = page.locator("#text-words .scroll")
        assert table.evaluate("box => (box.scrollLeft = 200, box.scrollLeft)") == 200
        assert table.locator("tbody th").first.bounding_box()["x"] == 16
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert errors == []


def test_by_default_nothing_of_a_patient_is_written(tmp_path):
    images = [f"data.image_folder={tmp_path / 'Okonkwo'}"]
    run = synthetic_run(tmp_path / "run", seeds=[0], rounds=2, pool=15, overrides=images)
    report = report_on(run, protocols=["words", "paper"])
    assert saved(run, "text-paper").loc["bical", "n_labelled"] == 15
    written = [report.path, *run.path.glob("report-files/*")]
    text = (
        "".join(path.read_text("latin-1") for path in written)
        + f"{report.verdicts}{report.summary}"
    )
    for private in ("study-0", "patient-", "Frontal view", "image/jpeg", "someone", "Okonkwo"):
        assert private not in text
    assert str(tmp_path) not in text


@pytest.mark.parametrize("strategy", ["random", "full-tune"])
def test_a_bare_run_that_has_lost_its_images(tmp_path, strategy):
    run = synthetic_run(tmp_path / "run", {strategy: 0}, seeds=[0], rounds=1, scored=1)
    run.image_embeddings("encoder").unlink()
    reports = pd.read_parquet(run.reports)
    write_parquet(reports.assign(report=reports["report"] + " Seen by Dr Okonkwo."), run.reports)
    report = report_on(run, samples=3)
    assert report.overall.startswith("No verdict")
    page = report.path.read_text()
    assert "its image cannot be read" in page and "Frontal view" in page
    assert "Okonkwo" not in page and "study-0" not in page
    assert not (run.path / "report-files/map.svg").exists()


def test_a_run_with_no_finished_round_is_refused(tmp_path):
    run = synthetic_run(tmp_path, {"random": 0}, seeds=[0], stop={("random", 0): 0})
    with pytest.raises(BicalError, match="no finished round"):
        report_on(run)


def test_the_curves_grow_with_the_run(tmp_path):
    run = synthetic_run(tmp_path, seeds=[0, 1], rounds=2, stop={("bical", 1): 1})

    def blue_pixels():
        picture = Image.open(io.BytesIO(learning_curves_png(run, rules(), "words"))).convert("RGB")
        return {colour: n for n, colour in picture.getcolors(2**24)}.get((0x1B, 0x6C, 0xA8), 0)

    assert blue_pixels() == 0
    rescore(run, rules(), ["words"])
    assert blue_pixels() > 100
