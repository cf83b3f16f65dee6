import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from typer.testing import CliRunner

from dicomnode.analyses.detector import Detector
from dicomnode.cli.main import app
from dicomnode.errors import UserError
from dicomnode.inference.encoders import LocalExcitation
from dicomnode.inference.model_files import ModelFiles
from dicomnode.inference.settings import Architecture, Scoring
from dicomnode.training import calibration, runs
from dicomnode.training.calibration import calibrate_models
from dicomnode.training.data.cases import read_cases
from dicomnode.training.fitting.recipes import RECIPES
from dicomnode.training.fitting.trainer import Trainer, learning_rate_factor
from dicomnode.training.lesion import evaluation as lesion_evaluation
from dicomnode.training.pectoral import evaluation as pectoral_evaluation
from dicomnode.training.pectoral.cross_validation import split_by_patient
from tests.analyses.test_detector import needs_cuda
from tests.harness.programs import dicomnode


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)


@pytest.fixture
def few_images_suffice(monkeypatch):
    monkeypatch.setattr(calibration, "FEWEST_IMAGES", 1)


def narrow(task, **changes):
    return replace(RECIPES[task, "paper"], architecture=Architecture(encoder="plain", width=4), **changes)


def history(folder, task):
    return json.loads((folder / f"{task}-history.json").read_text())


def test_the_lesion_papers_recipe_learns_at_a_reduced_width(table, tmp_path):
    runs.train(narrow("lesion", epochs=40, learning_rate=0.05, batches=((2, 136),)), read_cases(table), tmp_path, "cpu")
    epochs = history(tmp_path, "lesion")
    assert epochs[-1]["val loss"] < epochs[0]["val loss"] / 2
    assert epochs[-1]["val mean sensitivity"] == 1
    assert Detector(tmp_path, "cpu").models.settings["lesion"].scoring.thresholds


def test_the_pectoral_papers_recipe_learns_and_cross_validates(table, tmp_path):
    recipe = narrow("pectoral", epochs=6, repeats=20, folds=2, input_size=(64, 32), learning_rate=0.02)
    runs.train(recipe, read_cases(table), tmp_path, "cpu")
    folds = json.loads((tmp_path / "cross-validation.json").read_text())["Means over images"]
    assert [fold["images"] for fold in folds] == [3, 3, 6]
    assert history(tmp_path, "pectoral")[-1]["val Dice"] > 0.8


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_out_each_patient_once_with_all_their_images(table, seed):
    cases = [case.model_copy(update={"exam": exam}) for exam in "123" for case in read_cases(table)]
    folds = split_by_patient(cases, 3, seed)
    held_out = sorted((case.patient, case.exam) for _, held in folds for case in held)
    assert held_out == [(f"P{index}", exam) for index in range(6) for exam in "123"]
    assert all({case.patient for case in fitted}.isdisjoint(case.patient for case in held) for fitted, held in folds)


def test_the_pectoral_papers_steps():
    factors = [learning_rate_factor("steps", epoch / 300) for epoch in (100, 101, 250, 251)]
    assert factors == pytest.approx([1, 0.1, 0.1, 0.01])


def test_an_interrupted_run_resumes_to_the_same_weights(table, tmp_path, monkeypatch):
    recipe, cases = narrow("pectoral", epochs=3, repeats=2, folds=1, input_size=(64, 32)), read_cases(table)
    runs.train(recipe, cases, tmp_path / "whole", "cpu")
    step = Trainer._step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "_step", lambda self, batch, done: step(self, batch, done) / (done < 0.5))
        runs.train(recipe, cases, tmp_path / "resumed", "cpu")
    assert len(history(tmp_path / "resumed/unfinished-pectoral", "pectoral")) == 1
    with pytest.raises(UserError, match="no model folder"):
        Detector(tmp_path / "resumed")
    changed = [cases[0].model_copy(update={"image": cases[1].image}), *cases[1:]]
    start = {"pectoral": ModelFiles.read(tmp_path / "whole", "pectoral")}
    usual = {"recipe": recipe, "cases": cases, "out": tmp_path / "resumed", "device": "cpu"}
    for other in ({"recipe": replace(recipe, learning_rate=1)}, {"cases": changed}, {"seed": 1}, {"start": start}):
        with pytest.raises(UserError, match="other settings, data, seed or starting weights"):
            runs.train(**usual | other)
    runs.train(**usual)
    assert history(tmp_path / "resumed", "pectoral") == history(tmp_path / "whole", "pectoral")


def test_another_table_is_trained_on_and_the_earlier_model_is_kept(table, tmp_path):
    recipe, cases = narrow("pectoral", epochs=1, repeats=2, folds=1, input_size=(64, 32)), read_cases(table)
    weights = []
    for rows in (cases, cases, cases[1:]):
        runs.train(recipe, rows, tmp_path, "cpu")
        weights.append(ModelFiles.read(tmp_path, "pectoral").weights)
    [kept] = tmp_path.glob("earlier-*")
    assert ModelFiles.read(kept, "pectoral").weights == weights[0] == weights[1] != weights[2]


