"""The method of Zhang, Wang, Hu and Pang, World J Gastrointest Oncol 2024;16(10):4146-4156.

“Uninvolved liver dose prediction in stereotactic body radiation therapy for liver cancer based on the neural
network method.” The sections are those of its Materials and Methods. Its one equation has no number, and it
publishes no weights. “Unstated” marks a choice that the paper leaves open, and “Departure” a change to it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# Patient data: 114 plans, split 70/15/15 by stratified random sampling

PAPER_PATIENTS = 114
HELD_OUT_SHARE = 0.15  # for validation, and as much again for the test


@dataclass(frozen=True)
class Split:
    """The indices of the plans in each of the three sets."""

    training: Indices
    validation: Indices
    test: Indices


def stratified_split(mean_dose: Floats, random: np.random.Generator) -> Split:
    """The plans' indices in three sets of 70%, 15% and 15%: 80, 17 and 17 of 114.

    Unstated: what the strata are. Here they are runs of similar mean dose, and each gives one plan to
    validation and one to the test. Departure: the paper averages an unstated number of repeated splits.
    Here each of the five folds draws its own, and so does the final fit.
    """
    strata = np.array_split(np.argsort(mean_dose), max(1, round(HELD_OUT_SHARE * len(mean_dose))))
    drawn = [random.permutation(stratum) for stratum in strata]
    return Split(
        training=np.concatenate([each[2:] for each in drawn]),
        validation=np.array([each[0] for each in drawn]),
        test=np.array([each[1] for each in drawn]),
    )


# Prescription dose and limiting requirements: 25 to 50 Gy in five fractions

FRACTIONS = 5
MEAN_LIMIT_GY = 15  # for the uninvolved liver; the paper's “mean dose … was 15 Gy”, read as a limit

# SBRT plans: the paper's had 7 or 9 coplanar 6 MV IMRT fields, and a PTV of the ITV plus 3 to 5 mm.
# Neither is an input: a model learns the technique of the plans that it is trained on.

# Deriving the sub-organs from the uninvolved liver (Figure 1): twenty rings of 0.5 cm around the PTV

RING_COUNT = 20
RING_WIDTH_MM = 5.0
EDGES_MM = RING_WIDTH_MM * np.arange(RING_COUNT + 1)


@dataclass(frozen=True)
class Rings:
    """The normalised sub-organ volumes, which are the network's inputs.

    The organ's volume and its share inside the PTV are no part of the paper, and are None if not known.
    """

    fractions: tuple[float, ...]  # V_nsub-organ 1 to 20: the volume of ring ∩ organ, over the organ's
    organ_cc: float | None = None
    inside_target_fraction: float | None = None

    @property
    def beyond_fraction(self) -> float | None:
        """The share of the organ that lies past the last ring."""
        if self.inside_target_fraction is None:
            return None
        return max(0.0, 1 - self.inside_target_fraction - sum(self.fractions))


def count_rings(distance_mm: Floats, weights_cc: Floats) -> Rings:
    """The rings, from points that sample the organ: each one's distance outside the PTV, and its volume.

    Ring k holds the distances above 5(k − 1) mm and up to 5k mm. Unstated: that the expansion is in 3D, and
    what the uninvolved liver is. By default, callers sample the liver minus its GTVs.
    """
    organ_cc = float(weights_cc.sum())
    ring = np.searchsorted(EDGES_MM, distance_mm)  # 0 inside the PTV, and 21 past the last ring
    shares = np.minimum(np.bincount(ring, weights_cc, RING_COUNT + 2) / organ_cc, 1)
    return Rings(tuple(shares[1:-1].tolist()), organ_cc, float(shares[0]))


# Preprocessing: the twelve outputs D_n0, D_n10, … D_n100 and D_nmean (the rows of Tables 1 to 3)

DECILES_PCT = tuple(range(0, 101, 10))  # D0 is the maximum dose, and D100 the minimum
MEAN = "Mean[Gy]"
METRICS = (*(f"D{level}%[Gy]" for level in DECILES_PCT), MEAN)


def normalised(doses_gy: ArrayLike, prescription_gy: ArrayLike) -> Floats:
    """D_nx = D_x / D_prescription, where D_x is the dose to x% of the organ's volume."""
    return np.divide(doses_gy, prescription_gy)


