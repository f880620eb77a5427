"""Picking each class's genes by Fscore: how well nearest neighbours on one gene classify."""

import numpy as np

from generules.learn.cohort.examples import Examples, Names, strongest
from generules.learn.kernels import kernel, map_threads
from generules.rules.arrays import Floats, Ints
from generules.rules.format.private import DamcFile
from generules.rules.format.schema import SMALLEST

N_NEIGHBOURS, N_GENES = 5, 20  # Both are the paper's.
SUPPORT_WEIGHT = 1e-6  # Many genes share an Fscore, so the support for the right class decides.


def divide(
    examples: Examples,
    names: Names,
    k: int = N_NEIGHBOURS,
    n_genes: int = N_GENES,
    n_jobs: int | None = None,
) -> tuple[DamcFile, Ints]:
    """Pick each class's genes by Fscore (steps 1 and 2), and return the model and its columns."""
    k = min(k, len(examples) - 1)
    scores = fscores(examples, k, n_jobs)
    if examples.n_classes == 2:  # Each class against the rest is then the whole problem.
        scores[:] = scores[-1]
    subsets = [strongest(row, n_genes).tolist() for row in scores]
    columns = list(dict.fromkeys(column for subset in subsets for column in subset))
    values = np.ma.masked_invalid(examples.values(np.array(columns)).T)
    centres, spreads = values.mean(axis=0).filled(0.0), values.std(axis=0).filled(0.0)
    spreads[spreads < SMALLEST] = 1.0
    file = DamcFile(
        training_run="",
        classes=names.classes,
        neighbours=k,
        genes=[names.genes[column] for column in columns],
        centres=centres.tolist(),
        spreads=spreads.tolist(),
        subsets=[[columns.index(column) for column in subset] for subset in subsets],
        labels=examples.labels.tolist(),
        rows=((values - centres) / spreads).filled(0.0).tolist(),
    )
    return file, np.array(columns)


def fscores(examples: Examples, k: int, n_jobs: int | None = None) -> Floats:
    """Return (classes + 1, genes) Fscores: each class against the rest, then the whole set."""

    def score(genes: Ints) -> Floats:
        values = examples.values(genes)
        return _fscores(values, np.argsort(values, axis=1), examples.labels, examples.n_classes, k)

    return np.vstack(map_threads(score, examples.gene_blocks, n_jobs)).T


@kernel
def _fscores(values: Floats, order: Ints, labels: Ints, n_classes: int, k: int) -> Floats:
    n = len(labels)
    scores = np.zeros((len(values), n_classes + 1))
    # Equal values form a group, which has its value in `level`, between two infinite ones, and its
    # first position in `edge`. `below` counts each class's samples before each position.
    level, edge = np.empty(n + 2), np.zeros(n + 3, np.int64)
    below, votes = np.zeros((n + 1, n_classes)), np.empty(n_classes)
    for g in range(len(values)):
        groups, measured = 0, 0
        level[0] = -np.inf
        for i in order[g]:
            if values[g, i] != values[g, i]:
                break
            groups += values[g, i] > level[groups]
            for c in range(n_classes):
                below[measured + 1, c] = below[measured, c] + (labels[i] == c)
            measured += 1
            level[groups], edge[groups + 1] = values[g, i], measured
        level[groups + 1] = np.inf
        if measured <= k:
            continue
        for group in range(1, groups + 1):
            # Widen the window until it holds k others. The last values taken in form its rim,
            # and share the places that are left.
            first, last = group, group
            inner_start = inner_stop = edge[group]
            while edge[last + 1] - edge[first] <= k:
                inner_start, inner_stop = edge[first], edge[last + 1]
                left, right = level[group] - level[first - 1], level[last + 1] - level[group]
                first -= left <= right
                last += right <= left
            start, stop, inner = edge[first], edge[last + 1], inner_stop - inner_start
            rim = stop - start - inner
            rim_share = (k + 1 - inner) / rim if inner else k / (rim - 1)
            for c in range(n_classes):
                inside = below[inner_stop, c] - below[inner_start, c]
                votes[c] = inside + rim_share * (below[stop, c] - below[start, c] - inside)
            own_vote = 1.0 if inner else rim_share
            for label in range(n_classes):
                size = below[edge[group + 1], label] - below[edge[group], label]
                if size == 0:
                    continue
                support, rival = votes[label] - own_vote, 0.0
                for c in range(n_classes):
                    right_votes = support if c == label else k - votes[c]
                    scores[g, c] += size * _credit(right_votes, k - right_votes)
                    rival = rival if c == label else max(rival, votes[c])
                scores[g, n_classes] += size * _credit(support, rival)
        for c in range(n_classes + 1):
            scores[g, c] /= n
    return scores


@kernel
def _credit(support: float, rival: float) -> float:
    """A right vote counts 1, and a tie counts a half."""
    wins, holds = support > rival + 1e-9, support > rival - 1e-9
    return 0.5 * wins + 0.5 * holds + SUPPORT_WEIGHT * support
