// Connects the review page's controls to the exported evaluator above. The boxes are the sample.

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const controls = $$("[data-gene]").map((row) => ({
  gene: genes[row.dataset.gene],
  field: $("[type=text]", row),
  slider: $("[type=range]", row),
  inUnit: $("small", row),
}));
let filled = {}; // What the boxes were last filled from.
let typedSize = ""; // It outlasts a paste, unlike a size that came with the previous sample.

/** As on a report: the leader's is rounded down, and what it loses goes to the others. */
function showPercent(share, leading) {
  const down = Math.floor(100 * leading + 1e-9) / 100;
  if (leading > 0.5 && leading <= 0.99) share = share === leading ? down : (share * (1 - down)) / (1 - leading);
  return share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`;
}

function typed() {
  const boxes = controls.map(({ gene, field }) => [gene.id, numberIn(field.value)]);
  const raw = new Map([...new Map([...filled.others ?? [], ...boxes])].filter(([, x]) => !Number.isNaN(x)));
  const librarySize = numberIn($("#size")?.value);
  return { raw, librarySize, toUnit: TRANSFORMS[input.transform ?? "none"](raw, librarySize) };
}

/** Shows the points that each rule earns, and outlines the cards that count. Returns the scores in words. */
function showScores({ fired, points }, raw) {
  const earned = new Map(fired.map((rule) => [rule.id, rule.points]));
  const raised = Math.max(0, ...Object.values(decision.baseline)); // The sheet shows no negative need.
  const first = (name, ifMissing = 0) => decision.baseline[name] - raised + sum(model.fuzzy_rules
    .filter((rule) => rule.then === name && !rule.against)
    .map((rule) => (rule.if.every(({ gene }) => raw.has(gene)) ? earned.get(rule.id) ?? 0 : ifMissing * rule.weight)));
  const ranked = classes.toSorted((a, b) => points[b] - points[a]);
  const cutOff = Math.max(...classes.map((name) => first(name))) - decision.min_lead;
  for (const card of $$(".card")) {
    const pair = card.dataset.classes.split(" ").map((c) => classes[c]);
    card.classList.toggle("fired", pair.includes(ranked[0]) && pair.every((name) => first(name, 1) > cutOff));
  }
  for (const row of $$("[data-fuzzy]:not(.card:not(.fired) *)")) {
    $("output", row).textContent = earned.get(model.fuzzy_rules[row.dataset.fuzzy].id)?.toFixed(2) ?? "";
  }
  // The lead is rounded down, so that it never seems to reach a call that it missed.
  const margin = Math.floor(100 * (points[ranked[0]] - points[ranked[1]]) + 1e-9) / 100;
  const needed = decision.call_lead && decision.primary !== "trunk" ? `, and a call needs ${decision.call_lead[ranked[0]]}` : "";
  const lead = `${ranked[0]} leads ${ranked[1]} by ${margin.toFixed(2)}${needed}.`;
  const outcome = $(".card.fired") ? ` With the second line, ${lead}` : needed && ` ${lead}`;
  const line = decision.primary === "trunk" ? "Second opinion, first line" : "First line";
  return `${line}: ${ranked.map((name) => `${name} ${first(name).toFixed(2)}`).join(" · ")}.${outcome}`;
}

/** Those that predict gives for one sample, but for a dispute by DAMC-MC, whose rows stay private. */
function warningsOf({ call, points, trunkFired, warnings }, raw) {
  const backed = decision.primary === "trunk"
    ? classes.filter((name) => call && points[name] === Math.max(...Object.values(points)))
    : classes.filter((name) => model.trunk_rules.some((rule) => rule.then === name && trunkFired.includes(rule.id)));
  const fullName = (name) => Object.entries(model.about.class_names ?? {}).find(([key]) => key === name)?.[1] ?? name;
  const rivals = call && !backed.includes(call) ? backed.slice(0, 3).map(fullName) : [];
  const absent = genes.map(({ id }) => id).filter((id) => !raw.has(id));
  return [
    ...warnings.map(({ message }) => message),
    rivals.length && `A cross-check points to ${rivals.join(" and to ")} instead, so confirm this call by another method.`,
    ...filled.notes ?? [],
    absent.length && `${absent.length} of the model's ${genes.length} genes are absent: ${listing(absent)}.`,
  ].filter(Boolean);
}

