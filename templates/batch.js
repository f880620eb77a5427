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

function search(text) {
  const [wanted, rows] = [folded(text).split(/\s+/), [...$(".samples tbody").rows]];
  for (const row of rows) {
    const words = folded(`${row.textContent} ${row.className} ${row.dataset.search ?? ""}`);
    row.hidden = !wanted.every((word) => words.includes(word));
  }
  $(".list [role=status]").textContent = text ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown` : "";
}

// The search and the place in a list, so that a reader comes back to them from a report.
const places = new Map();
const placeKey = () => `place ${location.pathname} ${$(".results").dataset.key}`;

function notePlace() {
  const place = JSON.stringify({ text: $("[type=search]").value, top: scrollY });
  places.set(placeKey(), place);
  stored(placeKey(), place);
}

function returnToPlace() {
  if (!$(".list") || $(".report:target")) return;
  let place = places.get(placeKey());
  try {
    place ??= sessionStorage.getItem(placeKey());
  } catch {}
  if (!place) return;
  const { text, top } = JSON.parse(place);
  search(($("[type=search]").value = text));
  requestAnimationFrame(() => scrollTo(0, top));
}

addEventListener("input", ({ target }) => {
  if (target.type !== "search") return;
  search(target.value);
  notePlace();
});

addEventListener("click", ({ target }) => {
  if (target.closest(".samples a")) notePlace();
  const heading = target.closest(".samples thead th");
  if (!heading) return;
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const key = ({ cells: { [heading.cellIndex]: cell } }) => cell.dataset.order ?? cell.textContent;
  const { compare } = new Intl.Collator(undefined, { numeric: true });
  const body = $(".samples tbody");
  body.append(...[...body.rows].sort((a, b) => sign * compare(key(a), key(b))));
});

// Keeping batches. They are compressed, since a tab may store only a few megabytes.

const [inMemory, fleeting] = [new Map(), new Set()];
const otherTabs = upload && new BroadcastChannel("generules");
const piped = (data, stream) => new Response(new Blob([data]).stream().pipeThrough(stream));

/** Makes room by forgetting the oldest batches. Returns whether the batch will survive a reload. */
async function keep(key, html) {
  inMemory.set(key, html);
  const bytes = new Uint8Array(await piped(html, new CompressionStream("gzip")).arrayBuffer());
  const packed = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  try {
    const batches = JSON.parse(sessionStorage.getItem("batches") ?? "[]");
    while (!stored(key, packed) || !stored("batches", JSON.stringify([...batches, key]))) {
      if (!batches.length) return false;
      sessionStorage.removeItem(batches.shift());
    }
    return true;
  } catch {
    return false; // Storage is forbidden.
  }
}

function stored(key, text) {
  try {
    sessionStorage.setItem(key, text);
    return true;
  } catch {
    return false;
  }
}

async function kept(key) {
  try {
    const bytes = Uint8Array.from(sessionStorage.getItem(key), (character) => character.charCodeAt(0));
    return await piped(bytes, new DecompressionStream("gzip")).text();
  } catch {
    return inMemory.get(key);
  }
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

const warning = (textContent) => Object.assign(document.createElement("p"), { className: "warning", textContent });
const keyInAddress = () => location.hash.match(/^#(r[0-9a-f]{12})\b/)?.[1];

async function showAddress() {
  const key = keyInAddress();
  if (key !== $(".results")?.dataset.key) {
    $(".results")?.remove();
    upload.hidden = Boolean(key);
    const stored = key && (await kept(key));
    const html = stored ?? (key && (await fromOtherTab(key)));
    if (key !== keyInAddress() || $(".results")) return; // The reader has moved on.
    if (html) {
      if (!stored) keep(key, html);
      upload.after($(".results", parsed(html)));
      if (fleeting.has(key)) {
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
  showView();
}

/** A saved report names no other sample, so its Next and Previous ask the list for the way. */
function stepOn() {
  const [, way, from] = location.hash.match(/^#(Next|Previous)=(.*)/) ?? [];
  const row = [...document.querySelectorAll(".samples a")].find((link) => link.getAttribute("href") === from)?.closest("tr");
  const other = way === "Next" ? row?.nextElementSibling : row?.previousElementSibling;
  if (other) location.replace($("a", other).href);
}

function showView() {
  stepOn();
  nameTheView();
  returnToPlace();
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
  Object.assign(document.createElement("a"), { href, download: `${form.dataset.stem}.${kind}` }).click();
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
    if (!(await keep(key, responseText))) fleeting.add(key);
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
