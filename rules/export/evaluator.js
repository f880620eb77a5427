// The numbered steps are those of the generules specification.

const { classes, genes, input, decision, checks } = model;
const geneById = new Map(genes.map((gene) => [gene.id, gene]));
const geneList = (name) => geneLists[name]?.map((row) => genes[row]) ?? [];
const [deciding, references] = [geneList("deciding"), geneList("reference")];

const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const sum = (numbers) => numbers.reduce((total, x) => total + x, 0);
const count = (items, test) => items.filter(test).length;
// A plain lookup would find an inherited property for a class with a name such as "constructor".
const entry = (table, key) => (Object.hasOwn(table ?? {}, key) ? table[key] : undefined);
const argmax = (numbers) => numbers.indexOf(Math.max(...numbers));

/** Step 1. Returns a Map of the measured values only. */
function measuredValues(sample) {
  const raw = new Map();
  for (const [gene, value] of sample instanceof Map ? sample : Object.entries(sample)) {
    if (value === null || value === undefined || Number.isNaN(value)) continue;
    if (typeof value !== "number") throw new TypeError(`The value of ${gene} is not a number.`);
    raw.set(gene, value);
  }
  return raw;
}

/** Step 2, with housekeepers. `logged` gives NaN for a gene that is not detected. */
function aboveHousekeepers(raw, logged, direction) {
  const level = sum(references.map((gene) => logged(raw.get(gene.id)))) / references.length;
  if (!(level >= input.housekeeping.low && level <= input.housekeeping.high)) return null;
  return (x) => (Number.isNaN(logged(x)) ? input.lowest : Math.max(direction * (logged(x) - level), input.lowest));
}

const LOGGED = {
  "delta-ct": (x) => (x > 0 && x < 45 && x !== 40 ? x : NaN),
  "log2-housekeeping": (x) => (x > 0 ? Math.log2(Math.min(x, 1e30)) : NaN),
};

/** Step 2. Each gives the function from a sample's raw values to the unit, or null if it has none. */
const TRANSFORMS = {
  "none": () => (x) => clamp(x, -1e30, 1e30),
  "log2": () => (x) => Math.log2(clamp(x, input.floor, 1e30)),
  "log2-cpm": (raw, librarySize) => {
    let size = librarySize ?? NaN;
    const perMille = input.library_genes?.map((gene) => (raw.has(gene.id) ? gene.per_mille : 0)) ?? [1000];
    if (Number.isNaN(size) && raw.size >= input.profile_genes && sum(perMille) >= 900) {
      size = Math.max(sum([...raw.values()].map((x) => clamp(x, 0, 1e20))), 1);
    }
    const usable = size >= (input.min_library_size ?? 1) && size <= 1e30;
    return usable ? (x) => Math.log2((clamp(x, 0, 1e30) / size) * 1e6 + 1) : null;
  },
  "rank": (raw) => {
    const others = references.filter((gene) => raw.has(gene.id)).map((gene) => raw.get(gene.id));
    return (x) => ((count(others, (r) => r < x) + count(others, (r) => r <= x)) * 50) / others.length;
  },
  "delta-ct": (raw) => aboveHousekeepers(raw, LOGGED["delta-ct"], -1),
  "log2-housekeeping": (raw) => aboveHousekeepers(raw, LOGGED["log2-housekeeping"], 1),
};

/** Step 3. */
function membership(x, [a, b, c, d]) {
  const rise = a === null ? 1 : (x - a) / (b - a);
  const fall = d === null ? 1 : (d - x) / (d - c);
  return clamp(Math.min(rise, fall), 0, 1);
}

/** Steps 3 and 4. A missing gene's membership may be anything from 0 to 1. */
function tally(values) {
  const strengths = (ifMissing) =>
    model.fuzzy_rules.map((rule) =>
      Math.min(...rule.if.map(({ gene, is }) =>
        values.has(gene) ? membership(values.get(gene), geneById.get(gene).terms[is]) : ifMissing)));
  const [weakest, strongest] = [strengths(0), strengths(1)];
  // With no rival, these are about the class's first line, and with one about their second line.
  const counts = (rule, name, rival) => rule.then === name && (rival ? rule.against?.includes(rival) : !rule.against);
  const total = (strength, start, name, rival) =>
    start + sum(model.fuzzy_rules.map((rule, r) => (counts(rule, name, rival) ? strength[r] * rule.weight : 0)));
  const [least, most] = [weakest, strongest].map((strength) => classes.map((name) => total(strength, decision.baseline[name], name)));
  const hasLine = (a, b) => model.fuzzy_rules.some((rule) => counts(rule, a, b) || counts(rule, b, a));
  const second = (strength, a, b) => (hasLine(a, b) ? total(strength, entry(entry(decision.head_starts, a), b) ?? 0, a, b) : 0);
  const [low, high] = [weakest, strongest].map((strength) => (a, b) => second(strength, classes[a], classes[b]));
  const complete = model.fuzzy_rules.every((rule) => rule.if.every(({ gene }) => values.has(gene)));
  const { leader, worst, best, used } = decision.min_lead
    ? secondLines(least, most, low, high, complete)
    : { leader: argmax(least.map((points, c) => points + most[c])), worst: most, best: least, used: [] };
  const rivals = classes.filter((_, c) => used[c]);
  const counted = (rule) => !rule.against || rivals.some((rival) => counts(rule, classes[leader], rival) || counts(rule, rival, classes[leader]));
  return {
    leader,
    points: worst.map((points) => Math.min(points, least[leader])),
    bestCase: best.map((points, c) => (c === leader ? most[c] : Math.min(points, most[leader]))),
    fired: model.fuzzy_rules
      .map((rule, r) => ({ id: rule.id, then: rule.then, strength: weakest[r], points: weakest[r] * rule.weight }))
      .filter(({ strength }, r) => strength > 0 && counted(model.fuzzy_rules[r])),
  };
}

