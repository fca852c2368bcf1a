"""Users' own models: scikit-learn's, and subclasses of Model."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
from mne.decoding import CSP
from planted import accuracy, planted_trial, planted_trials
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import aadkit
from aadkit import Decisions, Decoder, InputError, Model

SHORT = {"models": {"regressor": {"max_lag": 0.15}}}


def same_decisions(first, second, trial):
    np.testing.assert_allclose(
        first.decode(trial).probabilities, second.decode(trial).probabilities, atol=1e-6
    )


def streamed(decoder, trial):
    stream = decoder.stream()
    pieces = [np.array_split(series, 37) for series in (trial.eeg, *trial.streams)]
    return Decisions.join([stream.push(eeg, speech) for eeg, *speech in zip(*pieces, strict=True)])


def test_scikit_learns_ridge_scores_as_the_built_in_one_does():
    trials, unseen = planted_trials(4, gain=0.3, switch=False), planted_trial(9, gain=0.3)
    power = np.var(Decoder("ridge").fit(trials).parts.scorer.frontend.run(unseen).eeg)
    ours = Decoder("ridge:shrinkage=0.2").fit(trials).evidence(unseen)
    theirs = Decoder(Ridge(0.2 * power * 4 * 1280)).fit(trials).evidence(unseen)
    np.testing.assert_allclose(theirs.scores, ours.scores, atol=0.03)


def test_on_real_recordings_it_comes_within_two_points_of_the_built_in_one(real, tmp_path):
    study = aadkit.load(real / "dtu/segments.csv", subjects=["S01", "S07"])
    settings = {"protocol": "loao", "tracker": "window", "holdout": "none", "controls": False}
    results = aadkit.evaluate(study, tmp_path, model=["ridge", Ridge(1e3)], **settings)
    ours, theirs = results.summary["accuracy"]
    assert ours > 0.58 and theirs == pytest.approx(ours, abs=0.02)


@pytest.mark.parametrize("regressor", [Ridge(), make_pipeline(StandardScaler(), PCA(20), Ridge())])
def test_a_linear_regressor_is_saved_and_exported_without_its_code(regressor, tmp_path):
    decoder = Decoder(regressor, config=SHORT).fit(planted_trials(3))
    assert accuracy(decoder, [planted_trial(9)]) > 0.8
    decoder.save(tmp_path / "m.aad")
    same_decisions(Decoder.load(tmp_path / "m.aad"), decoder, planted_trial(9))
    assert aadkit.export_onnx(decoder, tmp_path / "m.onnx")["scorer"]["parameters"] == 11 * 8 + 2
    assert not hasattr(regressor, "n_features_in_")  # the user's own object is left unfitted
    with pytest.raises(InputError, match="holds no code"):
        Decoder.load(tmp_path / "m.aad").fit(planted_trials(2))


def test_a_regressor_with_one_output_takes_several_features():
    trials = [
        replace(t, streams=[np.hstack([s, s**2]) for s in t.streams]) for t in planted_trials(4)
    ]
    assert accuracy(Decoder(BayesianRidge(), config=SHORT).fit(trials[:3]), trials[3:]) > 0.8


def test_a_nonlinear_regressor_streams_and_is_saved_as_data(tmp_path):
    def kernel(count=200):
        return make_pipeline(RBFSampler(gamma=0.002, n_components=count), Ridge())

    decoder, trial = Decoder(kernel(), config=SHORT).fit(planted_trials(3)), planted_trial(9)
    assert accuracy(decoder, [trial]) > 0.8
    found = streamed(decoder, trial).probabilities
    np.testing.assert_allclose(found, decoder.decode(trial).probabilities, atol=1e-4)
    same_decisions(Decoder(kernel(), config=SHORT).fit(planted_trials(3)), decoder, trial)
    decoder.save(path := tmp_path / "m.aad")
    same_decisions(Decoder.load(path, model=kernel()), decoder, trial)
    with pytest.raises(InputError, match="holds no code"):
        Decoder.load(path)
    with pytest.raises(InputError, match="It was fitted as RBFSampler"):
        Decoder.load(path, model=kernel(9))
    with pytest.raises(InputError, match="only linear models and networks"):
        aadkit.export_onnx(decoder, tmp_path / "m.onnx")


def test_what_is_not_data_is_evaluated_and_says_why_it_cannot_be_saved(tmp_path):
    tree, trials = DecisionTreeRegressor(max_depth=3), planted_trials(3, gain=3, seconds=10)
    with pytest.raises(InputError, match=r"m\.aad: .* never a pickle.*tree_"):
        Decoder(tree, config=SHORT).fit(trials).save(tmp_path / "m.aad")
    assert not list(tmp_path.iterdir())
    results = aadkit.evaluate(trials, tmp_path, model=tree, tracker="window", config=SHORT)
    assert results.summary["accuracy"].item() > 0.8 and len(results.table("controls")) == 2


def sided(count, talkers=2):
    """One channel is louder for each attended talker, and the EEG ignores the speech."""
    trials = planted_trials(count, gain=0, switch=False, talkers=talkers)
    for n, trial in enumerate(trials):
        trial.eeg[:, n % talkers] *= 2
    return trials


def log_power(epochs):
    return np.log(epochs.var(axis=2))


@pytest.mark.parametrize(
    ("classifier", "talkers"),
    [
        (make_pipeline(CSP(), LinearDiscriminantAnalysis()), 2),
        (make_pipeline(FunctionTransformer(log_power), RidgeClassifier()), 2),
        (make_pipeline(FunctionTransformer(log_power), LogisticRegression()), 3),
    ],
)
@pytest.mark.slow
def test_a_classifier_reads_epochs_and_is_saved_as_data(classifier, talkers, tmp_path, capsys):
    trials = sided(9, talkers)
    decoder = Decoder(classifier, tracker="window").fit(trials[:6])
    assert accuracy(decoder, trials[6:]) > 0.95 and "EEG alone" in decoder.describe()
    assert not capsys.readouterr().out
    found = streamed(decoder, trials[8]).probabilities
    np.testing.assert_allclose(found, decoder.decode(trials[8]).probabilities, atol=1e-4)
    decoder.save(tmp_path / "m.aad")
    same_decisions(Decoder.load(tmp_path / "m.aad", model=classifier), decoder, trials[8])
    with pytest.raises(InputError, match=f"among {talkers} talkers"):
        decoder.decode(planted_trial(0, talkers=4))


@pytest.mark.slow
def test_a_classifier_of_tables_gets_flat_windows():
    forest = RandomForestClassifier(30, min_samples_leaf=3)
    decoder = Decoder(forest, tracker="hmm", config={"holdout": "none"}).fit(sided(12)[:10])
    assert accuracy(decoder, sided(12)[10:]) > 0.8


@pytest.mark.slow
def test_a_classifier_gets_held_out_evidence_controls_and_a_report(tmp_path):
    classifier = make_pipeline(FunctionTransformer(log_power), LogisticRegression())
    trackers = ["default", "ema:search=true"]
    results = aadkit.evaluate(sided(8), tmp_path, model=classifier, tracker=trackers, folds=2)
    assert (results.summary["accuracy"] > 0.95).all()
    assert not results.warnings and list(results.table("controls")["control"]) == [
        "permuted labels"
    ]
    assert "LogisticRegression()" in (tmp_path / "report.html").read_text()


def test_estimators_that_cannot_serve_say_why():
    with pytest.raises(InputError, match="neither a regressor nor a classifier"):
        Decoder(KMeans())
    with pytest.raises(InputError, match=r"Ridge\(alpha=-1.*\) fails on lagged EEG"):
        Decoder(Ridge(-1)).fit(planted_trials(2))
    with pytest.raises(InputError, match="Every training window attends talker 1"):
        Decoder(LogisticRegression()).fit(sided(1))


class Echo(Model):
    """Finds the mix of channels that copies the attended speech, ``lag`` samples later."""

    lag: int = 8
    takes_prior: ClassVar[bool] = True

    @property
    def context(self):
        return self.lag / 64

    def fit(self, windows, attended, prior=None):
        heard = windows.speech[np.arange(len(windows)), attended, : -self.lag, 0]
        mix = np.einsum("ntc,nt->c", windows.eeg[:, self.lag :], heard)
        return {"mix": mix + (prior["mix"] if prior else 0), "windows": len(windows)}

    def score(self, learned, windows):
        guess = windows.eeg[:, self.lag :] @ learned["mix"]
        return np.einsum("nt,nkt->nk", guess, windows.speech[:, :, : -self.lag, 0])


def test_a_model_decodes_streams_and_is_saved(tmp_path):
    decoder = Decoder(Echo(lag=16), hop=0.5).fit(planted_trials(3, lag=0.25, talkers=3))
    trial = planted_trial(9, lag=0.25, talkers=3)
    assert accuracy(decoder, [trial]) > 0.8 and decoder.latency()["lags"] == 0.25
    found = streamed(decoder, trial).probabilities
    np.testing.assert_allclose(found, decoder.decode(trial).probabilities, atol=1e-4)
    decoder.save(path := tmp_path / "m.aad")
    same_decisions(Decoder.load(path, model=Echo), decoder, trial)  # the file has its lag
    with pytest.raises(InputError, match=r"Echo.*holds no code"):
        Decoder.load(path)
    with pytest.raises(InputError, match="not Whole"):
        Decoder.load(path, model=Whole)


@pytest.mark.slow
def test_a_model_takes_protocols_and_borrows(tmp_path):
    trials = [replace(t, subject=f"S{n // 3}") for n, t in enumerate(planted_trials(6))]
    results = aadkit.evaluate(trials, tmp_path, model=[Echo, Echo(lag=40)], borrow=True, folds=2)
    found = results.summary.set_index("fit")["accuracy"]
    assert found["Echo borrowed"] > 0.8 > 0.7 > found["Echo:lag=40 borrowed"]
    assert not results.warnings


class Whole(Echo):
    streams: ClassVar[bool] = False

    def score(self, learned, windows):
        return (scores := super().score(learned, windows)) / scores.std()


class Undeclared(Whole):
    streams: ClassVar[bool] = True


def test_a_model_that_reads_other_windows_must_say_so_and_is_marked():
    trials = planted_trials(2)
    with pytest.raises(InputError, match="set streams = False"):
        Decoder(Undeclared).fit(trials)
    decoder = Decoder(Whole).fit(trials)
    assert decoder.decode(trials[0]).lookahead == np.inf
    with pytest.raises(InputError, match="scores whole trials"):
        decoder.stream()


class Careless(Model):
    reads_speech: ClassVar[bool] = False
    columns: int = 2
    factor: str = "1"

    def fit(self, windows, attended):
        assert windows.speech is None
        return {"rule": len}

    def score(self, learned, windows):
        return float(self.factor) * windows.eeg[:, 0, : self.columns]


def test_a_models_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match=r"shape \(20, 3\).*\(20, 2\)"):
        Decoder(Careless(columns=3)).fit(planted_trials(2))
    with pytest.raises(InputError, match="rule in what its fit returned is not data"):
        Decoder(Careless).fit(planted_trials(2)).save(tmp_path / "m.aad")
    with pytest.raises(InputError, match="only NaN"):
        Decoder(Careless(factor="nan")).fit(planted_trials(2))
    with pytest.raises(InputError, match="no method score"):
        Decoder(Model)
