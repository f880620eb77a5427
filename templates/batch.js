// Searches and sorts a list of results. On the upload page it also sends the form, and keeps each
// batch in this tab under the key in its address, because the service keeps nothing.

const $ = (selector, within = document) => within.querySelector(selector);
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");
const upload = $("#upload");
const { title } = document;

/** Name whatever is in view in the tab's title, and on each printed page. */
function nameTheView() {
  const view = upload?.hidden === false ? null : $(".report:target") ?? $(".results > [data-whose]");
  document.title = view?.dataset.title ?? title;
  document.documentElement.dataset.whose = view?.dataset.whose ?? title;
}

const UNMARKED = { ø: "o", ł: "l", đ: "d", ð: "d", ß: "ss", æ: "ae", œ: "oe", ı: "i" };
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[øłđðßæœı]/g, (letter) => UNMARKED[letter]);

const wordsOf = (text) => folded(text).match(/[\p{L}\p{N}]+/gu) ?? [];
const NO_MATCH = 3;

/** How well a row matches: 0 if a whole name or call does, 1 by whole words, 2 by parts of words. */
function rank(row, wanted) {
  const fields = row.dataset.search.split("\n").map(wordsOf);
  const words = fields.flat();
  // Letters must begin a word, or "Na" would find "indeterminate". Digits may lie anywhere in an
  // id, as may the characters of scripts that have no letter case and often no spaces.
  const isPart = (part) => words.some((word) => (/^\p{Ll}/u.test(part) ? word.startsWith(part) : word.includes(part)));
  if (!wanted.length || fields.some((field) => field.join() === wanted.join())) return 0;
  if (wanted.every((word) => words.includes(word))) return 1;
  return wanted.every(isPart) ? 2 : NO_MATCH;
}

/** Show the rows that match the search and the run: the best matches first, then by the sorted column. */
function arrange() {
  const [body, heading, run] = [$(".samples tbody"), $(".samples [aria-sort]"), $("#run")?.value];
  const wanted = wordsOf($("[type=search]").value);
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const sign = heading?.ariaSort === "descending" ? -1 : 1;
  const rows = [...body.rows].map((row) => {
    const cell = row.cells[heading?.cellIndex];
    return { row, match: rank(row, wanted), key: cell?.dataset.order ?? cell?.textContent ?? "" };
  });
  for (const { row, match } of rows) row.hidden = match === NO_MATCH || Boolean(run && run !== row.dataset.run);
  rows.sort((a, b) => a.match - b.match || sign * compare(a.key, b.key) || a.row.dataset.position - b.row.dataset.position);
  if (rows.some(({ row }, k) => row !== body.rows[k])) body.append(...rows.map(({ row }) => row));
  const shown = rows.filter(({ row }) => !row.hidden).length;
  $(".list [role=status]").textContent = wanted.length || run ? `${shown} of ${rows.length} shown` : "";
}

function sortBy(column, order) {
  for (const heading of $(".samples thead tr").cells) heading.ariaSort = heading.cellIndex === column ? order : null;
}

// The tab's storage. What it has no room for, or is forbidden to keep, lasts until a reload.

const inMemory = new Map();

/** Returns whether the value will survive a reload. */
function store(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
    inMemory.delete(key);
  } catch {
    inMemory.set(key, value);
  }
  return !inMemory.has(key);
}

function stored(key) {
  try {
    return inMemory.get(key) ?? JSON.parse(sessionStorage.getItem(key));
  } catch {
    return null;
  }
}

// A list's search, order and place are stored, for Next and for a reader who comes back to it.

const placeKey = () => `place ${location.pathname} ${$(".results").dataset.key}`;

function notePlace() {
  const { cellIndex: column, ariaSort: order } = $(".samples [aria-sort]") ?? {};
  store(placeKey(), { text: $("[type=search]").value, run: $("#run")?.value, column, order, top: scrollY });
}

function returnToPlace() {
  const place = $(".list") && stored(placeKey());
  if (!place) return;
  $("[type=search]").value = place.text;
  if ($("#run")) $("#run").value = place.run ?? "";
  sortBy(place.column, place.order);
  arrange();
  if (!$(".report:target, #runs:target")) requestAnimationFrame(() => scrollTo(0, place.top));
}

addEventListener("input", ({ target }) => {
  if (!target.closest(".list")) return;
  arrange();
  notePlace();
});

addEventListener("click", ({ target }) => {
  const heading = target.closest(".samples thead th");
  if (heading) {
    sortBy(heading.cellIndex, heading.ariaSort === "ascending" ? "descending" : "ascending");
    arrange();
  }
  if (target.closest(".samples")) notePlace();
});

