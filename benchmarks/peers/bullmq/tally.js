// The worker's side of benchmarks/tally.py. Node cannot map a file, and two writes for each job
// would cost more than the other systems pay, so marks are written out every 20 ms.

const fs = require("node:fs");
const path = require("node:path");
const { now } = require("./queues.js");

const file = fs.openSync(path.join(process.env.BENCH_FOLDER, "tally"), "r+");
const jobs = fs.fstatSync(file).size / 9;
const times = new Float64Array(jobs);
const counts = new Uint8Array(jobs);
let [first, end] = [jobs, 0];

setInterval(() => {
  if (first >= end) return;
  // Times go first, since a count says that there is one.
  fs.writeSync(file, times.subarray(first, end), 0, 8 * (end - first), 8 * first);
  fs.writeSync(file, counts.subarray(first, end), 0, end - first, 8 * jobs + first);
  [first, end] = [jobs, 0];
}, 20);

function mark(index) {
  times[index] = now();
  counts[index] += 1;
  first = Math.min(first, index);
  end = Math.max(end, index + 1);
  return index;
}

function tick(slot) {
  fs.appendFileSync(path.join(process.env.BENCH_FOLDER, "ticks"), `${slot} ${now()}\n`);
}

module.exports = { mark, tick };
