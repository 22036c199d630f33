"""The page, for a model of several findings."""

from playwright.sync_api import expect

from attnjax import runs
from tests import samples
from tests.web.gestures import named, press, reviewing, until


def test_review_has_a_tick_box_for_each_finding(visit, serve, findings_run):
    served = serve(findings_run.workdir)
    page = reviewing(visit, served)
    images = served.images()
    place = next(n for n, item in enumerate(images) if item["label"] == "Mass|Line?")
    page.locator("#queue button").nth(place).click()
    named(page, images[place])
    line, mass, none, nodule = page.locator("#labels [type=checkbox]").all()
    expect(mass).to_be_checked()
    expect(line).to_have_js_property("indeterminate", True)
    press(page, "2", "1", "1")
    expect(none).to_be_checked()
    press(page, "u", "u", "u")
    shared = page.locator("#review-tab .heat").get_attribute("src")
    page.select_option("#review-tab .finding", "Nodule")
    expect(page.locator("#review-tab .heat")).not_to_have_attribute("src", shared)
    expect(page.locator("#review-tab .heat")).to_have_css("opacity", "0.45")
    nodule.click()  # The keys go on working from a tick box.
    expect(nodule).to_be_checked()
    expect(none).not_to_be_checked()
    press(page, "Enter")
    until(page, served.verdicts)
    assert [verdict.label for verdict in served.verdicts()] == ["Mass|Nodule|Line?"]


def test_corrected_findings_reach_the_manifest_and_a_retraining(serve, findings_run, tmp_path):
    served = serve(findings_run.workdir)
    item = served.images(query="label=No Finding")[0]
    served.correct(item, label="Mass|Tumour", status=400)
    served.correct(item, label="Nodule|Line")
    file = samples.write(tmp_path / "manifest.csv", served.client.get("/api/own/manifest.csv").data)

    def marks(data):
        return {r.path.name: (r.label, r.marked_as("Nodule").boxes) for r in data.records}

    expected = marks(runs.read_records(findings_run.workdir)) | {item["name"]: ("Line|Nodule", ())}
    assert marks(samples.read(file)) == expected
    served.ask("training", "POST")
    (run,) = served.settle()["runs"]
    assert marks(runs.read_records(served.session.space.path(run["name"]))) == expected