// Keeping batches. They are compressed, since a tab may store only a few megabytes.

const otherTabs = upload && new BroadcastChannel("generules");
const piped = (data, stream) => new Response(new Blob([data]).stream().pipeThrough(stream));

const heldBatches = () => (stored("batches") ?? []).filter(stored);

/** Makes room by moving the oldest batches out of the storage. */
async function keep(key, html) {
  const bytes = new Uint8Array(await piped(html, new CompressionStream("gzip")).arrayBuffer());
  const packed = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  const earlier = heldBatches();
  const fits = () => [store(key, packed), store("batches", [...earlier, key])].every(Boolean);
  const movable = earlier.filter((old) => !inMemory.has(old));
  while (!fits() && movable.length) {
    inMemory.set(movable[0], stored(movable[0]));
    sessionStorage.removeItem(movable.shift());
  }
}

async function kept(key) {
  const bytes = Uint8Array.from(atob(stored(key) ?? ""), (character) => character.charCodeAt(0));
  return bytes.length ? piped(bytes, new DecompressionStream("gzip")).text() : null;
}

function fromOtherTab(key) {
  otherTabs.postMessage({ wanted: key });
  return new Promise((resolve) => {
    otherTabs.addEventListener("message", ({ data }) => data.key === key && resolve(data.html));
    setTimeout(resolve, 2000);
  });
}