# Neural network model: for each output, two hidden layers of 10 ReLU neurons, and one output neuron
# Below, x is the plans' rings and y one output's doses, each scaled to between −1 and 1 by `unit_range`.

LAYER_SIZES = (RING_COUNT, 10, 10, 1)
_SHAPES = [(inputs + 1, units) for inputs, units in pairwise(LAYER_SIZES)]  # the last row is the bias
_ENDS = np.cumsum([0] + [rows * columns for rows, columns in _SHAPES])
WEIGHT_COUNT = int(_ENDS[-1])


def outputs(weights: Floats, x: Floats) -> Floats:
    """Each network's scaled dose for each plan, shaped (networks, plans).

    `weights` has one row for each network, and `x` one row of 20 scaled rings for each plan.
    """
    return _forward(weights, x)[1]


def _forward(weights: Floats, x: Floats) -> tuple[list[Floats], Floats]:
    """What goes into each layer, and what comes out of the last. Unstated: that the last is linear."""
    *hidden, last = _layers(weights)
    inputs = [x]
    for layer in hidden:
        inputs.append(np.maximum(inputs[-1] @ layer[:, :-1] + layer[:, -1:], 0))
    return inputs, (inputs[-1] @ last[:, :-1] + last[:, -1:])[..., 0]


def _layers(weights: Floats) -> list[Floats]:
    """The flat weights, as a matrix for each layer."""
    return [
        weights[:, first:last].reshape(-1, *shape)
        for (first, last), shape in zip(pairwise(_ENDS), _SHAPES, strict=True)
    ]


def unit_range(values: Floats) -> Floats:
    """The centre and half-range that map each column onto −1 to 1. Unstated: MATLAB's `mapminmax`."""
    low, high = values.min(axis=0), values.max(axis=0)
    return np.array([(low + high) / 2, np.where(high - low > 1e-9, (high - low) / 2, 1.0)])


def predict(weights: Floats, rings: Floats, ring_range: Floats, dose_range: Floats) -> Floats:
    """The twelve normalised doses of each plan, from its rings and the training cohort's `unit_range`s."""
    return outputs(weights, (rings - ring_range[0]) / ring_range[1]).T * dose_range[1] + dose_range[0]


# Neural network model, training: Levenberg-Marquardt, early stopping, and the best of 100 runs

STARTS = 100  # the paper's “100 training iterations”, read as runs from new random weights
# Unstated: the damping μ and the stopping rules. These are the defaults of MATLAB's `trainlm`, but MU_LEAST.
MU_START, MU_FACTOR, MU_LEAST, MU_MOST = 1e-3, 10.0, 1e-9, 1e10
MOST_VALIDATION_FAILURES = 6
MOST_EPOCHS = 1000
_BATCH_VALUES = 2_000_000  # in the Jacobians of the starts that are trained side by side


def train(
    rings: Floats,
    doses: Floats,
    split: Split,
    random: np.random.Generator,
    starts: int = STARTS,
    mapper: Callable[..., Iterator[Floats]] = map,
) -> Iterator[Floats]:
    """The weights of one network for each column of normalised `doses`. `mapper` may run them in parallel."""
    ring_range, dose_range = unit_range(rings), unit_range(doses)
    x, y = (rings - ring_range[0]) / ring_range[1], (doses - dose_range[0]) / dose_range[1]
    return mapper(lambda dose, own: best_start(x, dose, split, own, starts), y.T, random.spawn(len(y.T)))


