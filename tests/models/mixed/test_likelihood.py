"""The likelihood engine against the textbook formulas, written out with n × n matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag, solve_triangular
from scipy.optimize import minimize

from lmpy import lmer
from lmpy.models.mixed.engine import likelihood, links, optimum, sums
from lmpy.models.mixed.engine.optimum import lower_triangle, symmetric_matrices

pytestmark = pytest.mark.filterwarnings("ignore:boundary")

RANDOM = [
    "(1 | room)",
    "(x | room) + (0 + z | room)",
    "(x | room) + (z | school) + (1 | town)",
    "(x | room) + (z | item) + (1 | rater)",
    "(x | room) + (z | school) + (1 | town) + (x || item) + (1 | rater)",
]


@pytest.fixture(scope="module")
def frame():
    rng, size = np.random.default_rng(0), 130
    room = rng.integers(24, size=size)
    numbers = {name: rng.normal(size=size) for name in "xzy"} | {"w": rng.uniform(0.5, 2, size)}
    groups = {"item": rng.integers(7, size=size), "rater": rng.integers(4, size=size)}
    rows = pd.DataFrame(numbers | groups | {"room": room, "school": room // 2, "town": room // 6})
    for name in ("room", "school", "item"):
        rows["y"] += rng.normal(size=24)[rows[name]] * (1 + rows["x"] / 2)
    return rows


@pytest.fixture(params=["dense", "sparse", "sparse, in batches"])
def storage(request, monkeypatch):
    monkeypatch.setattr(optimum, "_MOST_EFFECTS_TO_RESTART", 0)  # Any optimum will do here.
    if request.param != "dense":
        monkeypatch.setattr(sums, "_SPARSE_WORK", 0)
        monkeypatch.setattr(sums, "_SPARSE_SHARE", 2)
    if "batches" in request.param:
        monkeypatch.setattr(links, "_MOST_PAIRS_KEPT", 0)
        monkeypatch.setattr(links, "_PAIRS_AT_ONCE", 50)
        monkeypatch.setattr(likelihood, "_ENTRIES_AT_ONCE", 300)


def z_of(term, fit, standardised=False):
    """A term's random-effects design, level by level."""
    frame = fit._fit.cases("").frame
    columns = term.columns(frame) @ term.standardiser if standardised else term.columns(frame)
    return (np.eye(len(term.grouping))[term.levels(frame)][:, :, None] * columns[:, None]).reshape(len(frame), -1)


def criterion(v, x, y, reml):
    inverse = np.linalg.inv(v)
    information = x.T @ inverse @ x
    residuals = y - x @ np.linalg.solve(information, x.T @ inverse @ y)
    df = len(y) - reml * x.shape[1]
    determinants = np.linalg.slogdet(v)[1] + reml * np.linalg.slogdet(information)[1]
    return determinants + df * (1 + np.log(2 * np.pi * (residuals @ inverse @ residuals) / df))


@pytest.mark.usefixtures("storage")
@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("random", RANDOM)
def test_the_criterion_and_its_derivatives_are_exact(frame, random, reml):
    fit = lmer(f"y ~ x + z + {random}", frame, weights="w", reml=reml)
    problem, rng = fit._fit.extras.problem, np.random.default_rng(1)
    terms, engine = problem.eliminated_terms, problem.criterion(reml)
    roots = [np.eye(len(term.names)) + 0.3 * rng.normal(size=(len(term.names),) * 2) for term in terms]
    v = np.diag(1 / frame["w"])
    for term, root in zip(terms, roots, strict=True):
        z = z_of(term, fit, standardised=True)
        v = v + z @ np.kron(np.eye(len(term.grouping)), root @ root.T) @ z.T
    point = engine.at(roots)
    expected = criterion(v, fit.model_matrix().to_numpy(), frame["y"].to_numpy(), reml)
    assert problem.in_own_units(point) == pytest.approx(expected, rel=1e-11)

    def moved(change):
        changes = symmetric_matrices(change, roots)
        return engine.at([np.linalg.cholesky(root @ root.T + each) for root, each in zip(roots, changes, strict=True)])

    gradient, hessian = point.derivatives
    direction = 1e-5 * rng.normal(size=len(gradient))
    above, below = moved(direction), moved(-direction)
    assert (above.value - below.value) / 2 == pytest.approx(gradient @ direction, rel=1e-5)
    change = (above.derivatives.gradient - below.derivatives.gradient) / 2
    np.testing.assert_allclose(change, hessian @ direction, atol=1e-6 * np.abs(change).max())


