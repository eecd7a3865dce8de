import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as some
from scipy.stats import ttest_1samp
from sklearn import metrics

from diag_core.evaluation import TrainOptions
from diag_core.evaluation.experiment import run_experiment
from diag_core.models import get_model
from diag_core.progress import silent
from diag_core.scoring import Scorecard, breakdown
from diag_core.scoring.paired_tests import compare_models, holm
from diag_core.scoring.scorecard import Run, confusion_matrix, scores
from diag_core.scoring.statistics import accuracy_interval
from tests.tasks import dataset, origin


@pytest.mark.filterwarnings("ignore")
@given(some.lists(some.tuples(some.integers(0, 3), some.integers(0, 3)), min_size=1, max_size=40))
@example([(0, 0), (1, 0), (2, 2), (2, 0)])  # class 1 is never predicted
@example([(0, 1), (0, 0), (0, 0)])  # class 1 is never true
def test_metrics_equal_scikit_learns(pairs):
    truth, predicted = np.array(pairs).T
    weighted = metrics.precision_recall_fscore_support(truth, predicted, average="weighted", zero_division=0)[
        :3
    ]
    kappa = np.nan_to_num(metrics.cohen_kappa_score(truth, predicted))
    expected = [
        metrics.accuracy_score(truth, predicted),
        *weighted,
        kappa,
        metrics.matthews_corrcoef(truth, predicted),
    ]
    assert list(scores(confusion_matrix(truth, predicted, 4)).values()) == pytest.approx(expected, abs=1e-9)


