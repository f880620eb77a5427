// Connects the review page's controls to the exported evaluator above.

const controls = [...document.querySelectorAll("[data-gene]")].map((row) => ({
  gene: genes[row.dataset.gene],
  slider: row.querySelector("[type=range]"),
  field: row.querySelector("[type=number]"),
}));

function showPercent(share) {
  if (share > 0.99) return ">99%";
  return share < 0.01 ? "<1%" : `${Math.floor(100 * share + 1e-9)}%`;
}

function refresh() {
  const result = applyRules(new Map(controls.map(({ gene, field }) => [gene.id, field.valueAsNumber])));
  const why = result.reasons.map(({ code }) => code.replaceAll("_", " ")).join(", ");
  const shares = classes.map((name) => `${name} ${showPercent(result.probabilities[name])}`);
  document.querySelector("#verdict").textContent = result.call ? `Called ${result.call}` : `No call: ${why}`;
  document.querySelector("#shares").textContent = `${shares.join(" · ")}. Trunk: ${result.trunk ?? "no answer"}.`;
  for (const cell of document.querySelectorAll("[data-fuzzy]")) {
    const fired = result.fired.find(({ id }) => id === model.fuzzy_rules[cell.dataset.fuzzy].id);
    cell.querySelector("meter").value = fired?.strength ?? 0;
    cell.querySelector("output").textContent = (fired?.points ?? 0).toFixed(2);
  }
  for (const leaf of document.querySelectorAll("[data-branch]")) {
    leaf.classList.toggle("fired", result.trunkFired.includes(model.trunk_rules[leaf.dataset.branch].id));
  }
}

function setTypical(name) {
  for (const { gene, slider, field } of controls) slider.value = field.value = gene.by_class[name].median;
  refresh();
}

for (const { slider, field } of controls) {
  slider.addEventListener("input", () => {
    field.value = Number(slider.valueAsNumber.toPrecision(4));
    refresh();
  });
  field.addEventListener("input", () => {
    slider.value = field.value;
    refresh();
  });
}
for (const button of document.querySelectorAll("[data-class]")) {
  button.addEventListener("click", () => setTypical(classes[button.dataset.class]));
}
setTypical(classes[0]);
