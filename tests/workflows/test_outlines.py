import json
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score

import attnjax
from attnjax.data.images import marks
from attnjax.data.images.decode import Pixels
from attnjax.model import saved
from attnjax.model.scorer import Scorer
from attnjax.solving import outlines
from tests import samples
from tests.data.images.test_pixel_size import X_RAY, enhanced
from tests.data.images.test_pixels import dicom


@pytest.fixture
def drawn(tmp_path):
    """Red squares with their masks and pixel sizes, and images with nothing."""
    rows = ["image,label,mask,Pixel mm"]
    for index in range(12):
        pixels, (left, top, right, bottom) = samples.spot(700 + index)
        mask = np.zeros(pixels.shape[:2], bool)
        mask[top:bottom, left:right] = is_red = index > 2
        Image.fromarray(pixels if is_red else samples.noise(700 + index)).save(
            tmp_path / f"{index}.png"
        )
        Image.fromarray(mask).save(tmp_path / f"{index}_mask.png")
        rows.append(f"{index}.png,{'red' if is_red else 'normal'},{index}_mask.png,0.5")
    return samples.write(tmp_path / "manifest.csv", "\n".join(rows))


def test_dice_and_diameters_are_those_of_the_masks_that_users_get(cv_run, drawn, tmp_path):
    found = attnjax.evaluate(cv_run, drawn, out=tmp_path / "out").metrics["test"]
    result = attnjax.load(cv_run.workdir).predict([tmp_path / f"{n}.png" for n in range(12)])
    truths = [np.array(Image.open(tmp_path / f"{n}_mask.png")) for n in range(12)]
    dice = [
        f1_score(t.ravel(), m.ravel()) for t, m in zip(truths, result.masks, strict=True) if t.any()
    ]
    assert found["dice"]["value"] == pytest.approx(np.mean(dice)) and np.mean(dice) > 0.7
    true_diameter = 11 * 2**0.5 + 1
    errors = [abs((each or 0) / true_diameter - 1) for each in result.diameter_px[3:]]
    assert found["diameter_error"]["value"] == pytest.approx(np.median(errors))
    assert [mask.any() for mask in result.masks] == [d != "normal" for d in result.decision]
    row = samples.rows(tmp_path / "out" / "predictions.csv")[-1]
    assert float(row["diameter_mm"]) == pytest.approx(float(row["diameter_px"]) / 2)


def test_boxes_are_scored_as_boxes_and_never_on_images_that_were_learned(cv_run):
    test, cv = cv_run.metrics["test"], cv_run.metrics["cv"]
    assert test["box_dice"]["value"] > 0.7 and "box_dice" in test["dice"]["reason"]
    assert cv["box_dice"]["value"] is None


def test_masks_are_upright_at_the_originals_size_and_check_reads_them_back(cv_run, tmp_path):
    pixels, (left, top, right, bottom) = samples.spot(800)
    upright, turned = Image.fromarray(pixels).resize((96, 80)), Image.Exif()
    turned[0x0112] = 6
    samples.image(tmp_path / "new" / "clear.png")
    upright.rotate(90, expand=True).save(tmp_path / "new" / "turned.png", exif=turned)
    out, flags = tmp_path / "out", ("--masks", "--overlays")
    assert samples.command("predict", cv_run.workdir, tmp_path / "new", f"--out={out}", *flags) == 0
    mask = np.array(Image.open(out / "masks" / "turned.png")) > 0
    assert mask.shape == (80, 96) and mask[top + bottom, left + right]
    clear, red = samples.rows(out / "predictions.csv")
    assert (clear["diameter_px"], red["diameter_mm"], red["mask"]) == ("", "", "masks/turned.png")
    coco = json.loads((out / "lesions.json").read_text())
    assert [image["file_name"] for image in coco["images"]] == ["clear.png", "turned.png"]
    (lesion,) = coco["annotations"]
    assert lesion["area"] == mask.sum()
    records = samples.read(out / "lesions.json").records
    assert [record.label for record in records] == ["normal", "red"]
    assert records[1].path == tmp_path / "new" / "turned.png"
    assert f1_score(mask.ravel(), marks.outlined(records[1], (96, 80)).ravel()) > 0.95