def scorecard(labels, answers):
    """An origin for each label, with a window for each of its answers."""
    classes = tuple(dict.fromkeys(labels))
    owner = [n for n, given in enumerate(answers) for _ in given]
    predicted = [classes.index(answer) for given in answers for answer in given]
    run = Run(
        fold="only",
        seed=0,
        origin=owner,
        place=[p for given in answers for p in range(len(given))],
        predicted=predicted,
    )
    origins = [origin(n, label, conditions={"load": str(n // 2)}) for n, label in enumerate(labels)]
    return Scorecard(
        classes=classes, origins=origins, runs=[run], split="fixed", held_out="", within_recording=False,
        simulated=True, window_kind="cycles", window_s=1, device="",
    )  # fmt: skip


def test_breakdowns_of_a_worked_example():
    both = "slip+misfire-1"
    card = scorecard(
        ["healthy", "slip", both, "slip+misfire-4"],
        [["healthy"] * 3, ["slip", "healthy", "healthy"], [both, "slip"], [both] * 3],
    )
    assert list(breakdown.by_recording(card)["verdict"]) == ["healthy", "healthy", "(tie)", both]
    parts = breakdown.by_part(card).set_index("part")
    assert list(parts.loc["slip", ["windows", "recall", "precision"]]) == [8, 6 / 8, 1]
    assert list(parts.loc["misfire-1", ["windows", "recall", "precision"]]) == [2, 1 / 2, 1 / 4]
    assert breakdown.by_group(card).iloc[2].tolist() == ["slip+misfire", 5, 4, 0.8, 1]
    assert list(breakdown.misses(card)["running_share"]) == [3 / 6, 5 / 6, 1]
    assert list(breakdown.by_condition(card, "load")["accuracy"]) == [4 / 6, 1 / 5]


def test_more_windows_of_the_same_acquisitions_do_not_narrow_the_interval():
    few, many = ({str(n): (size * (n % 4 > 0), size) for n in range(12)} for size in (5, 5000))
    assert accuracy_interval(few, 0.75) == pytest.approx(accuracy_interval(many, 0.75))
    assert accuracy_interval(dict(list(many.items())[:3]), 0.75) is None


def test_the_interval_covers_the_truth():
    generator, covered = np.random.default_rng(0), 0
    for _ in range(400):
        right = generator.binomial(50, generator.beta(1.6, 0.4, 10))
        low, high = accuracy_interval({str(n): (k, 50) for n, k in enumerate(right)}, right.mean() / 50)
        covered += low <= 0.8 <= high
    assert covered / 400 >= 0.95


def scored(accuracies, within_recording=False, windows=100):
    """A scorecard in which each seed (row) gets these parts of each acquisition's (column) windows right."""
    count = np.shape(accuracies)[1]
    runs = [
        Run(
            fold="",
            seed=seed,
            origin=np.repeat(range(count), windows).tolist(),
            place=list(range(windows)) * count,
            predicted=(np.arange(windows) >= np.round(row[:, None] * windows)).ravel().astype(int).tolist(),
        )
        for seed, row in enumerate(np.clip(accuracies, 0, 1))
    ]
    data = dataset([origin(n, "a") for n in range(count)], 1, 8)
    return Scorecard.of(data, runs=runs, within_recording=within_recording)


def test_the_paired_test_and_holm_against_scipy_and_a_closed_form():
    gains = np.array([0.3, 0.1, 0.45, -0.05, 0.2, 0.25, 0.4])
    ((pair,),) = compare_models([{"weak": scored([[0.5] * 7]), "strong": scored([0.5 + gains])}])
    assert (pair.first, pair.difference) == ("strong", pytest.approx(gains.mean()))
    assert pair.p_value == pytest.approx(ttest_1samp([*gains, 0], 0).pvalue)
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize(
    ("seeds", "acquisitions", "within_recording", "verdict"),
    [
        (1, 8, False, "strong is better"),
        (10, 5, False, "too few acquisitions"),
        (3, 2, True, "strong is better"),
        (2, 20, True, "too few seeds"),
    ],
)
def test_a_better_model_wins_only_in_a_large_enough_design(seeds, acquisitions, within_recording, verdict):
    cards = {
        name: scored(np.full((seeds, acquisitions), accuracy), within_recording)
        for name, accuracy in (("weak", 0.7), ("strong", 0.9))
    }
    assert compare_models([cards])[0][0].verdict.startswith(verdict)


def test_among_twelve_models_on_ten_recordings_the_weak_ones_are_found_and_the_equal_ones_are_not():
    generator = np.random.default_rng(0)
    kinds = {f"strong {n}": (0.971, 0.009) for n in range(8)} | {
        f"weak {n}": (0.695, 0.117) for n in range(4)
    }
    cards = {
        name: scored(generator.normal(*kind, (10, 1)).repeat(10, 1), True) for name, kind in kinds.items()
    }
    with_best = compare_models([cards])[0][:11]
    assert {pair.second for pair in with_best if pair.winner} == {f"weak {n}" for n in range(4)}
    assert {pair.generalises_over for pair in with_best} == {"seeds"}


def test_a_lucky_seed_is_no_better_model():
    generator, winners = np.random.default_rng(0), 0
    for _ in range(100):
        cards = {name: scored(generator.normal(0.6, 0.1, (3, 1)).repeat(12, 1), windows=20) for name in "ab"}
        winners += bool(compare_models([cards])[0][0].winner)
    assert winners <= 8


def test_shuffled_labels_score_chance_and_give_no_more_winners_than_the_level_allows(monkeypatch):
    """Each acquisition has its own colouring, which a model can learn, and its label is drawn at random."""
    monkeypatch.setattr("diag_core.models.novelty.NoveltyDetector.fit", lambda *_: None)  # slow, and unused
    generator, accuracies, winners, repeats = np.random.default_rng(0), [], 0, 60
    for repeat in range(repeats):
        data = dataset(
            [origin(n, label) for n, label in enumerate(generator.permutation(list("ab" * 16)))],
            4,
            1024,
            "log-mel",
        )
        spectra = np.fft.rfft(generator.standard_normal(data.signals.shape))
        colouring = np.exp(generator.standard_normal((32, 1, 9))).repeat(57, axis=2)[data.origin]
        data.signals[:] = np.fft.irfft(spectra * colouring)
        cards = {
            name: run_experiment(get_model(name), data, TrainOptions(), silent, lambda *_: None).scorecard
            for name in ("knn", "svc", "decision-tree")
        }
        accuracies += [card.scores["accuracy"] for card in cards.values()]
        winners += any(pair.winner for pair in compare_models([cards])[0])
        if repeat == 0:
            leaked = run_experiment(
                get_model("knn"), data, TrainOptions(protocol="bigrut"), silent, lambda *_: None
            )
            assert leaked.scorecard.scores["accuracy"] > 0.8
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.05)
    assert winners <= 0.05 * repeats