/** Takes away the last result. */
function showOnly(verdict) {
  for (const element of $$("#shares, #totals, #reasons, #cautions, .earned output")) element.replaceChildren();
  for (const element of $$(".fired")) element.classList.remove("fired");
  $("#verdict").textContent = verdict;
  $("#source").textContent = filled.source ? `${filled.source}${filled.changed ? ", then changed by hand" : ""}.` : "";
}

function show(result, raw) {
  const why = result.reasons.map(({ code }) => code.replaceAll("_", " ")).join(", ");
  showOnly(result.call ? `Called ${result.call}` : `No call (${result.status}): ${why}`);
  const paragraph = (textContent) => Object.assign(document.createElement("p"), { textContent });
  $("#reasons").append(...result.reasons.map(({ message }) => paragraph(message)));
  $("#cautions").append(...warningsOf(result, raw).map(paragraph));
  if (result.points) $("#totals").textContent = showScores(result, raw);
  if (result.call) {
    const shares = Object.entries(result.probabilities).sort(([, p], [, q]) => q - p).slice(0, 4);
    const chances = shares.map(([name, p]) => `${name} ${showPercent(p, shares[0][1])}`);
    $("#shares").textContent = `${chances.join(" · ")}. Trunk: ${result.trunk ?? "no answer"}.`;
  }
  for (const branch of $$("[data-branch]")) {
    branch.classList.toggle("fired", result.trunkFired.includes(model.trunk_rules[branch.dataset.branch].id));
  }
}

function refresh() {
  const { raw, librarySize, toUnit } = typed();
  for (const { gene, slider, inUnit } of controls) {
    const value = toUnit && raw.has(gene.id) ? toUnit(raw.get(gene.id)) : NaN;
    if (slider && slider !== document.activeElement) slider.value = value;
    inUnit.textContent = Number.isNaN(value) || value === raw.get(gene.id) ? "" : `= ${Number(value.toPrecision(4))}`;
  }
  if (!raw.size) return showOnly("No sample yet");
  show(classify(raw, { librarySize, tumourContent: numberIn($("#content")?.value) }), raw);
}

function fill(sample = { values: new Map() }, from = "") {
  const { values, librarySize } = sample;
  for (const { gene, field } of controls) field.value = Number.isFinite(values.get(gene.id)) ? values.get(gene.id) : "";
  if ($("#size")) $("#size").value = librarySize || typedSize;
  const size = !librarySize && typedSize ? ", with the library size that was typed" : "";
  filled = { ...sample, source: from && `${from}: ${values.size} of the model’s ${genes.length} genes${size}` };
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
      showOnly(`Not read. ${error.message}`);
    }
  });
}

function changed() {
  filled.changed = true;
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
for (const button of $$("[data-class]")) {
  on(button, "click", ({ dataset }) => {
    const values = new Map(genes.map(({ id }, g) => [id, typical.values[dataset.class][g]]));
    fill({ values, librarySize: typical.librarySize }, `A made-up ${classes[dataset.class]}`);
  });
}
on($("#size"), "input", ({ value }) => {
  typedSize = value;
  changed();
});
on($("#content"), "input", changed);
on($("#clear"), "click", () => {
  for (const box of $$("#paste, #content")) box.value = "";
  typedSize = "";
  fill();
});
on($("#paste"), "input", ({ value }) => {
  fill();
  if (value.trim()) fill(readList(value), "Pasted");
});
fill();
