// Connects the review page's controls to the exported evaluator above. The boxes are the sample.

const $ = (selector, within = document) => within.querySelector(selector);
const controls = [...document.querySelectorAll("[data-gene]")].map((row) => ({
  gene: genes[row.dataset.gene],
  field: $("[type=text]", row),
  slider: $("[type=range]", row),
  inUnit: $("small", row),
}));
let [columns, file] = [[], ""];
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

function show(verdict, result = { reasons: [], fired: [], trunkFired: [], checks: {} }) {
  const suitable = result.probabilities && !Object.values(result.checks).includes("failed");
  const shares = Object.entries(suitable ? result.probabilities : {}).sort(([, p], [, q]) => q - p).slice(0, 4);
  $("#verdict").textContent = verdict;
  $("#shares").textContent = suitable
    ? `${shares.map(([name, p]) => `${name} ${showPercent(p, shares[0][1])}`).join(" · ")}. Trunk: ${result.trunk ?? "no answer"}.` : "";
  $("#source").textContent = source;
  $("#reasons").replaceChildren(...result.reasons.map(({ message }) =>
    Object.assign(document.createElement("p"), { textContent: message })));
  const fired = new Map(result.fired.map((rule) => [rule.id, rule]));
  for (const cell of document.querySelectorAll("[data-fuzzy]")) {
    const own = fired.get(model.fuzzy_rules[cell.dataset.fuzzy].id);
    $("output", cell).textContent = own ? own.points.toFixed(2) : "";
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

function fill({ values = new Map(), librarySize, repeated } = {}, from = "") {
  for (const { gene, field } of controls) field.value = values.get(gene.id) ?? "";
  if ($("#size")) $("#size").value = librarySize ?? "";
  source = from && `${from}: ${values.size} of the model’s ${genes.length} genes${repeated ? `, ${repeated} of them combined from several rows` : ""}.`;
  refresh();
}

const choose = (k) => fill(columns[k].read(), `${file}, ${columns[k].heading}`);

function startAfresh() {
  $("#choice").hidden = true;
  fill();
}

function load(text, name = "Pasted") {
  startAfresh();
  file = name;
  if (!text.trim()) return;
  columns = readTable(text);
  if (!columns.length) throw new RangeError("No column of numbers was found.");
  if (columns.length === 1) return choose(0);
  $("#column").replaceChildren(new Option("Choose one", ""), ...columns.map(({ heading }, k) => new Option(heading, k)));
  $("#choice").hidden = false;
  show("Choose the sample or column to read");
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

/** A fault in the input takes the place of the result, so that no earlier one stays in view. */
function on(element, event, handle) {
  element?.addEventListener(event, async () => {
    try {
      await handle(element);
    } catch (fault) {
      show(`Not read. ${fault.message}`);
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
    startAfresh();
    const values = new Map(genes.map(({ id }, g) => [id, typical.values[dataset.class][g]]));
    fill({ values, librarySize: typical.librarySize }, `A made-up ${classes[dataset.class]}`);
  });
}
on($("#size"), "input", changed);
on($("#clear"), "click", startAfresh);
on($("#paste"), "input", ({ value }) => load(value));
on($("#column"), "change", ({ value }) => {
  fill();
  if (value) choose(value);
});
on($("#load"), "change", async (picker) => {
  const [file] = picker.files;
  picker.value = ""; // Otherwise a new file of the same name would not count as a change.
  startAfresh();
  if (!file) return;
  const stream = file.name.endsWith(".gz") ? file.stream().pipeThrough(new DecompressionStream("gzip")) : file.stream();
  const text = await new Response(stream).text();
  if (text.includes("\0")) throw new RangeError("This page reads plain text. Save the file as TSV or CSV.");
  load(text, file.name);
});
startAfresh();
