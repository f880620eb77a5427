import contextlib
import copy
import functools
import json
import re
import subprocess

import numpy as np
import onnx
import pandas as pd
import pytest

from benchmarks.cohorts import BENCHMARK, load, trained
from generules.rules import RuleSet
from generules.rules.evaluation.samples import RUN_FAILURES
from tests import engines
from tests.engines import with_expected
from tests.generated_rules import generated
from tests.support import (
    HOUSEKEEPERS,
    ROOT,
    TRANSFORMS,
    as_measured,
    codes,
    exported,
    node_tool,
    shared,
    small_document,
    small_sample,
    synthetic,
)

HOSTILE = [
    'O\'Neil "x"',
    "back\\slash\\",
    "</script><!--",
    "line\nbreak\u2028",
    "基因🧬",
    "__proto__",
    "%s ? $1 --;",
]


@pytest.fixture(scope="module")
def connect():
    """Gives a database by its name. Each starts once, because PostgreSQL takes seconds to."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(engines.DATABASES[name]()))


@pytest.fixture(params=[*engines.OTHERS, *engines.DATABASES])
def engine(request, connect):
    name = request.param
    return engines.OTHERS.get(name) or functools.partial(engines.in_database, connect(name))


def one_query(database, columns, rows, rules):
    database.execute("DROP TABLE IF EXISTS expression")
    database.execute(f"CREATE TABLE expression ({columns})")
    database.execute(f"INSERT INTO expression VALUES {', '.join(map(repr, rows))}")
    return sorted(database.execute(engines.sql(rules)).fetchall())


# For cases whose expected results are Python's own.
every_export = pytest.mark.parametrize(
    "engine", ["onnx", "node", *engines.DATABASES], indirect=True
)


def vectors(rules):
    return json.loads(exported(rules.document, "vectors").read_text())["cases"]


def thinned(rules, cases):
    """Most vectors try one gene's range or absence. Keep only every eighth gene's of those."""
    skipped = set(rules.genes) - set(rules.genes[::8])
    about = r"(.*)(?:: (?:expected|possible) limit .*| is missing)"
    genes = (match and match[1] for match in (re.fullmatch(about, c["note"]) for c in cases))
    return [case for case, gene in zip(cases, genes, strict=True) if gene not in skipped]


@functools.cache
def example(kind):
    """A model of each kind, with its vectors."""
    values, labels = synthetic("ABCD" if kind in ("none", "trunk") else "AB", shift=1.5)
    if kind != "none":  # The vectors grow with the square of the genes.
        values = values.drop(columns=values.columns[60 : -len(HOUSEKEEPERS)])
    if kind in ("none", "hostile"):
        values.loc[labels == "A", values.columns[40:48]] += 6  # They would show in a mixture.
    if kind == "hostile":
        values.columns = [*HOSTILE, *values.columns[len(HOSTILE) :]]
        labels = labels.map({"A": HOSTILE[5], "B": "".join(HOSTILE[:5])})
    values, options = as_measured(values, kind if kind in TRANSFORMS else "none")
    if kind == "none":
        options |= {"sensitivity": {"A": 0.95}, "prevalence": {"A": 0.1}}
    if kind in ("trunk", "log2-cpm"):
        options |= {"decline": "B", "min_tumour_content": 30}
    rules = trained(values, labels, primary="trunk" if kind == "trunk" else "fuzzy", **options)
    return rules, vectors(rules)


@pytest.mark.parametrize("kind", [*TRANSFORMS, "trunk", "hostile"])
def test_every_engine_passes_the_vectors(engine, kind):
    rules, cases = example(kind)
    if kind != "hostile" and engine is not engines.in_onnx:  # That one is quick enough for all.
        cases = thinned(rules, cases)
    assert engines.failures(cases, engine(rules, cases))[:2] == []


@functools.cache
def real(name):
    values, labels = load(name)
    values = values.iloc[:, :: 1 + values.shape[1] // 1500]  # Training takes less time on fewer.
    rules = trained(values, labels["label"])
    rows = zip(values[rules.genes].to_dict("records"), values.sum(axis=1), strict=True)
    cases = [{"values": row, "library_size": size} for row, size in rows]
    edges = thinned(rules, vectors(rules))[::3] if name == "srbct" else []
    return rules, with_expected(rules, cases) + edges


@every_export
@pytest.mark.parametrize("name", BENCHMARK)
def test_every_engine_agrees_on_the_benchmark_cohorts(engine, name):
    shared(f"cohorts/{name}")
    rules, cases = real(name)
    assert engines.failures(cases, engine(rules, cases))[:2] == []


SEEDS = range(26)


@every_export
def test_every_engine_agrees_on_generated_rule_files(engine):
    for seed in SEEDS:
        rules, cases = generated(seed)
        assert engines.failures(cases, engine(rules, cases))[:2] == [], seed


def test_the_generated_rule_files_have_every_transform_version_and_way_to_call():
    files = [generated(seed)[0].document for seed in SEEDS]
    assert {file["input"]["transform"] for file in files} == set(TRANSFORMS)
    assert {file["format_version"] for file in files} == {1, 2, 3, 4}
    ways = {(f["decision"]["primary"], bool(f["decision"].get("call_lead"))) for f in files}
    assert len(ways) == 4


def test_powers_of_two_land_exactly_on_whole_thresholds(engine):
    document = small_document()
    document["input"] = {"transform": "log2", "floor": 1}
    document["trunk_rules"][0]["if"][0]["value"] = document["genes"][0]["expected"]["high"] = 29
    rules = RuleSet(document)
    cases = [{"values": (2 ** small_sample(ESR1=29)).iloc[0].to_dict()}]
    assert engine(rules, cases)[0]["trunk"] == "neg"


def test_a_whole_profile_is_summed_where_an_engine_can_see_it(engine):
    document = small_document()
    document["input"] = {"transform": "log2-cpm", "profile_genes": 8}
    counts = (2 ** small_sample(ESR1=9) - 1).iloc[0].to_dict()
    cases = [{"values": counts | {"other": 1e6 - sum(counts.values())}}, {"values": counts}]
    whole, partial = engine(RuleSet(document), cases)
    assert partial["reasons"] == ["library_size_needed"]
    if engine is not engines.in_onnx:  # Its input has only the model's genes.
        assert whole["probabilities"]["pos"] == pytest.approx(0.998 / (1 + np.exp(-3)) + 0.001)


def test_a_profile_is_whole_by_its_share_of_the_training_reads(engine):
    shares = {"ESR1": 600, "ACTB": 299, "GAPDH": 1, "ALB": 100}
    library = [{"id": gene, "per_mille": share} for gene, share in shares.items()]
    settings = {"transform": "log2-cpm", "profile_genes": 2, "library_genes": library}
    rules = RuleSet(small_document() | {"format_version": 4, "input": settings})
    counts = (2 ** small_sample() - 1).iloc[0].to_dict()
    counts["RPLP0"] += 1e6 - sum(counts.values())
    whole, partial = engine(rules, [{"values": counts}, {"values": counts | {"GAPDH": None}}])
    assert whole["call"] == "pos"
    assert partial["reasons"] == ["library_size_needed"]


def test_a_floor_does_not_hide_a_zero_in_a_positive_gene(engine):
    document = small_document() | {"format_version": 4, "input": {"transform": "log2", "floor": 8}}
    document["genes"][0]["positive"] = True
    sample = (2 ** small_sample()).iloc[0].to_dict()
    cases = [{"values": sample | change} for change in ({"ESR1": 0}, {"ESR1": 1}, {"FOXC1": 0})]
    rejected = ["out_of_range" in found["reasons"] for found in engine(RuleSet(document), cases)]
    assert rejected == [True, False, False]


@pytest.mark.parametrize(("policy", "extra"), [("mean", 11), ("sum", 2), ("max", 9)])
def test_sql_combines_repeated_rows(policy, extra):
    rules = RuleSet(small_document() | {"input": {"duplicates": policy}})
    rows = [("s", gene, value) for gene, value in small_sample(ESR1=7).iloc[0].items()]
    with engines.DATABASES["sqlite"]() as database:
        database.execute("CREATE TABLE 'my table' (sample, gene, value)")
        database.executemany(
            "INSERT INTO 'my table' VALUES (?, ?, ?)", [*rows, ("s", "ESR1", extra)]
        )
        probability = database.execute(engines.sql(rules, "--table", "my table")).fetchone()[3]
    assert probability == pytest.approx(rules.classify(small_sample(ESR1=9))["p_pos"].item())


NOT_NUMBERS = [
    "",
    " ",
    "NA",
    "NaN",
    "n/a",
    "8abc",
    "7,5",
    "1.2.3",
    "--8",
    "8-",
    ".",
    "e1",
    "8e",
    "1 2",
]


@pytest.mark.parametrize("name", engines.DATABASES)
@pytest.mark.parametrize("counts", [False, True])
def test_sql_never_takes_text_for_a_number(connect, name, counts):
    document, sample = small_document(), small_sample().iloc[0]
    if counts:
        document["input"] = {"transform": "log2-cpm", "profile_genes": 99}
        sample = (2**sample - 1).round()
        sample["library_size"] = 1e6
    rules, numbers = RuleSet(document), ["9", " 9.5 ", "+9.", "9e0", ".95E+1", "950e-2", "-1", "0"]
    rows = [
        (s, gene, cell if gene == "ESR1" else repr(value))
        for s, cell in enumerate([*numbers, *NOT_NUMBERS])
        for gene, value in sample.items()
    ]
    found = one_query(connect(name), "sample INTEGER, gene TEXT, value TEXT", rows, rules)
    values = [*map(float, numbers), *[np.nan] * len(NOT_NUMBERS)]
    wanted = rules.classify(pd.DataFrame([dict(sample) | {"ESR1": value} for value in values]))
    assert [row[5] for row in found] == [",".join(codes(own)) for own in wanted["reasons"]]
    assert [row[7] for row in found] == pytest.approx(
        wanted["p_pos"].replace(np.nan, None).tolist()
    )


@pytest.mark.parametrize(
    "folder", sorted(ROOT.glob("tests/released/format*")), ids=lambda f: f.name
)
def test_every_engine_gives_a_released_models_results(engine, folder):
    cases = engines.released_cases(folder)
    assert engines.failures(cases, engine(RuleSet.load(folder), cases))[:2] == []


def test_javascript_says_which_checks_ran_as_python_does():
    rules, cases = example("none")
    cases = thinned(rules, cases)
    wanted = [result["checks"] for result in engines.served_results(rules, cases)]
    assert [result["checks"] for result in engines.node_results(rules, cases)] == wanted
    for name in ("unfamiliar_tissue", "mixed_sample", "platform_shift"):
        assert {checks[name] for checks in wanted} == {"passed", "failed", "not checked"}


@pytest.mark.parametrize("step", [-0.002, 0.002])
def test_the_vectors_catch_a_changed_limit_on_a_correlation(step):
    rules, cases = example("none")
    document = copy.deepcopy(rules.document)
    limits = document["checks"]["tissue"]["min_correlation"]
    limits |= {name: limit + step for name, limit in limits.items()}
    assert engines.failures(cases, engines.in_onnx(RuleSet(document), cases))


@pytest.mark.parametrize("step", [-0.002, 0.002])
def test_the_vectors_catch_each_changed_call_lead(step):
    rules, cases = example("none")
    cases = [case for case in cases if case["note"].startswith("between")]
    for name in rules.classes:
        document = copy.deepcopy(rules.document)
        document["decision"]["call_lead"][name] += step
        assert engines.failures(cases, engines.in_python(RuleSet(document), cases))


def test_the_vectors_cover_every_status_and_reason():
    cases = [case for kind in ("none", "log2-cpm", "delta-ct", "rank") for case in example(kind)[1]]
    document = small_document() | {"format_version": 2}
    document["decision"]["min_points"] = {"neg": 3, "pos": 3}
    cases += vectors(RuleSet(document))
    assert {case["expected"]["status"] for case in cases} == set(engines.STATUSES)
    cases += vectors(RuleSet.load(next(ROOT.glob("tests/released/format2*"))))
    metadata = onnx.load(exported(small_document(), "onnx")).metadata_props
    every = json.loads(next(entry.value for entry in metadata if entry.key == "reasons"))
    of_values = set(every) - RUN_FAILURES
    assert {code for case in cases for code in case["expected"]["reasons"]} == of_values
    assert any(case["note"] == "a tie in points" for case in cases)
    assert not any("also_permitted" in case for case in example("none")[1])
    assert any("also_permitted" in case for case in example("log2")[1])


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d["genes"][1]["terms"]["high"].__setitem__(1, 8.01),
        lambda d: d["trunk_rules"][2]["if"][0].update(value=5.999),
        lambda d: d["genes"][3]["expected"].update(high=18.01),
        lambda d: d["genes"][0]["possible"].update(low=-20.01),
    ],
)
def test_the_vectors_catch_one_changed_threshold(change):
    document = small_document()
    cases = vectors(RuleSet(document))
    change(document)
    changed = RuleSet(document)
    assert engines.failures(cases, engines.in_node(changed, cases))
    assert engines.failures(cases, engines.in_onnx(changed, cases))


def test_javascript_gives_the_same_messages_and_the_fired_rules():
    rules = RuleSet(small_document())
    samples = [small_sample(ESR1=9, GATA3=np.nan), small_sample(ESR1=99)]
    found = engines.node_results(rules, [{"values": s.iloc[0].dropna().to_dict()} for s in samples])
    for sample, result in zip(samples, found, strict=True):
        assert result["reasons"] == [
            r.model_dump() for r in rules.classify(sample)["reasons"].item()
        ]
    assert [(rule["id"], rule["points"]) for rule in found[0]["fired"]] == [
        ("F1", 1.5),
        ("F2", 0.5),
        ("F5", 1),
    ]


def test_javascript_applies_the_rules_without_the_checks():
    rules, cases = RuleSet(small_document()), [{"values": dict(small_sample(ESR1=99).iloc[0])}]
    assert engines.node_results(rules, cases)[0]["status"] == "rejected"
    (result,) = engines.node_results(rules, cases, "applyRules")
    assert (result["call"], set(result["checks"].values())) == ("pos", {"not checked"})


def test_the_module_runs_inside_a_page(browser):
    rules, cases = example("hostile")
    page = browser.new_page()
    module = exported(rules.document, "javascript").read_text()
    page.set_content(f"<script type=module>{module}\nwindow.run = classify</script>")
    assert (
        page.evaluate("text => run(JSON.parse(text)).call", json.dumps(cases[0]["values"]))
        == rules.classes[0]
    )


def test_the_declarations_compile_and_bind():
    folder = exported(small_document(), "javascript").parent
    (folder / "use.mts").write_text(
        'import { classify } from "./model.mjs";\n'
        'const call: "neg" | "pos" | null = classify({ ESR1: 1 }).call;\n'
        "// @ts-expect-error\n"
        'classify({ ESR1: "1" });\n'
    )
    command = [node_tool(".bin/tsc"), "--noEmit", "--strict", "--module", "nodenext", "use.mts"]
    command += ["--lib", "es2022", "--skipDefaultLibCheck"]  # TypeScript's own files take longest.
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_every_export_carries_the_fingerprint():
    files = [exported(small_document(), to) for to in ("javascript", "onnx", "sql", "vectors")]
    fingerprint = RuleSet(small_document()).fingerprint.encode()
    for file in (*files, files[0].with_suffix(".d.mts")):
        assert fingerprint in file.read_bytes()


@functools.cache
def of_many_classes():
    values, labels = synthetic([f"c{k}" for k in range(24)], per_class=6, n_genes=100, shift=1.8)
    rules = trained(values, labels)
    return rules, with_expected(rules, [{"values": dict(x)} for _, x in values[::12].iterrows()])


@every_export
def test_every_engine_runs_a_model_of_many_classes(engine):
    rules, cases = of_many_classes()
    assert engines.failures(cases, engine(rules, cases))[:2] == []


@pytest.mark.parametrize("name", engines.DATABASES)
def test_sql_takes_a_numeric_gene_column(connect, name):
    text, sample = json.dumps(small_document()), small_sample().iloc[0]
    for k, gene in enumerate(sample.index):
        text = text.replace(gene, str(100 + k))
    rows = [(1, 100 + k, value) for k, value in enumerate(sample)]
    columns = "sample INTEGER, gene INTEGER, value FLOAT"
    (found,) = one_query(connect(name), columns, rows, RuleSet(json.loads(text)))
    assert found[2] == "pos"
