"""Random rule files, on which all the runtimes must agree."""

import functools
from itertools import permutations

import numpy as np

from generules.rules import RuleSet
from tests.engines import with_expected
from tests.support import TRANSFORMS, small_document

LIBRARY_SIZE = 2e7


def raw_values(values, document):
    """The (genes, samples) values that a rule file's transform turns into about these."""
    transform, values = document["input"]["transform"], values.copy()
    reference = np.array([gene["reference"] for gene in document["genes"]])
    if transform == "rank":  # With the reference genes at 1, 2, 3, each half step is the next rank.
        raw = np.round(values * reference.sum() / 50) / 2 + 0.5
        order = values[reference].argsort(axis=0, kind="stable").argsort(axis=0)
        raw[reference] = np.where(np.isnan(values[reference]), np.nan, order + 1)
        return raw
    if reference.any():
        values[reference] -= np.nan_to_num(values[reference]).mean(axis=0)
    return {
        "none": values,
        "log2": 2**values,
        "log2-cpm": (2 ** values.clip(0) - 1) * LIBRARY_SIZE / 1e6,
        "delta-ct": 25 - values,
        "log2-housekeeping": 2 ** (25 + values),
    }[transform]


@functools.cache
def generated(seed):
    """A rule file with everything that the format allows, and samples that often hit its edges."""
    rng = np.random.default_rng(seed)
    classes, genes = (
        [f"c{k}" for k in range(rng.integers(2, 5))],
        [f"g{k}" for k in range(rng.choice([3, 8, 24]))],
    )
    transform = str(rng.choice(["none", *TRANSFORMS]))
    portable, by_housekeepers = transform == "rank", transform in ("delta-ct", "log2-housekeeping")
    size = 8 if portable else 1

    def pick(options):
        return options[rng.integers(len(options))]

    def gene(name):
        a, b, c, d = (np.sort(rng.choice(24, 4, replace=False)) / 2 * size).tolist()
        return {
            "id": name,
            "reference": (portable or by_housekeepers)
            and (name == "g0" or bool(rng.random() < (0.6 if portable else 0.1))),
            "terms": {
                "low": [None, None, a, b],
                "medium": [a, b, c, d],
                "high": [c, d, None, None],
            },
            "expected": {"low": 0.5 * size, "high": 11.5 * size},
            "possible": {"low": -1, "high": 13 * size},
            "spread": pick([1, 2, 4]) * size,
            "by_class": {
                k: {"low": 0, "median": pick([3, 6, 9]) * size, "high": 99} for k in classes
            },
        }

    def branch(k, trunk):
        test = {
            "gene": pick(genes),
            "is": pick(["at_most", "at_least"]),
            "value": pick(range(12)) * size,
        }
        outcome = (
            {"trunk": trunk, "then": pick([trunk, None])} if trunk else {"then": pick(classes)}
        )
        return {"id": f"T{k}", "if": [test], "weight": pick([1, 2.5])} | outcome

    trunks = pick([[None], classes, []])
    counts = {"profile_genes": pick([3, 99]), "min_library_size": pick([1, 5e5])}
    steady = {"lowest": pick([-9, 1.3]), "housekeeping": {"low": 20, "high": 30}}
    settings = {"log2": {"floor": 1.7}, "log2-cpm": counts}.get(transform, {})
    document = small_document() | {
        "classes": classes,
        "genes": [gene(name) for name in genes],
        "input": {"transform": transform} | (steady if by_housekeepers else settings),
        "fuzzy_rules": [
            {
                "id": f"F{k}",
                "if": [
                    {"gene": pick(genes), "is": pick(["low", "medium", "high"])}
                    for _ in range(pick([1, 1, 2, 3]))
                ],
                "then": pick(classes),
                "weight": pick([0.1, 1, 1, 3]),
            }
            for k in range(rng.integers(1, 12))
        ],
        "trunk_rules": [branch(k, pick(trunks)) for k in range(8 if trunks else 0)],
        "decision": {
            "primary": pick(["fuzzy", "fuzzy", "trunk"]) if trunks else "fuzzy",
            "baseline": {k: pick([0, 0, 0.3]) for k in classes},
            "min_points": pick([{}, {k: pick([0.3, 1]) for k in classes}]),
            "scale": pick([0, 1, 3, 900]),
            "doubt": 0.01,
            "min_probability": pick([0.6, 0.9]),
        },
        "checks": {
            "max_missing": pick([0.34, 1]),
            "max_one_sided": 0.25,
            "max_unusual": 0.25,
            "max_distance": pick([1.5, 4]),
            "min_negative": pick([0, 0, 0, 0.04]),
            "max_negative": pick([1, 0.04]),
        },
    }
    if by_housekeepers or rng.random() < 0.6:
        document["format_version"] = pick([2, 3, 4, 4, 4])
        document["decision"]["class_min_probability"] = pick([None, {classes[1]: 0.97}])
        for key in pick([["tissue", "confirmation"]] * 3 + [["tissue"], []]):
            document["checks"][key] = {
                "genes": rng.permutation(genes)[: max(3, len(genes) * 2 // 3)].tolist(),
                "min_correlation": {k: pick([-0.537, -0.137, 0.137]) for k in classes},
            }
        for entry in document["genes"][1:]:
            entry["profile_only"] = bool(rng.random() < 0.3)
    if document["format_version"] >= 3:
        document["decision"]["min_lead"] = pick([0.5, 1, 4])
        document["decision"]["head_starts"] = {pick(classes): {pick(classes): pick([0.3, 1])}}
        for rule in document["fuzzy_rules"]:
            rivals = [k for k in classes if k != rule["then"] and rng.random() < 0.5]
            rule["against"] = rivals or None
        document["checks"] |= {
            "declined": pick([None, classes[:1]]),
            "min_tumour_content": pick([None, 20]),
            "mixtures": [
                {"host": a, "other": b, "limits": {g: pick([6.1, 9.1]) * size for g in genes[-n:]}}
                for a, b in permutations(classes, 2)
                if (n := pick([0, 2, 7]))
            ]
            or None,
        }
    if document["format_version"] == 4:
        decision = document["decision"]
        decision["call_lead"] = pick([None, *[{k: pick([0.5, 1, 3]) for k in classes}] * 3])
        decision["baseline"] = {k: -pick([0, 0.5, 1]) for k in classes}
        decision["head_starts"] = {a: {b: -pick([-0.5, 0, 1]) for b in classes} for a in classes}
        if tissue := document["checks"].get("tissue"):
            tissue["tumour_genes"] = rng.permutation(genes)[: pick([1, 2, 5])].tolist()
            tissue["tumour_weight"] = pick([0, 0.3, 1])
    rules = RuleSet(document)
    values = rng.integers(-1, 27, (len(genes), 150)) / 2 * size
    if transform not in ("none", "rank"):
        values += rng.uniform(0.01, 0.02, values.shape)  # Engines may differ right on a boundary.
    values[rng.random(values.shape) < rng.choice([0, 0.1, 0.6], 150)] = np.nan
    rows = [
        [None if np.isnan(x) else x for x in row] for row in raw_values(values, document).T.tolist()
    ]
    cases = [
        {
            "values": dict(zip(genes, row, strict=True)),
            "library_size": pick([LIBRARY_SIZE] * 9 + [4e5, None]),
            "tumour_content": pick([80] * 7 + [20, 19.9, None]),
        }
        for row in rows
    ]
    return rules, with_expected(rules, cases)
