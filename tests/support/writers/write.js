// Writes the events on standard input, each "id a b n kind", in batches of 100: `node write.js stream|file`.
import { readFileSync } from "node:fs";
import { Table, tableFromArrays, tableToIPC } from "apache-arrow";

const rows = readFileSync(0, "utf8").trim().split("\n").map((line) => line.split(" "));
const table = tableFromArrays({
  id: BigInt64Array.from(rows, (row) => BigInt(row[0])),
  a: rows.map((row) => (row[1] === "None" ? null : Number(row[1]))),
  b: Float32Array.from(rows, (row) => Number(row[2])),
  n: Int32Array.from(rows, (row) => Number(row[3])),
  kind: rows.map((row) => row[4]),
});
const batches = [];
for (let start = 0; start < rows.length; start += 100) batches.push(...table.slice(start, start + 100).batches);
process.stdout.write(tableToIPC(new Table(batches), process.argv[2]));