/** The rest of step 4. `low` and `high` give a class's least and most in its line with a rival. */
function secondLines(least, most, low, high, complete) {
  const middle = least.map((points, c) => points + most[c]);
  const mayRemain = most.map((points) => points > Math.max(...least) - decision.min_lead);
  const mustRemain = least.map((points, c) => most.every((other, b) => b === c || points > other - decision.min_lead));
  const both = (a, b) => middle[a] + (low(a, b) + high(a, b));
  const unbeaten = mayRemain.findIndex((may, a) => may && mayRemain.every((other, b) => !other || both(a, b) >= both(b, a)));
  const leader = unbeaten < 0 ? argmax(middle) : unbeaten;
  const rival = (c) => mayRemain[c] && c !== leader;
  const bothRemain = (c) => mustRemain[c] && mustRemain[leader];
  const mostGain = classes.map((_, c) => (rival(c) ? high(c, leader) - low(leader, c) : 0));
  const leastGain = classes.map((_, c) => (rival(c) ? low(c, leader) - high(leader, c) : 0));
  const used = classes.map((_, c) => rival(c) && (bothRemain(c) || mostGain[c] > 0));
  const worst = most.map((points, c) => points + (used[c] ? mostGain[c] : 0));
  const best = least.map((points, c) => points + (bothRemain(c) || leastGain[c] < 0 ? leastGain[c] : 0));
  // The classes that did not remain are set back as far as the closest rival was.
  const closest = (points) => Math.max(-1e30, ...points.filter((_, c) => rival(c)));
  const setback = complete ? Math.max(closest(most) - closest(worst), 0) : 0;
  const setBack = (points) => points.map((total, c) => total - (mayRemain[c] ? 0 : setback));
  return { leader, worst: setBack(worst), best: setBack(best), used };
}

/** Step 5. */
function descend(values) {
  const stopsAt = ({ if: [{ gene, is, value }] }) =>
    !values.has(gene) || (is === "at_most" ? values.get(gene) <= value : values.get(gene) >= value);
  const stops = [...new Set(model.trunk_rules.map((rule) => rule.trunk ?? null))].map((trunk) =>
    model.trunk_rules.find((rule) => (rule.trunk ?? null) === trunk && stopsAt(rule)));
  const blocked = stops.some((rule) => rule && !values.has(rule.if[0].gene));
  const fired = blocked || stops.includes(undefined) ? [] : stops;
  const points = classes.map((name) =>
    sum(fired.map((rule) => (rule.then === name ? rule.weight : rule.trunk === name ? -rule.weight : 0))));
  const leader = argmax(points);
  return { blocked, points, leader, answer: points[leader] > 0 ? classes[leader] : null, fired };
}

/** Step 6. */
function probabilitiesOf(points) {
  const top = Math.max(...points);
  const odds = points.map((p) => Math.exp(Math.max(decision.scale * (p - top), -500)));
  const total = sum(odds);
  return odds.map((o) => (1 - decision.doubt) * (o / total) + decision.doubt / classes.length);
}

const lacking = (list, raw) => list.filter((gene) => !raw.has(gene.id));
const extreme = (gene, values) => values.get(gene.id) < gene.possible.low || values.get(gene.id) > gene.possible.high;
const impossible = (raw, values) => deciding.filter((gene) => extreme(gene, values) || (gene.positive && raw.get(gene.id) <= 0));

