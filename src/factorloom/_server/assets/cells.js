// Pasted candidates: CSV, or a spreadsheet's cells, under a header.

export function parseCells(text) {
  const header = text.trimStart().split("\n")[0];
  const separator = ["\t", ",", ";"].find((each) => header.includes(each)) ?? "\t";
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\n]*))(${separator}|\\n)`, "gy");
  const lines = [[]];
  for (const [, quoted, plain, ending] of `${text.replace(/\r/g, "").replace(/^\n+|\n+$/g, "")}\n`.matchAll(cell)) {
    lines.at(-1).push(quoted?.replaceAll('""', '"') ?? plain.trim());
    if (ending === "\n") lines.push([]);
  }
  const [names, ...rows] = lines.slice(0, -1);
  if (!rows.length)
    throw new SyntaxError("Put the columns' names on the first line, and a candidate on each line below.");
  const uneven = rows.findIndex((row) => row.length !== names.length);
  if (uneven >= 0)
    throw new SyntaxError(`Line ${uneven + 2} has ${rows[uneven].length} cells, but the header has ${names.length}.`);
  return rows.map((row) => Object.fromEntries(names.map((name, at) => [name, row[at]])));
}
