// Connects the review page's controls to the exported evaluator above. The boxes are the sample.

const $ = (selector, within = document) => within.querySelector(selector);
const controls = [...document.querySelectorAll("[data-gene]")].map((row) => ({
  gene: genes[row.dataset.gene],
  field: $("[type=text]", row),
  slider: $("[type=range]", row),
  inUnit: $("small", row),
}));
let source = "";

/** As on a report: the leader's is rounded down, and what it loses goes to the others. */
function showPercent(share, leading) {
  const down = Math.floor(100 * leading + 1e-9) / 100;
  if (leading > 0.5 && leading <= 0.99) share = share === leading ? down : (share * (1 - down)) / (1 - leading);
  return share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`;
}

function typed() {
  const raw = measuredValues(new Map(controls.map(({ gene, field }) => [gene.id, numberIn(field.value)])));
  const librarySize = numberIn($("#size")?.value ?? "");
  return { raw, librarySize, toUnit: TRANSFORMS[input.transform ?? "none"](raw, librarySize) };
}

/** Each class's score as the scorecard gives it, and the lead once any second line is counted. */
function totals({ fired, points }) {
  const second = new Set(model.fuzzy_rules.filter((rule) => rule.against).map((rule) => rule.id));
  const raised = Math.max(0, ...Object.values(decision.baseline)); // The sheet shows no negative need.
  const first = (name) => decision.baseline[name] - raised + sum(fired.filter(({ id, then }) => then === name && !second.has(id)).map((rule) => rule.points));
  const ranked = classes.toSorted((a, b) => points[b] - points[a]);
  const lead = `${ranked[0]} leads ${ranked[1]} by ${(points[ranked[0]] - points[ranked[1]]).toFixed(2)}`;
  const needed = decision.call_lead && decision.primary !== "trunk" ? `, and a call needs ${decision.call_lead[ranked[0]]}` : "";
  const outcome = fired.some(({ id }) => second.has(id)) ? ` With the second line, ${lead}${needed}.` : needed && ` ${lead}${needed}.`;
  return `First line: ${ranked.map((name) => `${name} ${first(name).toFixed(2)}`).join(" · ")}.${outcome}`;
}

function show(verdict, result = { reasons: [], fired: [], trunkFired: [], checks: {} }) {
  const shares = Object.entries(result.call ? result.probabilities : {}).sort(([, p], [, q]) => q - p).slice(0, 4);
  $("#verdict").textContent = verdict;
  $("#totals").textContent = result.points ? totals(result) : "";
  $("#shares").textContent = result.call
    ? `${shares.map(([name, p]) => `${name} ${showPercent(p, shares[0][1])}`).join(" · ")}. Trunk: ${result.trunk ?? "no answer"}.` : "";
  $("#source").textContent = source;
  $("#reasons").replaceChildren(...result.reasons.map(({ message }) =>
    Object.assign(document.createElement("p"), { textContent: message })));
  const fired = new Map(result.fired.map((rule) => [rule.id, rule]));
  for (const cell of document.querySelectorAll("[data-fuzzy]")) {
    const rule = fired.get(model.fuzzy_rules[cell.dataset.fuzzy].id);
    $("output", cell).textContent = rule ? rule.points.toFixed(2) : "";
  }
  for (const leaf of document.querySelectorAll("[data-branch]")) {
    leaf.classList.toggle("fired", result.trunkFired.includes(model.trunk_rules[leaf.dataset.branch].id));
  }
}

function refresh() {
  const { raw, librarySize, toUnit } = typed();
  for (const { gene, slider, inUnit } of controls) {
    const value = toUnit && raw.has(gene.id) ? toUnit(raw.get(gene.id)) : NaN;
    if (slider && slider !== document.activeElement) slider.value = value;
    inUnit.textContent = Number.isNaN(value) || value === raw.get(gene.id) ? "" : `= ${Number(value.toPrecision(4))}`;
  }
  if (!raw.size) return show("No sample yet");
  const result = classify(raw, { librarySize, tumourContent: numberIn($("#content")?.value ?? "") });
  const why = result.reasons.map(({ code }) => code.replaceAll("_", " ")).join(", ");
  show(result.call ? `Called ${result.call}` : `No call (${result.status}): ${why}`, result);
}

function fill({ values = new Map(), librarySize } = {}, from = "") {
  for (const { gene, field } of controls) field.value = values.get(gene.id) ?? "";
  if ($("#size")) $("#size").value = librarySize || "";
  source = from && `${from}: ${values.size} of the model’s ${genes.length} genes.`;
  refresh();
}

/** The raw value at which a gene has a value in the unit. Only Ct falls, so halving finds the others. */
function rawAt(wanted, toUnit) {
  if (input.transform === "delta-ct") return Number((1 + toUnit(1) - wanted).toFixed(2));
  let [low, high] = [-28, 28];
  for (let step = 0; step < 60; step++) {
    const middle = (low + high) / 2;
    [low, high] = toUnit(Math.sinh(middle)) < wanted ? [middle, high] : [low, middle];
  }
  return Number(Math.sinh(low === -28 && input.transform !== "rank" ? 0 : high).toPrecision(4));
}

/** An error in the input takes the place of the result, so that no earlier one stays in view. */
function on(element, event, handle) {
  element?.addEventListener(event, () => {
    try {
      handle(element);
    } catch (error) {
      show(`Not read. ${error.message}`);
    }
  });
}

function changed() {
  source = source.replace(/\.$/, ", then changed by hand.").replace(/(, then changed by hand)+/, "$1");
  refresh();
}

for (const { slider, field } of controls) {
  on(field, "input", changed);
  on(slider, "input", () => {
    const { toUnit } = typed();
    if (toUnit) field.value = rawAt(slider.valueAsNumber, toUnit);
    changed();
  });
}
for (const button of document.querySelectorAll("[data-class]")) {
  on(button, "click", ({ dataset }) => {
    const values = new Map(genes.map(({ id }, g) => [id, typical.values[dataset.class][g]]));
    fill({ values, librarySize: typical.librarySize }, `A made-up ${classes[dataset.class]}`);
  });
}
on($("#size"), "input", changed);
on($("#content"), "input", changed);
on($("#clear"), "click", () => fill());
on($("#paste"), "input", ({ value }) => {
  fill();
  if (value.trim()) fill(readList(value), "Pasted");
});
fill();