/** Step 9: the score of a centroid correlation, `tissue` or `confirmation`. */
function correlation(key, values, nearest) {
  const [v, centre] = [(gene) => values.get(gene.id), (gene, name) => gene.by_class[name].median];
  const measured = (name) => geneList(name).filter((gene) => values.has(gene.id));
  const origin = (gene) => (key === "tissue" ? 0 : sum(classes.map((name) => centre(gene, name))) / classes.length);
  const terms = measured(key).map((gene) => ({
    w: 1 / (gene.spread * gene.spread),
    a: v(gene) - origin(gene),
    b: centre(gene, nearest) - origin(gene),
    one: 1,
  }));
  const total = (p, q) => sum(terms.map((term) => term.w * term[p] * term[q]));
  const moment = (p, q) => total(p, q) - (total(p, "one") * total(q, "one")) / total("one", "one");
  const varies = ["a", "b"].every((p) => moment(p, p) > 1e-9 * total(p, p));
  const r = varies ? moment("a", "b") / (Math.sqrt(moment("a", "a")) * Math.sqrt(moment("b", "b"))) : 0;
  const under = measured(`${key}_tumour`).map((gene) => (centre(gene, nearest) - v(gene)) / gene.spread);
  const shortfall = Math.max(sum(under) / (under.length || 1), 0);
  return r - (checks[key]?.tumour_weight ?? 0) * shortfall * (1 - r * r);
}

/** Step 9: the scores of the other classes' markers, in a sample of the class `host`. */
function mixtureScores(values, host) {
  const others = classes.map((other) => {
    const limits = Object.entries(checks.mixtures?.find((pair) => pair.host === host && pair.other === other)?.limits ?? {});
    const measured = count(limits, ([id]) => values.has(id));
    const over = count(limits, ([id, limit]) => values.get(id) > limit);
    const hidden = limits.length > 0 && measured < Math.max(limits.length / 2, 2);
    return { over, share: over >= 2 ? over / measured : 0, hidden };
  });
  return {
    other_markers: Math.max(...others.map(({ share }) => share)),
    other_class: argmax(others.map(({ over, share }) => (share > 1 / 3 ? over : 0))),
    hidden_classes: count(others, ({ hidden }) => hidden),
  };
}

/** Steps 7 and 9: every score that a check can compare with a limit. */
function scoresOf(raw, values, hasUnit, call, tumourContent) {
  const ranged = genes.filter((gene) => !gene.profile_only && raw.has(gene.id));
  const [x, v] = [(gene) => raw.get(gene.id), (gene) => values.get(gene.id)];
  const nearest = call ?? classes[tally(values).leader];
  const under = count(ranged, (gene) => v(gene) < gene.expected.low);
  const over = count(ranged, (gene) => v(gene) > gene.expected.high);
  const distanceTo = (name) => sum(ranged.map((g) => Math.min(Math.abs(v(g) - g.by_class[name].median) / g.spread, 4)));
  const content = typeof tumourContent === "number" ? tumourContent : NaN;
  return {
    nearest: classes.indexOf(nearest),
    called: Number(call !== null),
    n: ranged.length,
    under,
    over,
    unusual: under + over,
    negative: count(ranged, (gene) => x(gene) < 0),
    constant: Number(ranged.every((gene) => x(gene) === x(ranged[0]))),
    impossible: impossible(raw, values).length,
    distance: Math.min(...classes.map(distanceTo)),
    no_library: Number(!hasUnit),
    bad_housekeepers: Number(!hasUnit || references.some((gene) => extreme(gene, values))),
    tumour_content: content,
    no_tumour_content: Number(Number.isNaN(content)),
    tissue: correlation("tissue", values, nearest),
    confirmation: correlation("confirmation", values, nearest),
    ...mixtureScores(values, nearest),
    ...Object.fromEntries(Object.keys(geneLists).map((name) => [`missing_${name}`, lacking(geneList(name), raw).length])),
  };
}

/** Whether all the limits of any one way to fail hold of a sample's scores. */
function fails(ways, scores) {
  const holds = ({ score, relation, value, per_gene }) => {
    const a = scores[score];
    const b = (Array.isArray(value) ? value[scores.nearest] : value) * (per_gene ? scores.n : 1);
    return { "<": a < b, "<=": a <= b, "=": a === b, ">=": a >= b, ">": a > b }[relation];
  };
  return ways.some((way) => way.every(holds));
}

/** The genes that a failed check's message lists, for the checks that list any. */
const BLAMED = {
  "bad_housekeepers": (raw) => {
    const absent = references.filter((gene) => Number.isNaN(LOGGED[input.transform](raw.get(gene.id))));
    return absent.length ? absent : references;
  },
  "too_many_missing": (raw) => lacking(genes.filter((gene) => deciding.includes(gene) || gene.reference), raw),
  "out_of_range": impossible,
};

