import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mitostroma.datasets import Sample, read_manifests, read_mask, read_outlines, read_points
from mitostroma.datasets.importers import import_dataset
from mitostroma.datasets.importers.splitting import split_by_case
from mitostroma.errors import InputError, UsageError


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set").mkdir()
    return tmp_path / "set"


def picture(path, size=(64, 48), color="pink"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, color).save(path)


def blank(path, size):
    """One bit a pixel, since a real label file needs an image of the real size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("1", size, 1).save(path, format="PNG")


def text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)


def imported(format_name, folder, **options):
    """Return the manifest's rows by their image's path, the problems and the notes."""
    manifest = folder.parent / "out/manifest.csv"
    done = import_dataset(format_name, folder, manifest, **options)
    samples = {
        each.image.resolve().relative_to(folder).as_posix(): each for each in read_manifests([manifest])
    }
    return samples, "\n".join(done.problems), "\n".join(done.notes)


def marks(sample):
    return [points.tolist() for points in read_points(sample)]


@pytest.fixture
def tupac(folder):
    for name in ("01/01.tif", "01/02.tif", "02/01.tif"):
        picture(folder / name)
    text(folder / "01/01.csv", "10,60\n")
    text(folder / "ground_truth/02/01.csv", "\ufeff5;6,5\r\n;\r\n")
    return folder


def test_tupac16_is_row_then_column_and_no_file_means_no_mitosis(tupac):
    samples, problems, _ = imported("tupac16", tupac)
    assert {name: marks(sample)[0] for name, sample in samples.items()} == {
        "01/01.tif": [[60, 10]],
        "01/02.tif": [],
        "02/01.tif": [[6.5, 5]],
    }
    assert {(sample.case, sample.mpp) for sample in samples.values()} == {
        ("TUPAC16-01", 0.25),
        ("TUPAC16-02", 0.25),
    }
    assert {sample.split for sample in samples.values()} == {"train", "val"}
    assert not problems


def test_a_case_pattern_holds_for_a_public_set_too(run, tupac):
    run("import", "tupac16", tupac, "-o", tupac / "m.csv", "--case-pattern", r"/(\d+)\.tif")
    cases = {(sample.image.stem, sample.case) for sample in read_manifests([tupac / "m.csv"])}
    assert cases == {("01", "01"), ("02", "02")}


def test_tupac16_without_its_ground_truth_is_not_a_set_of_negatives(folder):
    picture(folder / "01/01.tif")
    with pytest.raises(InputError, match="ground truth"):
        imported("tupac16", folder)
    assert list((folder.parent / "out").iterdir()) == []


def test_the_command_writes_what_it_can_and_names_the_rest(run, tupac):
    text(tupac / "03/07.csv", "1,1")
    text(tupac / "01/02.csv", "60,10")
    done = run("import", "tupac16", tupac, "-o", tupac / "m.csv", status=1)
    assert "03/07.csv: its image is missing" in done.stderr
    assert "02.csv: the point x = 10, y = 60 lies outside" in done.stderr
    assert len(read_manifests([tupac / "m.csv"])) == 2
    assert "icpr2012" in run("import", "camelyon", tupac, "-o", tupac / "n.csv", status=2).stderr


def test_an_import_replaces_only_its_own_untouched_files(tupac):
    manifest, files = tupac / "m.csv", tupac / "m_files"
    import_dataset("tupac16", tupac, manifest)
    first = manifest.read_text()
    text(files / "notes.txt", "mine")
    assert not import_dataset("tupac16", tupac, manifest).notes
    assert manifest.read_text() == first

    for edited in (manifest, files / "01_01.csv"):
        edited.write_text("my corrections")
        with pytest.raises(UsageError, match=f"{edited.name} already exists.*--overwrite"):
            import_dataset("tupac16", tupac, manifest)
        assert edited.read_text() == "my corrections"
        import_dataset("tupac16", tupac, manifest, overwrite=True)
        assert manifest.read_text() == first

    (tupac / "01/02.tif").unlink()
    import_dataset("tupac16", tupac, manifest)
    assert sorted(path.name for path in files.glob("[!.]*")) == ["01_01.csv", "02_01.csv", "notes.txt"]


def test_icpr2012_lists_each_mitosis_by_its_pixels(folder):
    for name in ("A00_v2/A00_01", "H00_v2/H00_01"):
        picture(folder / f"{name}.bmp")
        picture(folder / f"{name}.jpg", color="yellow")
        text(folder / f"{name}.csv", "10,20,11,20,10,21,11,21\n50,5\n")
    picture(folder / "A01_01.jpg", color="yellow")
    text(folder / "A01_01.csv", "1,1")
    picture(folder / "A02_01.bmp")
    samples, problems, _ = imported("icpr2012", folder)
    assert [(sample.case, sample.mpp) for sample in samples.values()] == [
        ("icpr-00", 0.2456),
        ("icpr-00", 0.2273),
    ]
    sample = samples["A00_v2/A00_01.bmp"]
    assert marks(sample) == [[[11, 21], [50.5, 5.5]], []]
    assert np.argwhere(read_outlines(sample)).tolist() == [[5, 50], [20, 10], [20, 11], [21, 10], [21, 11]]
    assert "A01_01.jpg: its mitoses are painted over" in problems
    assert "A02_01.bmp: it has no label file" in problems


def test_atypia14_takes_the_40x_frames_and_not_their_overlays(folder):
    for name in ("frames/x40/H03_00Aa.tiff", "frames/x20/H03_00A.tiff", "mitosis/H03_00Aa_mitosis.jpg"):
        picture(folder / name)
    text(folder / "mitosis/H03_00Aa_mitosis.csv", "60,10,0.8 \n")
    text(folder / "mitosis/H03_00Aa_not_mitosis.csv", "5,6,0.2 \n")
    samples, problems, notes = imported("atypia14", folder)
    (sample,) = samples.values()
    assert (marks(sample), sample.mpp, problems) == ([[[60, 10]], [[5, 6]]], 0.2273, "")
    assert "x20/H03_00A.tiff" in notes
    assert "val is empty" in notes


def test_midog_has_corner_boxes_lookalikes_and_unlabelled_images(folder):
    numbers = (1, 2, 3, 101, 151)
    for number in set(numbers) - {2}:
        picture(folder / f"{number:03}.tiff")
    boxes = [(1, 1, [10, 20, 30, 40]), (1, 2, [0, 0, 10, 10]), (2, 1, [0, 0, 9, 9]), (3, 7, [0, 0, 9, 9])]
    content = {
        "images": [{"id": number, "file_name": f"{number:03}.tiff"} for number in (*numbers, 1)],
        "annotations": [{"image_id": image, "category_id": kind, "bbox": box} for image, kind, box in boxes],
        "categories": [{"id": 7, "name": "apoptosis"}],
    }
    text(folder / "MIDOG.json", json.dumps(content))
    samples, problems, notes = imported("midog", folder)
    assert {name: (sample.mpp, marks(sample)) for name, sample in samples.items()} == {
        "001.tiff": (0.23, [[[20, 30]], [[5, 5]]]),
        "101.tiff": (0.25, [[], []]),
    }
    assert len(read_manifests([folder.parent / "out/manifest.csv"])) == 2  # none for the repeated entry
    assert "002.tiff is missing" in problems
    assert "'apoptosis'" in problems
    assert "151.tiff" in notes


def test_the_real_mitosis_label_files(data, folder):
    labels = shutil.copytree(data / "formats/labels", folder / "labels", copy_function=shutil.copyfile)
    for path in (labels, *labels.rglob("*/")):
        path.chmod(0o755)
    for table in labels.glob("icpr2012/*.csv"):
        blank(table.with_suffix(".png"), (2084, 2084))
    for table in labels.glob("atypia14/*_not_mitosis.csv"):
        blank(table.with_name(f"{table.name[:8]}.png"), (1539, 1376))
    for table in labels.glob("tupac16/*/01.csv"):
        blank(table.with_suffix(".png"), (5657, 5657))
    for name in ("001", "002", "003"):
        blank(labels / f"midogpp/{name}.png", (7215, 5412))

    def read(format_name, name):
        samples, problems, _ = imported(format_name, labels / name, overwrite=True)
        assert not problems
        return {name: marks(sample) for name, sample in samples.items()}

    assert [len(found[0]) for found in read("icpr2012", "icpr2012").values()] == [11, 13]
    atypia = read("atypia14", "atypia14")
    assert (atypia["A03_00Aa.png"], atypia["A12_07Ad.png"]) == ([[[1094, 1223]], [[1375, 542]]], [[], []])
    assert read("tupac16", "tupac16")["56/01.png"] == [[[2223, 1948], [3543, 99]], []]
    midog = read("midog", "midogpp")
    assert [len(mitoses + lookalikes) for mitoses, lookalikes in midog.values()] == [4, 16, 25]
    assert midog["001.png"][1][0] == [4361, 371]


def test_beck2011_colors_fringes_and_watermark(folder):
    colors = np.zeros((720, 1128, 3), np.uint8)
    for left, color in ((101, (190, 0, 0)), (303, (160, 160, 164)), (505, (0, 0, 255)), (707, (0, 255, 0))):
        colors[:, left:] = color
    picture(folder / "VGH_Training/0.1_280_5_5.jpg", (1128, 720))
    Image.fromarray(colors).save(folder / "VGH_Training/1_280_5_5.jpg", quality=60)
    (sample,) = imported("beck2011", folder)[0].values()
    assert (sample.image.name, sample.cohort, sample.mpp) == ("0.1_280_5_5.jpg", "VGH", 0.5)
    mask = read_mask(sample)
    assert mask[0, [50, 200, 400, 600, 900]].tolist() == [0, 1, 0, 0, 2]
    assert (set(mask[:, :700].flat), set(mask[:, 310:].flat)) == ({0, 1}, {0, 2})
    assert (mask[690:, 1080:].max(), mask[689, 1100], mask[700, 1079]) == (0, 2, 2)


def test_real_beck2011_labels_agree_with_the_masks_made_from_them(data, folder):
    (folder / "truth").mkdir()
    for label in (data / "formats/labels/beck2011").iterdir():
        shutil.copyfile(label, folder / "truth" / label.name)
        shutil.copyfile(data / "tissue/beck2011" / label.name, folder / label.name)
    samples, problems, _ = imported("beck2011", folder)
    assert (len(samples), problems) == (2, "")
    for sample in samples.values():
        expected = np.array(Image.open(data / f"tissue/beck2011/{sample.image.stem}.mask.png"))
        assert (read_mask(sample) == expected).mean() > 0.99


def test_bcss_codes_scale_and_patient(folder):
    name = "TCGA-A1-A0SK-DX1_xmin45749_ymin25055_MPP-0.5000.png"
    picture(folder / "rgbs_colorNormalized" / name, (8, 1))
    (folder / "masks").mkdir()
    Image.fromarray(np.array([[0, 1, 2, 3, 4, 7, 20, 99]], np.uint16)).save(folder / "masks" / name)
    samples, problems, _ = imported("bcss", folder)
    (sample,) = samples.values()
    assert (sample.case, sample.mpp) == ("TCGA-A1-A0SK", 0.5)
    assert read_mask(sample).tolist() == [[0, 1, 2, 2, 3, 0, 1, 0]]
    assert "unknown class 99" in problems


def test_folders_need_a_scale_and_known_classes(folder):
    for name in ("01_TUMOR/P1_a", "01_TUMOR/P2_a", "Stroma/P1/x", "Stroma/P2_b", "Nerve/P1_c"):
        picture(folder / f"{name}.png")
    text(folder / "Stroma/P2_broken.png", "")
    with pytest.raises(UsageError, match="--mpp"):
        imported("folders", folder)
    samples, problems, _ = imported("folders", folder, mpp=0.5)
    assert sorted((sample.case, sample.label) for sample in samples.values()) == [
        (case, label) for case in ("P1", "P2") for label in ("epithelium", "stroma")
    ]
    assert "unknown class 'Nerve'" in problems
    assert "P2_broken.png" in problems
    samples, *_ = imported("folders", folder, mpp=0.5, class_names=["nerve=other"], case_pattern=r"P(\d)")
    assert (samples["Nerve/P1_c.png"].label, samples["Nerve/P1_c.png"].case) == ("other", "1")


def test_folders_keep_their_own_split_unless_it_leaks(folder):
    for name in ("train/fat/P1_a", "train/fat/P2_a", "test/fat/P3_a"):
        picture(folder / f"{name}.png")
    samples, *_ = imported("folders", folder, mpp=0.5)
    assert samples["test/fat/P3_a.png"].split == "test"
    assert sorted(sample.split for sample in samples.values()) == ["test", "train", "val"]
    picture(folder / "test/fat/P1_b.png")
    with pytest.raises(InputError, match=r"case 'P1'.*test and train"):
        imported("folders", folder, mpp=0.5)


ROWS = st.lists(st.tuples(st.integers(0, 30), st.sampled_from(["fat", "stroma", "mitosis"])), min_size=1)


@given(rows=ROWS)
def test_any_split_is_by_case_whatever_the_order(rows):
    samples = [Sample(None, f"P{case}", "Lab", "train", 0.5, label=label) for case, label in rows]
    splits = {(sample.case, sample.split) for sample in split_by_case(samples, [])}
    assert splits == {(sample.case, sample.split) for sample in split_by_case(samples[::-1], [])}
    assert len(splits) == len({case for case, _ in rows})
    assert {split for _, split in splits} >= ({"train", "val"} if len(splits) > 1 else {"train"})


def test_a_split_is_70_15_15_and_a_rare_label_reaches_train_and_val():
    labels = ["mitosis"] * 2 + ["lookalike"] * 98
    samples = [
        Sample(None, f"P{case}", "Lab", "train", 0.5, label=label) for case, label in enumerate(labels)
    ]
    splits = [sample.split for sample in split_by_case(samples, [])]
    assert sorted(splits[:2]) == ["train", "val"]
    assert [splits.count(split) for split in ("train", "val", "test")] == pytest.approx([70, 15, 15], abs=1)
