// BullMQ's worker on Node. Usage: worker.js SLOTS

const { setTimeout: sleep } = require("node:timers/promises");
const { Worker } = require("bullmq");
const { connection, open } = require("./queues.js");
const { mark, tick } = require("./tally.js");

const IO_MILLISECONDS = 10;

async function handle(job) {
  const { index, again } = job.data;
  switch (job.name) {
    case "each_second":
      return tick((job.timestamp + job.opts.delay) / 1000);
    case "wait":
      await sleep(IO_MILLISECONDS);
      return mark(index);
    case "flaky":
      if (job.attemptsMade === 0) throw new Error(`job ${mark(index)} fails once`);
      mark(again);
      return index;
    default:
      return mark(index);
  }
}

async function work(concurrency) {
  if (process.env.BENCH_SCHEDULES) {
    await open("bench").upsertJobScheduler("each_second", { pattern: "* * * * * *" });
  }
  // It limits whole queues only, so the steady state's limited jobs have a queue of their own.
  for (const name of process.env.BENCH_STEADY ? ["bench", "limited"] : ["bench"]) {
    new Worker(name, handle, { connection, concurrency });
  }
}

work(Number(process.argv[2]));
