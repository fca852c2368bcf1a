"""Effects of columns, against SciPy and statsmodels' formulas, and on meaningless columns."""

import numpy as np
import pandas as pd
import pytest
from planted import planted_trial
from scipy import stats
from statsmodels.formula.api import ols

import aadkit
from aadkit import InputError
from aadkit.evaluation.measures.effects import check_effects, effects
from aadkit.report.verdict import verdict_on


def study(seed=0, listeners=12):
    """Four trials of each listener, whose scores differ by listener and by nothing else."""
    rng, rows = np.random.default_rng(seed), []
    for s in range(listeners):
        own = {"subject": f"S{s:02}", "group": "patient" if s % 3 else "control"}
        own |= {"age": rng.integers(20, 80), "site": "xyz"[s // 2 % 3], "skill": rng.normal(0, 0.1)}
        for n in range(4):
            varied = {"trial": n, "visit": n % 2 + 1, "snr": [-6, 0, 3, 6][n], "gain": rng.random()}
            rows.append(own | varied | {"weight": rng.integers(20, 60)})
    table = pd.DataFrame(rows)
    return table.assign(score=0.7 + table["skill"] + rng.normal(0, 0.03, len(table)))


def tested(table, compare, adjust=()):
    text = table.drop(columns=["score", "weight"]).fillna("").astype(str)
    scores = text[["subject", "trial"]].assign(
        method="m", score=table["score"], weight=table["weight"]
    )
    return effects(scores, text, [compare], adjust).tests


tested.__test__ = False


def pooled(table, *by, value="score"):
    groups = table.groupby(list(by))[[value, "weight"]]
    return groups.apply(lambda rows: np.average(rows[value], weights=rows["weight"])).rename(value)


def same(row, estimate, interval, p):
    found = row[["estimate", "low", "high", "p"]].astype(float).tolist()
    assert found == pytest.approx([estimate, *interval, p])


def test_two_levels_within_listeners_are_paired():
    wide = pooled(table := study(), "subject", "visit").unstack()
    peer = stats.ttest_rel(wide[2], wide[1])
    for adjust in ((), ["age", "group"]):  # what never changes in a listener cancels
        ((_, row),) = tested(table, "visit", adjust).iterrows()
        same(row, (wide[2] - wide[1]).mean(), peer.confidence_interval(), peer.pvalue)
        assert (row["test"], row["level"], row["adjusted_for"]) == ("paired t-test", "2", "")


def test_groups_of_listeners_get_welchs_test_in_any_letter_case():
    own = pooled(table := study(), "group", "subject")
    peer = stats.ttest_ind(own["patient"], own["control"], equal_var=False)
    table.loc[5, "group"] = "PATIENT"
    ((_, row),) = tested(table, "group").iterrows()
    same(
        row, own["patient"].mean() - own["control"].mean(), peer.confidence_interval(), peer.pvalue
    )
    assert (row["level"], row["baseline"], row["listeners"]) == ("patient", "control", 12)
    assert len(tested(table, "site")) == 3


@pytest.mark.parametrize(
    ("column", "adjust", "formula", "term", "errors"),
    [
        ("age", [], "age", "age", "nonrobust"),
        ("age", ["site", "age"], "age + site", "age", "nonrobust"),
        ("group", ["age", "site"], "group + age + site", "group[T.patient]", "HC3"),
    ],
)
def test_slopes_and_covariates_equal_a_formula(column, adjust, formula, term, errors):
    listeners = pooled(table := study(), "subject", "group", "age", "site").reset_index()
    peer = ols(f"score ~ {formula}", listeners).fit(cov_type=errors, use_t=True)
    ((_, row),) = tested(table, column, adjust).iterrows()
    same(row, peer.params[term], peer.conf_int().loc[term], peer.pvalues[term])


def test_three_groups_are_contrasts_in_one_model():
    listeners = pooled(table := study(), "subject", "site", "age").reset_index()
    peer = ols("score ~ site + age", listeners).fit(cov_type="HC3", use_t=True)
    contrasts = peer.t_test([[0, 1, 0, 0], [0, 0, 1, 0], [0, -1, 1, 0]])
    for n, row in tested(table, "site", ["age"]).iterrows():
        same(row, contrasts.effect[n], contrasts.conf_int()[n], contrasts.pvalue[n])


@pytest.mark.parametrize(("baseline", "level"), [("aided", "None"), ("week 2", "week 10")])
def test_none_is_a_level_and_numbers_in_names_are_in_order(baseline, level):
    table = study().replace({"group": {"control": baseline, "patient": level}})
    ((_, row),) = tested(table, "group").iterrows()
    assert (row["baseline"], row["level"], row["listeners"]) == (baseline, level, 12)


def test_numbers_stay_numbers_for_other_programs_and_missing_ones_are_named(tmp_path):
    trials = [
        planted_trial(n, seconds=5, channels=4, subject=f"S{n // 2}", columns={"snr": snr})
        for n, snr in enumerate(["-3,5", "0", "−3,5", "6", "2", "NA"])
    ]
    results = aadkit.evaluate(trials, tmp_path, model="ridge", controls=False, compare="snr")
    assert set(pd.read_csv(tmp_path / "windows.csv")["snr"].dropna()) == {-3.5, 0, 2, 6}
    assert any("snr has no value in 1 trial of S2" in warning for warning in results.warnings)


def test_a_number_within_listeners_gives_each_a_slope():
    table = study()
    slopes = [
        stats.linregress(own["snr"], own["score"]).slope for _, own in table.groupby("subject")
    ]
    peer = stats.ttest_1samp(slopes, 0)
    same(tested(table, "snr").iloc[0], np.mean(slopes), peer.confidence_interval(), peer.pvalue)

    changes = {
        v: pooled(table, "subject", "visit", value=v).unstack().diff(axis=1)[2]
        for v in ("score", "gain")
    }
    peer = ols("score ~ gain", pd.DataFrame(changes)).fit()
    row = tested(table, "visit", ["gain"]).iloc[0]
    same(row, peer.params["Intercept"], peer.conf_int().loc["Intercept"], peer.pvalues["Intercept"])


def test_a_birthday_a_decimal_comma_and_a_missing_age_leave_a_slope_between_listeners():
    table = study()
    plain = tested(table[table["subject"] != "S00"], "age").iloc[0]
    ages = (table["age"] + 0.5).astype(str).str.replace(".", ",").mask(table["subject"] == "S00")
    assert tested(table.assign(age=ages), "age")["estimate"].item() == pytest.approx(
        plain["estimate"]
    )
    older = table.assign(age=table["age"] + (table["visit"] == 2) * (table["group"] == "control"))
    assert tested(older, "age")["test"].item() == "linear regression"


def test_a_covariate_explains_a_confounded_difference():
    table = study(listeners=30)
    table["age"] += 40 * (table["group"] == "patient")
    table["score"] -= 0.005 * table["age"]
    assert (
        tested(table, "group")["p"].item()
        < 0.01
        < 0.05
        < tested(table, "group", ["age"])["p"].item()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "adjust"),
    [("group", []), ("group", ["age"]), ("age", []), ("visit", []), ("snr", [])],
)
def test_meaningless_columns_are_rejected_at_about_the_stated_rate(column, adjust):
    found = [tested(study(seed), column, adjust)["p"].item() < 0.05 for seed in range(120)]
    assert 1 <= sum(found) <= 12  # the 99 % range of a binomial count at 5 %


@pytest.mark.parametrize(
    ("change", "compare", "adjust", "cause"),
    [
        ({}, ["sex"], [], "no column 'sex'"),
        ({}, [], ["age"], "adjusts a comparison"),
        ({}, ["subject"], [], "unit of every test"),
        ({"age": "89+"}, ["age"], [], r"numbers, and also '89\+'"),
        ({"group": ""}, ["group"], [], "empty in some rows of S00"),
        ({"group": "patient"}, ["group"], [], "S00 has both"),
        ({}, ["group"], ["twin"], "cannot be told from the covariates"),
    ],
)
def test_a_column_that_is_ambiguous_is_refused(change, compare, adjust, cause):
    table = study().astype(str).assign(twin=lambda rows: rows["group"])
    for column, value in change.items():
        table.loc[0, column] = value
    with pytest.raises(InputError, match=cause):
        check_effects(table, compare, adjust)


def test_too_few_listeners_or_no_spread_give_no_p():
    assert tested(study(listeners=3), "group")["test"].item() == "none: too few listeners"
    assert tested(study(listeners=1), "visit")["p"].isna().all()
    assert tested(study().assign(score=1.0), "visit")["p"].isna().all()


def test_a_planted_difference_between_groups_reaches_the_verdict():
    groups = {"control": 0.8, "patient": 0.15}
    trials = [
        planted_trial(10 * s + n, 12, channels=4, gain=gain, subject=s, columns={"Group": group})
        for s, (group, gain) in enumerate([*groups.items()] * 4)
        for n in range(2)
    ]
    results = aadkit.evaluate(
        trials, model="ridge", tracker="window", compare="group", controls=False
    )
    accuracy = results.table("listeners")["accuracy"]
    peer = stats.ttest_ind(accuracy[1::2], accuracy[::2], equal_var=False)
    assert results.table("effects")["p"].item() == pytest.approx(peer.pvalue)
    assert "Its accuracy differs with group (patient − control): -" in verdict_on(results).result
    (ax,) = results.plot("effects").axes
    assert {text.get_text() for text in ax.texts} == set("01234567")


def test_an_interval_wider_than_the_scale_is_called_too_few_listeners_and_not_no_effect():
    gains = [("control", 3), ("control", 0), ("patient", 3), ("patient", 0)]
    trials = [
        planted_trial(10 * s + n, 12, channels=4, gain=gain, subject=s, columns={"group": group})
        for s, (group, gain) in enumerate(gains)
        for n in range(2)
    ]
    quick = {"model": "ridge", "tracker": "window", "controls": False}
    said = verdict_on(aadkit.evaluate(trials, compare="group", **quick)).result
    assert "too few to tell the effect of group" in said and "No effect" not in said


def test_inspect_lists_the_values_of_a_column_so_that_a_mistyped_one_shows():
    groups = ["patient", "patient", "pateint"]
    trials = [planted_trial(n, 12, columns={"group": group}) for n, group in enumerate(groups)]
    assert any(line.endswith("patient (2), pateint (1)") for line in aadkit.inspect(trials).remarks)