@pytest.mark.usefixtures("storage")
@pytest.mark.parametrize("random", RANDOM)
def test_effects_leverages_and_kenward_roger_follow_their_definitions(frame, random):
    fit = lmer(f"y ~ x + z + {random}", frame, weights="w")
    terms, x, y = fit._fit.random, fit.model_matrix().to_numpy(), frame["y"].to_numpy()
    zs = [z_of(term.coded, fit) for term in terms]
    z, g = np.hstack(zs), block_diag(*(np.kron(np.eye(len(term.effects)), term.covariance) for term in terms))
    noise = np.diag(fit.sigma() ** 2 / frame["w"])
    inverse = np.linalg.inv(z @ g @ z.T + noise)
    covariance = np.linalg.inv(x.T @ inverse @ x)
    p = inverse - inverse @ x @ covariance @ x.T @ inverse
    np.testing.assert_allclose(fit.vcov(), covariance, atol=1e-12)
    np.testing.assert_allclose(np.concatenate([term.effects.ravel() for term in terms]), g @ z.T @ p @ y, atol=1e-10)
    variances = np.concatenate([term.conditional_covariances.diagonal(0, 1, 2).ravel() for term in terms])
    np.testing.assert_allclose(variances, (g - g @ z.T @ inverse @ z @ g).diagonal(), atol=1e-10)
    np.testing.assert_allclose(fit.hatvalues(), 1 - (noise @ p).diagonal(), atol=1e-10)

    # Kenward and Roger (1997), sections 2 and 4. R's own version takes no account of weights.
    moves = [noise]
    for term, own in zip(terms, zs, strict=True):
        for entry in np.eye(len(lower_triangle(len(term.names))[0])):
            (move,) = symmetric_matrices(entry, [term.covariance])
            moves.append(own @ np.kron(np.eye(len(term.effects)), move) @ own.T)
    w = np.linalg.inv([[np.sum((p @ a) * (b @ p)) / 2 for b in moves] for a in moves])
    pulled = np.array([move @ inverse @ x for move in moves])
    bias = np.einsum("ab,aic,bid->cd", w, pulled, p @ pulled)
    slopes = np.array([(covariance @ x.T @ inverse @ each @ covariance).diagonal() for each in pulled])
    table = fit.summary(ddf="Kenward-Roger").coefficients
    np.testing.assert_allclose(table["Std. Error"] ** 2, (covariance + 2 * covariance @ bias @ covariance).diagonal())
    np.testing.assert_allclose(
        table["df"], 2 * covariance.diagonal() ** 2 / np.einsum("aj,ab,bj->j", slopes, w, slopes)
    )


def test_the_largest_chain_of_nested_factors_is_eliminated_level_by_level(frame):
    problem = lmer(f"y ~ x + {RANDOM[-1]}", frame)._fit.extras.problem
    assert [factor[0].grouping.name for factor in problem.factors] == ["room", "school", "town", "item", "rater"]
    assert len(problem.crossed) == 2


@pytest.mark.parametrize("parameter", range(5))
def test_at_a_profile_limit_the_lowest_deviance_has_risen_by_the_cutoff(frame, parameter):
    fit = lmer("y ~ x + (x | room) + (1 | item)", frame, reml=False)
    x, y = fit.model_matrix().to_numpy(), frame["y"].to_numpy()
    slopes, items = (z_of(term.coded, fit) for term in fit._fit.random)

    def deviance(free, limit):
        first, second, correlation, item, sigma = np.insert(free, parameter, limit)
        covariance = np.outer([first, second], [first, second]) * [[1, correlation], [correlation, 1]]
        v = slopes @ np.kron(np.eye(24), covariance) @ slopes.T + item**2 * items @ items.T + sigma**2 * np.eye(len(y))
        root = np.linalg.cholesky(v)
        whitened = solve_triangular(root, np.column_stack([x, y]), lower=True)
        rss = np.linalg.lstsq(whitened[:, :-1], whitened[:, -1], rcond=None)[1].item()
        return len(y) * np.log(2 * np.pi) + 2 * np.log(root.diagonal()).sum() + rss

    ranges = np.array([(0, 9), (0, 9), (-1, 1), (0, 9), (0.1, 9)])
    start = np.delete(fit.var_corr().to_frame()["sdcor"].to_numpy(), parameter)
    for limit in fit.confint("theta_").to_numpy()[parameter]:
        lowest = minimize(deviance, start, (limit,), bounds=np.delete(ranges, parameter, axis=0), tol=1e-12).fun
        rise = lowest - fit.deviance()
        assert rise < 3.841459 if limit in ranges[parameter] else rise == pytest.approx(3.841459, abs=1e-4)