function tell(...errors) {
  $("#errors").replaceChildren(...errors);
  if (errors.length) $("#errors").focus();
}

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const warning = (textContent) => element("p", { className: "warning", textContent });
const keyInAddress = () => location.hash.match(/^#(r[0-9a-f]{12})\b/)?.[1];

function batchName() {
  const time = new Date().toLocaleTimeString(undefined, { hour: "2-digit", minute: "2-digit", timeZoneName: "short" });
  return `${$(".results").dataset.name} · ${time}`;
}

/** Link to each batch that this tab still holds, the newest first. */
function listBatches() {
  const keys = heldBatches().filter((key) => stored(`name ${key}`));
  $("#held").hidden = !keys.length;
  $("#held ul").replaceChildren(...keys.reverse().map((key) => {
    const item = element("li");
    item.append(element("a", { href: `#${key}`, textContent: stored(`name ${key}`) }));
    return item;
  }));
}

async function showAddress() {
  const key = keyInAddress();
  if (key !== $(".results")?.dataset.key) {
    $(".results")?.remove();
    upload.hidden = Boolean(key);
    const own = key && (await kept(key));
    const html = own ?? (key && (await fromOtherTab(key)));
    if (key !== keyInAddress() || $(".results")) return; // The reader has moved on.
    if (html) {
      if (!own) keep(key, html);
      upload.after($(".results", parsed(html)));
      if (inMemory.has(key)) {
        $(".results").prepend(warning("This browser has no room to keep these results, so a reload would lose them. " +
          "Download the table, and save the reports that you need."));
      }
      // :target must find a report that has just arrived. On the list, this could undo a step forward.
      if (location.hash !== `#${key}`) location.replace(location.href);
    } else if (key) {
      tell(warning("These results are no longer here. The service stores nothing, and no open tab " +
        "of this browser has them. Upload the file again."));
    }
  }
  upload.hidden = Boolean($(".results"));
  if (key && upload.hidden) store(`name ${key}`, stored(`name ${key}`) ?? batchName());
  listBatches();
  showView();
}

/** The address of the report before or after another, in the list as it now stands. */
function beside(address, way) {
  const shown = [...document.querySelectorAll(".samples tr:not([hidden]) th a")].map((link) => link.getAttribute("href"));
  return shown.includes(address) ? shown[shown.indexOf(address) + (way === "Next" ? 1 : -1)] : undefined;
}

function showView() {
  returnToPlace();
  // A saved report names no other sample, so its Next and Previous ask the folder's list for the way.
  const [, way, from] = location.hash.match(/^#(Next|Previous)=(.*)/) ?? [];
  if (beside(from, way)) location.replace(beside(from, way));
  for (const link of document.querySelectorAll(".report:target [data-way]")) {
    const address = beside(location.hash, link.dataset.way);
    Object.assign(link, { href: address ?? "", hidden: !address });
  }
  nameTheView();
  const form = $(".report:target[data-on-demand] form");
  if (form) askFor(form, "page");
}

// One report, from its ticket. If that fails, the page stays and says so.

async function askFor(form, kind) {
  const [report, body] = [form.closest(".report"), new URLSearchParams([...new FormData(form), ["as", kind]])];
  $(".links + .warning", report)?.remove();
  const address = new URL(form.getAttribute("action"), location.origin + location.pathname);
  const answer = await fetch(address, { method: "POST", body }).catch(() => null);
  if (!answer?.ok) {
    const why = answer && $(".warning li", parsed(await answer.text()))?.textContent;
    const failure = warning(`The report was not ${kind === "page" ? "loaded" : "saved"}. ${why ?? "The service did not answer."} Try again.`);
    return $(".links", report).after(Object.assign(failure, { role: "alert" }));
  }
  if (kind === "page") {
    const whole = $(".report", parsed(await answer.text()));
    if (!report.hasAttribute("data-on-demand")) return; // An earlier request has filled it.
    report.removeAttribute("data-on-demand");
    $("[value=page]", form).remove();
    return report.append(...whole.children);
  }
  const href = URL.createObjectURL(await answer.blob());
  element("a", { href, download: `${form.dataset.stem}.${kind}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

addEventListener("submit", (event) => {
  if (!event.target.closest(".report")) return;
  event.preventDefault();
  askFor(event.target, event.submitter.value);
});

// Sending the form.

let hadFiles = Boolean($("#file")?.value);

function send(form) {
  const [request, files] = [new XMLHttpRequest(), form.elements.file.files];
  const count = files.length === 1 ? "the file" : `${files.length} files`;
  const [bar, status] = $("#progress").children;
  status.textContent = `Sending ${count}…`;
  request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
  request.upload.onload = () => {
    bar.removeAttribute("value");
    status.textContent = `Reading ${count} and writing the reports…`;
  };
  request.open("POST", new URL(form.getAttribute("action"), location.origin + location.pathname));
  request.setRequestHeader("Accept", "text/html");
  request.send(new FormData(form));
  return new Promise((resolve) => (request.onloadend = () => resolve(request)));
}

/** This batch's patients and answers would otherwise go with the next one's files. */
function forgetBatch(form) {
  for (const field of form.querySelectorAll("input, select:not(#model)")) {
    if (field.type === "checkbox") field.checked = false;
    else field.value = "";
  }
  [hadFiles, $("#table-dropped").hidden] = [false, true];
}

/** A table is for the files that it was chosen with, whether or not they were classified. */
function changeFiles({ file, subjects }) {
  if (hadFiles && subjects.value) [subjects.value, $("#table-dropped").hidden] = ["", false];
  hadFiles = file.files.length > 0;
  if ($("[data-answer]:checked")) tell();
}

async function submit(event) {
  event.preventDefault();
  const form = event.target;
  const limit = Number(form.dataset.maxBytes);
  const size = [...form.elements.file.files].reduce((total, file) => total + file.size, 0);
  if (size >= limit) {
    return tell(warning(`Nothing was classified. The upload has ${Math.ceil(size / 1e6)} MB, and the limit ` +
      `is ${limit / 1e6} MB. Upload fewer samples at a time, or gzip the files.`));
  }
  [$("button", form).disabled, $("#progress").hidden] = [true, false];
  const { responseText, status } = await send(form);
  [$("button", form).disabled, $("#progress").hidden] = [false, true];
  const answer = parsed(responseText);
  const key = $(".results", answer)?.dataset.key;
  if (key) {
    tell();
    forgetBatch(form);
    await keep(key, responseText);
    location.hash = key;
  } else if ($("#errors", answer)) {
    // An earlier question's answer must go with the next try too.
    const asked = (name) => $(`[data-answer][name=${name}]`, answer);
    const settled = [...form.querySelectorAll("fieldset:has(:checked)")].filter((set) => !asked($("input", set).name));
    tell(...$("#errors", answer).children, ...settled);
  } else if ($(".warning", answer)) {
    tell($(".warning", answer));
  } else {
    tell(warning(`Nothing was classified. ${status ? `The answer was HTTP ${status}` : "The service did not answer"}. ` +
      "Choose the files again if they have changed, and try again. If that fails too, tell the service's operator."));
  }
}

if (upload) {
  const form = $("form", upload);
  form.addEventListener("submit", submit);
  form.elements.file.addEventListener("change", () => changeFiles(form.elements));
  form.elements.subjects.addEventListener("change", () => ($("#table-dropped").hidden = true));
  form.elements.model.addEventListener("change", ({ target }) =>
    history.replaceState(null, "", `${location.origin}${location.pathname}?${new URLSearchParams({ model: target.value })}`));
  otherTabs.addEventListener("message", async ({ data: { wanted } }) => {
    const html = wanted && (await kept(wanted));
    if (html) otherTabs.postMessage({ key: wanted, html });
  });
}
const onArrival = upload ? showAddress : showView;
addEventListener("hashchange", onArrival);
addEventListener("pageshow", onArrival);
onArrival();
