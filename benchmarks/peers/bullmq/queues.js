// What BullMQ's worker and its producer share.

const { Queue } = require("bullmq");

const connection = { url: process.env.BENCH_URL };

module.exports = {
  connection,
  open: (name, options) => new Queue(name, { connection: { ...connection, ...options } }),
  // The wall clock in seconds, finer than Date's whole milliseconds.
  now: () => (performance.timeOrigin + performance.now()) / 1000,
};