def test_a_size_at_the_detector_says_so_wherever_it_is_written(cv_run, tmp_path, capsys):
    file = samples.write(tmp_path / "new" / "a.dcm", dicom(samples.spot(800)[0], **X_RAY))
    samples.write(tmp_path / "new" / "b.dcm", enhanced(0.1, 0.3, frame=samples.spot(800)[0]))
    out = tmp_path / "out"
    assert samples.command("predict", cv_run.workdir, file.parent, f"--out={out}", "--masks") == 0
    assert "at the detector" in "".join(capsys.readouterr())
    rows = samples.rows(out / "predictions.csv")
    scales = [float(row["diameter_mm"]) / float(row["diameter_px"]) for row in rows]
    assert scales == pytest.approx([0.18, 0.1, 0.3], rel=1e-4)
    assert [row["size_note"] for row in rows] == ["at the detector", "", ""]
    assert "at the detector" in (out / "lesions.json").read_text()
    assert attnjax.load(cv_run.workdir).predict(file).size_note == ["at the detector"]


def test_an_evaluation_says_that_sizes_are_at_the_detector(cv_run, tmp_path):
    rows = ["image,label,xmin,ymin,xmax,ymax"]
    for index in range(3):
        pixels, box = samples.spot(810 + index)
        samples.write(tmp_path / "data" / f"{index}.dcm", dicom(pixels, **X_RAY))
        rows.append(",".join(map(str, (f"{index}.dcm", "red", *box))))
    table = samples.write(tmp_path / "data" / "manifest.csv", "\n".join(rows))
    attnjax.evaluate(cv_run, table, out=tmp_path / "out")
    assert samples.rows(tmp_path / "out" / "predictions.csv")[0]["size_note"] == "at the detector"
    assert "Up to 10 mm at the detector" in (tmp_path / "out" / "report.html").read_text()


def test_a_papers_recipe_gives_rough_outlines(run):
    pixels, (left, top, right, bottom) = samples.spot(801)
    result = attnjax.load(run.workdir).predict(pixels)
    assert result.rough and result.masks[0][top:bottom, left:right].any()
    assert "The outlines are rough" in (run.workdir / "report.html").read_text()


def test_the_zoom_gets_a_decoder_that_changes_only_outlines(cv_run, kinds, tmp_path, monkeypatch):
    monkeypatch.setattr("attnjax.solving.outlines.ENOUGH_IMAGES", 10)
    run = attnjax.train(samples.ensemble_config(kinds, data__severe_classes="red"), tmp_path)
    assert run.metrics["test"]["box_dice"]["value"] > 0.7
    loss = cv_run.metrics["test"]["loss"]["value"]
    assert run.metrics["test"]["loss"]["value"] == pytest.approx(loss, abs=1e-3)

    model = saved.read(tmp_path)
    assert model.network.zoom_outlines
    image = np.asarray(Image.fromarray(samples.spot(5)[0]).resize((32, 32)))
    ((_, answer),) = Scorer(model).score([(None, Pixels(image))])
    pure = model.apply(model.variables, image[None]).reading.outline[0]
    np.testing.assert_allclose(pure, answer.reading.outline, atol=0.05)


def test_a_decoder_is_fitted_again_only_if_a_mark_has_changed(drawn, monkeypatch):
    fits = []
    fit_decoder = outlines.fit_decoder
    monkeypatch.setattr(outlines, "fit_decoder", lambda *a: fits.append(a[2]) or fit_decoder(*a))
    config = samples.ensemble_config("")
    images, masks = ([drawn.with_name(f"{n}{end}.png") for n in range(12)] for end in ("", "_mask"))
    labels = ["normal"] * 3 + ["red"] * 9
    attnjax.fit(images, labels, masks, config=config)
    attnjax.fit(images, ["red", *labels[1:]], masks, config=config)
    assert len(fits) == 1
    shutil.copy(masks[4], masks[5])
    attnjax.fit(images, labels, masks, config=config)
    assert (fits[0] != fits[1]).any(axis=(1, 2)).sum() == 1
