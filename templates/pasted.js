// Reads a pasted list for "Try the rules": one gene and its value to a line. It refuses anything
// else, because only `generules predict` can tell what a laboratory's file holds.

const MISSING = /^(|na|n\/a|nan|#n\/a|null|-)$/i;
const UNDETECTED = /^(undet(\.|ermined|ected)?|no c[tq]|not detected)$/i;
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const PAIR = /^([^\t;,]+?)\s*(?:[\t;]([^\t;]*)|,([^\t;,]*)| (\S+))$/;
const ADVICE = "Paste one gene and its value to a line. For a file, use generules predict.";

/** The number in a cell or a box: NaN if it is missing. 1,200 could be two numbers, so is none. */
function numberIn(cell) {
  const text = cell.trim().replace("−", "-");
  if (MISSING.test(text)) return NaN;
  if (input.transform === "delta-ct" && UNDETECTED.test(text)) return 40;
  const plain = /^[-+]?[1-9]\d{0,2},\d{3}$/.test(text) ? text : text.replace(",", ".");
  if (NUMBER.test(plain) && Math.abs(plain) <= 1e12) return Number(plain);
  throw new RangeError(`“${text}” is not a plain number. Write it with a decimal point, and no separator.`);
}

/** By its id, or else by any of its names if they fit no other gene. */
function geneNamed(text) {
  const fits = ({ id, name = "", aliases = [] }) => [id, name, ...aliases].some((alias) => alias?.toLowerCase() === text.toLowerCase());
  const fitting = geneById.has(text) ? [geneById.get(text)] : genes.filter(fits);
  return fitting.length === 1 ? fitting[0].id : undefined;
}

/** Other genes are passed over. They are never added up, so counts need their library size. */
function readList(text) {
  const values = new Map();
  let librarySize;
  for (const line of text.split(/\r\n?|\n/).filter((line) => /[^\s,;]/.test(line))) {
    const [, name, ...cells] = line.replace(/^ +| +$/g, "").match(PAIR) ?? [];
    if (!name) throw new RangeError(`“${line.trim().slice(0, 40)}” is not a gene and its value. ${ADVICE}`);
    const [id, cell] = [geneNamed(name), cells.join("")];
    if (values.has(id)) throw new RangeError(`${name} comes more than once. ${ADVICE}`);
    if (id !== undefined) values.set(id, numberIn(cell));
    else if (/^library[ _]size$/i.test(name)) librarySize = numberIn(cell);
  }
  if (!values.size) throw new RangeError(`No gene is one of the model’s, such as ${genes[0].id}. ${ADVICE}`);
  return { values: measuredValues(values), librarySize };
}