def test_a_model_without_thresholds_is_refused_until_it_is_calibrated(table, tmp_path, few_images_suffice):
    files = ModelFiles.read(None, "lesion")
    replace(files, settings=files.settings.model_copy(update={"scoring": Scoring()})).write(tmp_path)
    with pytest.raises(UserError, match="has no thresholds"):
        Detector(tmp_path)
    calibrate_models(read_cases(table), None, tmp_path, "cpu")
    assert Detector(tmp_path).models.settings["lesion"].scoring.thresholds


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
def test_the_excitations_gradients_do_not_pass_through_channels_last_pooling(device, monkeypatch):
    layer, x, pool = LocalExcitation(16, 4), torch.randn(2, 16, 12, 10), torch.nn.functional.avg_pool2d
    [expected] = torch.autograd.grad(layer(x).square().sum(), layer.squeeze.weight)

    def plain_only(values, *arguments, **options):
        assert values.is_contiguous()
        return pool(values, *arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "avg_pool2d", plain_only)
    layer, x = (each.to(device, memory_format=torch.channels_last) for each in (layer, x))
    [found] = torch.autograd.grad(layer(x).square().sum(), layer.squeeze.weight)
    torch.testing.assert_close(found.cpu(), expected, rtol=0.01, atol=0.01)


def test_a_site_fine_tunes_the_outlines_alone(table, tmp_path):
    options = ("--data", table, "--fine-tune", "--epochs", 1, "--out", tmp_path)
    assert "no row of source" in dicomnode("train", "outline", *options, "--tight-from", "typo").stderr
    assert dicomnode("train", "outline", *options).returncode == 0
    assert Detector(tmp_path).models.version != Detector().models.version
    assert history(tmp_path, "outline")[-1]["val Dice"] > 0.85


@pytest.mark.parametrize("network", ["suspicion", "calcifications", "nipple", "density"])
def test_each_further_network_is_fine_tuned_and_evaluated(fine_table, tmp_path, network):
    options = (network, "--data", fine_table, "--out", tmp_path)
    assert dicomnode("train", *options, "--fine-tune", "--epochs", 1).returncode == 0
    assert ModelFiles.read(tmp_path, network).weights != ModelFiles.read(None, network).weights
    done = dicomnode("evaluate", *options, "--models", tmp_path, "--json")
    first_table = next(rows for rows in json.loads(done.stdout).values() if isinstance(rows, list))
    row = {name: cell["value"] if isinstance(cell, dict) else cell for name, cell in first_table[0].items()}
    expected = {
        "suspicion": {"masses": 2, "positive": 1},
        "calcifications": {"clusters": 2, "0.1": 1},
        "nipple": {"images": 3, "median": pytest.approx(0, abs=4)},
        "density": {"exams": 3},
    }[network]
    assert {name: row[name] for name in expected} == expected


def test_calibrate_sets_the_thresholds_of_both_searches_on_fine_images(fine_table, table, tmp_path, few_images_suffice):
    assert list(calibrate_models(read_cases(table), None, tmp_path, "cpu")) == ["lesion"]
    scorings = calibrate_models(read_cases(fine_table), None, tmp_path, "cpu")
    assert Detector(tmp_path).models.settings["calcifications"].scoring == scorings["calcifications"].scoring


def test_a_site_fine_tunes_recalibrates_and_evaluates(table, tmp_path, few_images_suffice):
    tuned, calibrated = tmp_path / "tuned", tmp_path / "calibrated"
    assert dicomnode("train", "lesion", "--data", table, "--fine-tune", "--epochs", 1, "--out", tuned).returncode == 0
    for task in ("lesion", "second-look"):
        assert ModelFiles.read(tuned, task).weights != ModelFiles.read(None, task).weights
    trained = ModelFiles.read(tuned, "lesion")
    assert trained.settings.scoring == ModelFiles.read(None, "lesion").settings.scoring  # val has one normal image
    assert "at least 60 normal images" in dicomnode("calibrate", "--data", table, "--out", tuned).stderr
    report = CliRunner().invoke(app, ["calibrate", "--data", str(table), "--out", str(tuned)]).stdout
    assert "| old threshold |" in report and "| lesion | screening | 1 | 1 |" in report
    assert ModelFiles.read(tuned, "lesion").weights == trained.weights
    calibrate_models(read_cases(table), tuned, calibrated, "cpu")
    done = dicomnode("evaluate", "lesion", "--data", table, "--models", calibrated, "--out", tmp_path, "--json")
    figures = json.loads(done.stdout)
    assert figures["Lesions pooled: sensitivity at false marks an image"][0]["0.25"]["value"] == 1
    assert figures["Operating points"][1]["normal exams with no mark"]["value"] == 1
    assert {"froc.png", "reliability.png", "misses.png", "lesion.md"} <= {path.name for path in tmp_path.iterdir()}


def test_the_papers_candidate_rule_and_the_stress_runs_find_the_mass(detector, table, tmp_path):
    tables = lesion_evaluation.evaluate(detector, read_cases(table)[6:], tmp_path, paper_rule=True, with_stress=True)
    assert [row["sensitivity at 0.5"].value for row in tables["Other contrast, sharpness and noise"]] == [1] * 7


def test_the_network_and_the_baseline_both_find_the_phantoms_muscle(detector, table, tmp_path):
    rows = pectoral_evaluation.evaluate(detector, read_cases(table)[6:], tmp_path)["Means over images"]
    assert {row["data"]: row["Dice"].value > 0.9 for row in rows} == {"all, U-Net": True, "all, RANSAC": True}


def test_training_on_pictures_imports_no_dicom_package():
    loaded = "import sys, dicomnode.training.runs; print({'pydicom', 'highdicom', 'pynetdicom'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", loaded], text=True).strip() == "set()"
