// Reads a plain table for "Try the rules". Where a table could be read in two ways it asks or
// refuses; `generules predict` reads the rest.

const MISSING = /^(|na|n\/a|n\.a\.|nan|<na>|#n\/?a|null|none|missing|\\n|--?|[–—.?])$/i;
const UNDETECTED = /^(undet(\.|ermined|ected)?|no c[tq]|not detected)$/i;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const NO_GENE = /^(__|N_(unmapped|multimapping|noFeature|ambiguous)$)|^(label|class)$/i;
const TOTAL = /^((grand\W*)?totals?|sum)$/i;
const LIBRARY_SIZE = /^lib(rary)?[\W_]*size$/i;
const HEADING = /^$|(^|[\W_])(gene|probe|feature|target|sample|patient|case|symbol|name|ensembl|entrez|id)(id|name|symbol)?s?($|[\W_])/i;
const CLINICAL = /(^|[\W_])(mrn|age|date|year|batch|number|id|patient|sex|stage|grade|time|days|months)($|[\W_])/i;

/** The number in a cell or a box: NaN if it is missing. `commas` says that they are decimal. */
function numberIn(cell, commas = false) {
  const text = cell.trim().replace("−", "-");
  if (MISSING.test(text)) return NaN;
  if (input.transform === "delta-ct" && UNDETECTED.test(text)) return 40;
  const plain = commas && !text.includes(".") ? text.replace(",", ".") : text;
  if (NUMBER.test(plain) && !(commas && text.includes(".")) && Math.abs(plain) <= 1e12) return Number(plain);
  throw new RangeError(`“${text}” is not a plain number. Write it with a decimal point, and no separator.`);
}

const spelling = (name) => name.normalize("NFKC").toLowerCase()
  .replace(/^(ens\w*\d{11})\.\d+(_\d+)?$/, "$1").replace(/[^\p{L}\p{N}_.]/gu, ".").replace(/^x(?=[\d_.])/, "");

/** Each of some names that stands for one of the model's genes: exactly, or as the only one to fit. */
function matchGenes(names) {
  const matched = new Map(names.filter((name) => geneById.has(name)).map((name) => [name, name]));
  const spare = Map.groupBy(new Set(names.filter((name) => !matched.has(name))), spelling);
  const fitting = (known) => [...new Set(known.flatMap((name) => spare.get(spelling(name)) ?? []))];
  const claims = genes.filter(({ id }) => !matched.has(id)).flatMap(({ id, name, aliases = [] }) => {
    const own = fitting([id]).length ? fitting([id]) : fitting([...aliases, ...(name ? [name] : [])]);
    return own.length === 1 ? [[own[0], id]] : [];
  });
  for (const [name, own] of Map.groupBy(claims, ([name]) => name)) if (own.length === 1) matched.set(name, own[0][1]);
  return matched;
}

function cellsOf(text) {
  const all = text.split(/\r\n?|\n/).filter((line) => /[^\s,;]/.test(line));
  const isHeader = (line) => line[0] === "#" && HEADING.test(line.slice(1).match(/^([\w ]+)[\t,;]/)?.[1] ?? "-");
  const lines = all.filter((line) => !/^\s*(#|!)/.test(line) || isHeader(line));
  const last = lines.slice(-20);
  const mark = ["\t", ";", ","].find((mark) => 2 * count(last, (line) => line.includes(mark)) > last.length);
  const cell = new RegExp(mark ? `${mark}(?: *"((?:[^"]|"")*)"|([^${mark}]*))` : /"([^"]*)"|(\S+)/, "g");
  return lines.map((line) => Array.from(((mark ?? "") + line).matchAll(cell), (found) => (found[1] ?? found[2]).trim()));
}

/** The rows of equal width, below any title, with genes down the side. */
function gridOf(text) {
  let rows = cellsOf(text);
  const width = rows.at(-1)?.length ?? 0;
  const isTitle = (row) => row.length < width - 1 || !row.slice(1).some(Boolean);
  rows = rows.slice(Math.max(0, rows.findIndex((row) => !isTitle(row))));
  if (rows[0]?.length === width - 1) rows[0].unshift(""); // R leaves out the corner.
  if (width < 2 || rows.some((row) => row.length !== width)) {
    throw new RangeError("Give a table of genes and their values, with as many cells in every row.");
  }
  const column = (k) => rows.map((row) => row[k]);
  const down = rows[0].slice(0, 8).map((_, k) => matchGenes(column(k)).size);
  const across = matchGenes(rows[0]).size;
  if (!Math.max(across, ...down)) throw new RangeError(`No gene is one of the model’s, such as ${genes[0].id}.`);
  if (across > Math.max(...down)) return { rows: rows[0].map((_, k) => column(k)), ids: 0 };
  return { rows, ids: argmax(down) };
}

/** A table's columns of numbers: each one's heading, and a function that reads its sample. */
function readTable(text) {
  if (/^(<Header>|\* Block Type|\[Results\]|Chip Run)|(^|[,;\t])Well[,;\t]/m.test(text)) {
    throw new RangeError("This page cannot check an instrument’s controls or wells. Use generules predict for this file.");
  }
  const { rows, ids } = gridOf(text);
  const numeric = (cell) => /^[-+−]?[.,]?\d[\d.,]*(e[-+]?\d+)?$/i.test(cell);
  const matched = matchGenes(rows.map((row) => row[ids]));
  const headed = !matched.has(rows[0][ids]) && !LIBRARY_SIZE.test(rows[0][ids]) &&
    (HEADING.test(rows[0][ids]) || !rows[0].some((cell, k) => k !== ids && numeric(cell)));
  const body = rows.slice(+headed).filter((row, r, all) =>
    !NO_GENE.test(row[ids]) && (matched.has(row[ids]) || !CLINICAL.test(row[ids])) && !(r >= all.length - 3 && TOTAL.test(row[ids])));
  const columns = rows[0].map((heading, k) => ({ heading: (headed && heading) || `Column ${k + 1}`, k }));
  return columns.filter(({ k }) => k !== ids && 2 * count(body, (row) => numeric(row[k]) || MISSING.test(row[k]) || UNDETECTED.test(row[k])) > body.length)
    .map(({ heading, k }) => ({ heading, read: () => sampleOf(body.map((row) => [row[ids], row[k]]), matched) }));
}

const COMBINED = { sum, max: (own) => Math.max(...own), mean: (own) => sum(own) / own.length };

function sampleOf(pairs, matched) {
  const proves = (mark) => pairs.some(([, cell]) => cell.includes(mark) && !/^[-+]?[1-9]\d{0,2}([.,]\d{3})+$/.test(cell));
  const commas = proves(",") && !proves(".");
  // Among whole numbers in the hundreds, 1.234 may well be over a thousand.
  if (!commas && !proves(".") && pairs.some(([, cell]) => /^\d{3}$/.test(cell)) && pairs.some(([, cell]) => cell.includes("."))) {
    throw new RangeError("Its points may be decimal marks or thousands separators. Write numbers with no separator.");
  }
  const numbers = pairs.map(([name, cell]) => [name, numberIn(cell, commas)]).filter(([, x]) => !Number.isNaN(x));
  const counts = numbers.filter(([name]) => !LIBRARY_SIZE.test(name)).map(([, x]) => Math.max(x, 0));
  const own = Map.groupBy(numbers.filter(([name]) => matched.has(name)), ([name]) => matched.get(name));
  const repeated = count([...own.values()], (rows) => rows.length > 1);
  if (2 * repeated > own.size) throw new RangeError("Most genes come more than once, so it may hold several samples. Give each a column.");
  const combined = (rows) => COMBINED[input.duplicates ?? "mean"](rows.map(([, x]) => x).sort((p, q) => p - q));
  return {
    repeated,
    values: new Map([...own].map(([id, rows]) => [id, combined(rows)])),
    librarySize: numbers.find(([name]) => LIBRARY_SIZE.test(name))?.[1] ??
      (counts.length >= input.profile_genes ? Math.max(sum(counts), 1) : undefined),
  };
}
