"""AlexNet on patches."""

import numpy as np
from numpy.typing import NDArray
from study import Study, in_split, percent, shuffled, table

from mitostroma.evaluation.metrics import Estimate, binary_metrics
from mitostroma.models.cascade import Logits, judge
from mitostroma.models.folder import CARD_NAME
from mitostroma.papers.jimenez.alexnet import PATCH_PX
from mitostroma.papers.jimenez.training.alexnet import AlexNetSettings, fit_alexnet, save_alexnet
from mitostroma.papers.jimenez.training.patches import Patches, false_candidates, lookalikes, mitoses
from mitostroma.training.calibration import calibrate_detector
from mitostroma.training.curves import save_curves
from mitostroma.training.job import write_card
from mitostroma.training.loop import predictor

PAPER_CONFUSION = {"tp": 551, "fn": 34, "fp": 32, "tn": 724}  # its Table 4
NEGATIVES_PER_MITOSIS = 7563 / 5850  # its Table 2
EPOCHS = 20
BY_PATIENT = "alexnet-paper-by-patient"
COLUMNS = ["Accuracy", "Sensitivity", "Specificity", "F1", "TP / FN / FP / TN"]


def confusion(called: NDArray[np.bool_], truth: NDArray[np.bool_]) -> dict[str, int]:
    cells = {"tp": called & truth, "fn": ~called & truth, "fp": called & ~truth, "tn": ~called & ~truth}
    return {name: int(cell.sum()) for name, cell in cells.items()}


def confusion_cells(counts: dict[str, int]) -> list[str]:
    figures = binary_metrics(**counts)
    chosen = [figures[name] for name in ("accuracy", "tpr", "tnr", "f1")]
    matrix = " / ".join(map(str, counts.values()))
    return [*(percent(None if value is None else Estimate(value)) for value in chosen), matrix]


def classification(study: Study) -> str:
    positives = mitoses(study.fields)
    negatives = shuffled(false_candidates(study.fields))[: round(NEGATIVES_PER_MITOSIS * len(positives))]
    pool = (positives + negatives).rotated()
    settings = AlexNetSettings(epochs=study.scaled(EPOCHS), shift_px=0, mirror=False, color_jitter=0)

    def trained(name: str, training: Patches, validation: Patches) -> Logits:
        run = study.run(name)
        network = fit_alexnet(run, settings, training, validation)
        save_curves(run.curves, run.out)
        if name == BY_PATIENT and not (run.out / CARD_NAME).exists():
            write_card(run.out, calibrate_detector(run, save_alexnet(run, settings, network, study.target)))
        return predictor(network, run.device)

    def scored(logits: Logits, patches: Patches) -> list[str]:
        called = judge(logits, patches.cut(PATCH_PX)[..., :3]) > 0
        return confusion_cells(confusion(called, patches.is_mitosis))

    mixed, (val_from, test_from) = shuffled(pool), (round(share * len(pool)) for share in (0.7, 0.9))
    at_random = trained("alexnet-paper", mixed[:val_from], mixed[val_from:test_from])
    rows = [
        ["The paper", "its test", *confusion_cells(PAPER_CONFUSION)],
        ["Paper's recipe, random split", "random 10 %", *scored(at_random, mixed[test_from:])],
    ]
    by_patient = {
        "Paper's recipe, by patient": trained(BY_PATIENT, in_split(pool, "train"), in_split(pool, "val")),
        "`train alexnet`, by patient": study.default_model("alexnet").graph("model"),
    }
    against_lookalikes = in_split((positives + lookalikes(study.fields)).rotated(), "val")
    for name, logits in by_patient.items():
        rows += [[name, split, *scored(logits, in_split(pool, split))] for split in ("val", "test")]
        rows += [[name, "val, look-alikes as negatives", *scored(logits, against_lookalikes)]]
    return table(["Model", "Patches", *COLUMNS], rows)