/** Run the checks of `plan` up to the first that rejects. Returns their reasons and outcomes. */
function inspect(scores, raw, values) {
  const [reasons, outcomes] = [[], {}];
  for (const { code, ways, rejects, need, skipped, listed } of plan) {
    if (!ways.length) continue;
    const lacks = need !== null && fails(need.ways, scores);
    if (lacks && !reasons.some((other) => other.code === need.code)) reasons.push(reason(need.code, lacking(geneList(need.genes), raw)));
    if (fails(skipped, scores)) continue;
    const failed = fails(ways, scores);
    if (listed && (failed || !lacks)) outcomes[code] = failed ? "failed" : "passed";
    if (failed && rejects) return { refusal: reason(code, BLAMED[code]?.(raw, values)), outcomes };
    if (failed) reasons.push(reason(code, [], classes[scores.nearest], classes[scores.other_class]));
  }
  return { reasons, outcomes };
}

function reason(code, about = [], nearest = "", other = "") {
  const ids = about.map((gene) => gene.id);
  const more = ids.length > 30 ? ` and ${ids.length - 30} more` : "";
  const list = ids.length ? ` Genes: ${ids.slice(0, 30).join(", ")}${more}.` : "";
  const fullName = (name) => () => entry(model.about.class_names, name) ?? name;
  return { code, message: messages[code].replace("<class>", fullName(nearest)).replace("<other>", fullName(other)) + list };
}

/** Step 8. */
function decide(values, fuzzy, trunk) {
  const absent = deciding.filter((gene) => !values.has(gene.id));
  const byTrunk = decision.primary === "trunk";
  const { leader, points } = byTrunk ? trunk : fuzzy;
  const shares = probabilitiesOf(points);
  const ofLeader = (table, otherwise) => entry(table, classes[leader]) ?? otherwise;
  const strong = (s) => decision.call_lead
    ? s.every((other, c) => c === leader || s[leader] - other >= ofLeader(decision.call_lead))
    : probabilitiesOf(s)[leader] >= ofLeader(decision.class_min_probability, decision.min_probability);
  const needed = ofLeader(decision.min_points, -Infinity);
  const applies = byTrunk
    ? [!trunk.blocked && !strong(points), !trunk.blocked && trunk.answer === null, trunk.blocked]
    : [!strong(fuzzy.bestCase), fuzzy.bestCase[leader] < needed, absent.length > 0];
  const reasons = [reason("weak_evidence"), reason("no_markers"), reason("missing_genes", absent)];
  const called = strong(points) && (byTrunk ? trunk.answer !== null : points[leader] >= needed);
  return { called, leader, shares, reasons: reasons.filter((_, k) => applies[k]) };
}

/** The rules' result, before any check has run. */
function verdict(values) {
  const [fuzzy, trunk] = [tally(values), descend(values)];
  const { called, leader, shares, reasons } = decide(values, fuzzy, trunk);
  const byClass = (numbers) => Object.fromEntries(classes.map((name, c) => [name, numbers[c]]));
  return {
    status: called ? "called" : "indeterminate",
    call: called ? classes[leader] : null,
    probabilities: byClass(shares),
    reasons,
    points: byClass(fuzzy.points),
    fired: fuzzy.fired,
    trunk: trunk.answer,
    trunkFired: trunk.fired.map((rule) => rule.id),
    fingerprint,
    warnings,
    checks: Object.fromEntries(plan.filter(({ listed }) => listed).map(({ code }) => [code, "not checked"])),
  };
}

/** Apply the rules to values that are already in the model's unit, without the sample checks. */
export function applyRules(valuesInUnit) {
  const result = verdict(measuredValues(valuesInUnit));
  if (!checks.declined?.includes(result.call)) return result;
  return { ...result, status: "indeterminate", call: null, reasons: [...result.reasons, reason("declined_class", [], result.call)] };
}

/** Classify one sample, given as gene id to value in the units of the training file. */
export function classify(sample, { librarySize, tumourContent } = {}) {
  const raw = measuredValues(sample);
  const transform = TRANSFORMS[input.transform ?? "none"](raw, librarySize);
  const measured = transform ? genes.filter((gene) => raw.has(gene.id)) : [];
  const values = measuredValues(new Map(measured.map(({ id }) => [id, transform(raw.get(id))])));
  const result = verdict(values);
  const scores = scoresOf(raw, values, transform !== null, result.call, tumourContent);
  const { refusal, reasons, outcomes } = inspect(scores, raw, values);
  Object.assign(result.checks, outcomes);
  if (refusal) {
    return {
      ...result, status: "rejected", call: null, probabilities: null, reasons: [refusal], points: null,
      fired: [], trunk: null, trunkFired: [],
    };
  }
  const order = Object.keys(messages);
  result.reasons = [...result.reasons, ...reasons].sort((p, q) => order.indexOf(p.code) - order.indexOf(q.code));
  return reasons.length ? { ...result, status: "indeterminate", call: null } : result;
}