def best_start(x: Floats, y: Floats, split: Split, random: np.random.Generator, starts: int) -> Floats:
    """The weights of the best run.

    Unstated: what “best” is, and the first weights. Here it is the least error on the validation set, so
    that the test set plays no part. Weights and biases start from Glorot's uniform distribution.
    """
    spans = np.concatenate([np.full(rows * units, np.sqrt(6 / (rows + units))) for rows, units in _SHAPES])
    initial = random.uniform(-1, 1, (starts, WEIGHT_COUNT)) * spans
    together = max(1, _BATCH_VALUES // (len(split.training) * WEIGHT_COUNT))
    batches = np.split(initial, range(together, starts, together))
    trained = [_train_starts(batch, x, y, split) for batch in batches]
    weights, errors = (np.concatenate(part) for part in zip(*trained, strict=True))
    return weights[np.argmin(errors)]


def _train_starts(weights: Floats, x: Floats, y: Floats, split: Split) -> tuple[Floats, Floats]:
    """Each start's weights at its least validation error, and that error.

    Early stopping: a start stops after six epochs in a row that don't lower that error, or when no step
    lowers its training error.
    """
    held_x, held_y = x[split.validation], y[split.validation]
    x, y = x[split.training], y[split.training]
    weights, best = weights.copy(), weights.copy()
    least = _loss(weights, held_x, held_y)
    mu, failures = np.full(len(weights), MU_START), np.zeros(len(weights), dtype=int)
    running = np.arange(len(weights))
    for _ in range(MOST_EPOCHS):
        weights[running], mu[running] = _epoch(weights[running], mu[running], x, y)
        error = _loss(weights[running], held_x, held_y)
        better = error < least[running]
        best[running[better]], least[running[better]] = weights[running[better]], error[better]
        failures[running] = np.where(better, 0, failures[running] + 1)
        running = running[(failures[running] < MOST_VALIDATION_FAILURES) & (mu[running] <= MU_MOST)]
        if not len(running):
            break
    return best, least


def _epoch(weights: Floats, mu: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """One step for each network: μ rises tenfold until the step lowers the error, and then falls tenfold."""
    local = Linearisation(weights, x, y)
    error = np.mean(local.residuals**2, axis=1)
    waiting = np.arange(len(weights))
    while len(waiting):
        tried = weights[waiting] + local.step(waiting, mu[waiting])
        lower = _loss(tried, x, y) < error[waiting]
        weights[waiting[lower]] = tried[lower]
        mu[waiting] = np.where(lower, np.maximum(mu[waiting] / MU_FACTOR, MU_LEAST), mu[waiting] * MU_FACTOR)
        waiting = waiting[~lower & (mu[waiting] <= MU_MOST)]
    return weights, mu


def _loss(weights: Floats, x: Floats, y: Floats) -> Floats:
    """Each network's mean square error.

    Departure: the paper names cross-entropy, a classifier's loss, which Levenberg-Marquardt can't minimise.
    """
    return np.mean((outputs(weights, x) - y) ** 2, axis=1)


class Linearisation:
    """The Levenberg-Marquardt step (JᵀJ + μI)⁻¹ Jᵀe, from the networks' Jacobians J and residuals e.

    With fewer plans than weights the same step is Jᵀ(JJᵀ + μI)⁻¹e, which is only plans × plans. A layer's
    part of J is the outer product of its inputs and its sensitivities, so JJᵀ is had without forming J.
    """

    def __init__(self, weights: Floats, x: Floats, y: Floats) -> None:
        inputs, output = _forward(weights, x)
        self.residuals = y - output
        sensitivities = [np.ones((*output.shape, 1))]
        for layer, given in zip(_layers(weights)[:0:-1], inputs[:0:-1], strict=True):
            sensitivities.insert(0, (sensitivities[0] @ layer[:, :-1].mT) * (given > 0))
        with_bias = [np.concatenate([each, np.ones((*each.shape[:-1], 1))], axis=-1) for each in inputs]
        self.factors = list(zip(with_bias, sensitivities, strict=True))
        self.by_case = len(y) < WEIGHT_COUNT
        if self.by_case:
            # A contiguous transpose takes BLAS's general product, which is the faster at this size.
            self.gram: Any = sum((a @ a.mT.copy()) * (s @ s.mT.copy()) for a, s in self.factors)
        else:
            parts = [(a[..., None] * s[..., None, :]).reshape(*output.shape, -1) for a, s in self.factors]
            jacobian = np.concatenate(parts, axis=-1)
            self.gram = jacobian.mT @ jacobian

    def step(self, which: Indices, mu: Floats) -> Floats:
        """The change in the weights of the networks `which`, each with its own μ."""
        damped = self.gram[which]
        np.einsum("nii->ni", damped)[...] += mu[:, None]
        residuals = self.residuals[which, :, None]
        if self.by_case:
            return self._transposed_times(which, np.linalg.solve(damped, residuals))
        return np.linalg.solve(damped, self._transposed_times(which, residuals)[..., None])[..., 0]

    def _transposed_times(self, which: Indices, by_case: Floats) -> Floats:
        parts = [(a if a.ndim == 2 else a[which]).mT @ (s[which] * by_case) for a, s in self.factors]
        return np.concatenate([part.reshape(len(which), -1) for part in parts], axis=1)


# Neural network model, five-fold cross-validation

FOLDS = 5


def deal_folds(mean_dose: Floats, group: Mask, random: np.random.Generator) -> Indices:
    """Each plan's fold, from 0 to 4.

    Unstated: how folds are drawn. Here they are stratified by mean dose and by `group`, which marks plans
    to be shared evenly: those that came with contours, and not only as rings.
    """
    fold = np.empty(len(mean_dose), dtype=int)
    dealt = np.concatenate([random.permutation(FOLDS) for _ in range(0, len(fold), FOLDS)])
    fold[np.lexsort([mean_dose, group])] = dealt[: len(fold)]
    return fold


def cross_validate(fold: Indices, train_and_predict: Callable[[int], Floats]) -> Floats:
    """Each plan's prediction by a model that never saw it, in the plans' order.

    `train_and_predict(k)` trains on every fold but k, and predicts the plans of fold k. Unstated: how the
    folds relate to the 70/15/15 split. Here the split is made within the four folds that are trained on.
    """
    by_fold = np.concatenate([train_and_predict(number) for number in range(FOLDS)])
    return by_fold[np.argsort(np.argsort(fold, kind="stable"))]


# Prediction accuracy evaluation: R (Table 2, Figure 2) and MSE (Table 3)


def r_value(predicted: Floats, achieved: Floats) -> float | None:
    """The regression R: Pearson's correlation of outputs with targets."""
    return correlation(predicted, achieved)[0]


def mse(predicted: Floats, achieved: Floats) -> float:
    """The mean square error of normalised doses."""
    return float(np.mean((predicted - achieved) ** 2))


def accuracy(predicted: Floats, achieved: Floats, held_out: Floats, split: Split) -> dict[str, Any]:
    """One output's row of Tables 2 and 3, with a further column for the cross-validation's `held_out`.

    Table 2's “Verification” is the validation set, and its “All” includes the training plans.
    Unstated: which plans Table 3's MSE is of, so it is given for every set.
    """
    pairs = {name: (predicted[these], achieved[these]) for name, these in vars(split).items()}
    pairs |= {"all": (predicted, achieved), "cross_validated": (held_out, achieved)}
    return {
        "r": {name: r_value(*pair) for name, pair in pairs.items()},
        "mse": {name: mse(*pair) for name, pair in pairs.items()},
    }


# Statistical analysis: the correlation of each D_nx with each V_nsub-organ (Table 1 shows rings 1 to 5)


def correlation(a: Floats, b: Floats) -> tuple[float, float] | tuple[None, None]:
    """Pearson's r and its two-sided P. There are none where either side never varies."""
    if min(np.ptp(a), np.ptp(b)) <= 1e-12:
        return None, None
    test = scipy.stats.pearsonr(a, b)
    return float(test.statistic), float(test.pvalue)
