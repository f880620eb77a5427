// Reads a pasted list for "Try the rules": one gene and its value to a line. It refuses anything
// else, because only `generules predict` can tell what a laboratory's file holds.

const { classes, genes, input, decision } = model;
const sum = (numbers) => numbers.reduce((total, x) => total + x, 0);
const listing = (ids) => ids.slice(0, 5).join(", ") + (ids.length > 5 ? ` and ${ids.length - 5} more` : "");

const MISSING = /^(|na|n\/a|nan|#n\/a|null|-)$/i;
const UNDETECTED = /^(undet(\.|ermined|ected)?|no c[tq]|not detected)$/i;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const PAIR = /^([^\t;,]*?) *(?:[\t;]([^\t;]*)|,([^\t;,]*)| (\S+))$/;
const HEADING = /^(#.*|(ensembl|hugo|probe)?.?(gene)?.?(id|name|symbol)|gene|probe|)$/i;
const TOTAL = /^(__|N_|Unassigned_|(grand )?totals?$|sum$|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not)/i;
const LIBRARY_SIZE = /^lib(rary)?[ _.]?size$/i;
const COMBINED = { sum, mean: (values) => sum(values) / values.length, max: (values) => Math.max(...values) };

function refuse(why) {
  throw new RangeError(`${why} Paste one gene and its value to a line. For a file, use generules predict.`);
}

/** The number in a cell or a box: NaN if it is missing. 1,200 could be two numbers, so is none. */
function numberIn(cell = "") {
  const text = cell.trim().replace("−", "-");
  if (MISSING.test(text)) return NaN;
  if (input.transform === "delta-ct" && UNDETECTED.test(text)) return 40;
  const plain = /^[-+]?[1-9]\d{0,2},\d{3}$/.test(text) ? text : text.replace(",", ".");
  if (NUMBER.test(plain) && Math.abs(plain) <= 1e12) return Number(plain);
  throw new RangeError(`“${text}” is not a plain number. Write it with a decimal point, and no separator.`);
}

/** Finds genes by id, else as the sheet prints them, else by another name that fits one gene only. */
function match(names, wanted) {
  const spelling = (name) => name.toLowerCase().replace(/^(ens\w+)\.\d+$/, "$1");
  const ids = new Set(wanted.map(({ id }) => id));
  const spare = Map.groupBy([...names].filter((name) => !ids.has(name)), spelling);
  const fitting = (...known) => [...new Set(known.flatMap((name) => spare.get(spelling(name)) ?? []))];
  const claims = wanted.flatMap(({ id, name, aliases = [] }) => {
    const ways = [names.has(id) ? [id] : [], fitting(id, `${name} [${id}]`), fitting(name ?? id, ...aliases)];
    return ways.find((way) => way.length)?.map((found) => [found, id]) ?? [];
  });
  const isClear = ([name, id]) => claims.filter((other) => other[0] === name || other[1] === id).length === 1;
  const unclear = new Set(claims.filter((claim) => !isClear(claim)).map(([, id]) => id));
  return { idOf: new Map(claims.filter(isClear)), unclear: [...unclear] };
}

/** Each line's name and cell, without a heading or the totals that a counter adds. */
function rowsOf(text) {
  const rows = text.replaceAll('"', "").split(/\r\n?|\n/).filter((line) => /[^\s,;]/.test(line)).map((line) => {
    const [whole, name, ...cells] = line.replace(/^ +| +$/g, "").match(PAIR) ?? [];
    return whole ? { name, cell: cells.join("") } : refuse(`“${line.trim().slice(0, 40)}” is not a gene and its value.`);
  });
  const [unit] = rows[0]?.cell.toUpperCase().match(/TPM|FPKM|CPM/) ?? [];
  const expected = input.measurement ?? (input.profile_genes ? "counts" : unit);
  if (unit && !expected.includes(unit)) refuse(`The heading says ${unit}, but the model is for ${expected}.`);
  return rows.filter(({ name }, k) => !(k === 0 && HEADING.test(name)) && !TOTAL.test(name));
}

/** `others` has the counts of the genes outside the model, from which the evaluator finds a library size. */
function readList(text) {
  const rows = Map.groupBy(rowsOf(text), ({ name }) => name);
  const names = new Set(rows.keys());
  const { idOf, unclear } = match(names, genes);
  const repeated = [...idOf.keys()].filter((name) => rows.get(name).length > 1);
  if (!idOf.size && !unclear.length) refuse(`No gene is one of the model’s, such as ${genes[0].id}.`);
  if (2 * repeated.length > idOf.size) refuse(`${repeated[0]} and most other genes come more than once.`);
  const policy = input.duplicates ?? "mean";
  const valueOf = (name) => {
    const known = rows.get(name).map(({ cell }) => numberIn(cell)).filter((x) => !Number.isNaN(x));
    return known.length ? COMBINED[policy](known) : NaN;
  };
  const values = new Map([...idOf].map(([name, id]) => [id, valueOf(name)]));
  const size = [...names].find((name) => LIBRARY_SIZE.test(name));
  const library = match(names, input.library_genes ?? []).idOf;
  const outside = [...names].filter((name) => input.profile_genes && !size && !idOf.has(name));
  const others = new Map(outside.map((name) => [library.get(name) ?? name, valueOf(name)]));
  // Fractions may be TPM, which predict can tell from estimated counts and this page cannot.
  if ([...values.values(), ...others.values()].some((x) => x % 1)) others.clear();
  const respelt = [...idOf].filter(([name, id]) => name !== id).map(([name, id]) => `${name} as ${id}`);
  const notes = [
    respelt.length && `${respelt.length} of the model's genes matched by another spelling or an alias: ${listing(respelt)}.`,
    unclear.length && `More than one reading fits ${listing(unclear)}, so each counts as missing. Use the model's exact identifiers.`,
    repeated.length && `Repeated genes were combined by their ${policy}: ${listing(repeated)}.`,
  ];
  return { values, others, librarySize: size && valueOf(size), notes: notes.filter(Boolean) };
}
