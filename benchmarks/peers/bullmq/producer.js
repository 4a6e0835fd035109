// BullMQ's producer on Node: the steps of benchmarks/producer.py, and `offer` of the suite
// `steady`, spoken as benchmarks/child.py speaks them. Usage: producer.js FUNCTION ARGUMENTS

const { randomBytes } = require("node:crypto");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { now, open } = require("./queues.js");

const [WARM_UP, BULK, RESULTS_READ, CALLERS] = [20, 1000, 10, 64];
const queue = open("bench");
// Concurrent calls are cheaper with this, and a worker's are not.
const PIPELINED = { enableAutoPipelining: true };

const range = (first, end) => Array.from({ length: end - first }, (_, n) => first + n);

function addAt(into, data, due) {
  const timestamp = Date.now();
  return into.add("noop", data, {
    timestamp,
    delay: Math.max(0, Math.round(due * 1000) - timestamp),
  });
}

async function requireResult(owner, id, index) {
  const deadline = now() + 30;
  while ((await owner.getJobState(id)) !== "completed" && now() < deadline) await sleep(20);
  const stored = (await owner.getJob(id)).returnvalue;
  if (stored !== index) throw new Error(`job ${index} has the stored result ${stored}`);
}

async function requireResults(ids) {
  const stride = Math.max(1, Math.floor(ids.length / RESULTS_READ));
  for (let index = ids.length - 1; index >= 0; index -= stride) {
    await requireResult(queue, ids[index], index);
  }
}

async function timed(work) {
  const began = now();
  await work();
  return now() - began;
}

async function* fill(task, jobs, singles, together, payloadBytes) {
  const extra = payloadBytes ? { payload: randomBytes(payloadBytes / 2).toString("hex") } : {};
  const ids = new Array(jobs);
  const addEach = async (into, first, end, stride = 1) => {
    for (let index = first; index < end; index += stride) {
      ids[index] = (await into.add(task, { index, ...extra })).id;
    }
  };
  const bulkEnd = jobs - singles - together;
  const shared = open("bench", PIPELINED);
  await addEach(queue, 0, WARM_UP / 2);
  await addEach(shared, WARM_UP / 2, WARM_UP);
  yield null;
  yield await timed(async () => {
    for (let first = WARM_UP; first < bulkEnd; first += BULK) {
      const indexes = range(first, Math.min(bulkEnd, first + BULK));
      const batch = indexes.map((index) => ({ name: task, data: { index, ...extra } }));
      for (const job of await queue.addBulk(batch)) ids[job.data.index] = job.id;
    }
  });
  yield await timed(() => addEach(queue, bulkEnd, bulkEnd + singles));
  const caller = (n) => addEach(shared, jobs - together + n, jobs, CALLERS);
  yield await timed(() => Promise.all(range(0, CALLERS).map(caller)));
  await requireResults(ids);
  yield null;
}

async function* trickle(prompt, delayed, gap) {
  const ids = [];
  const add = async () => ids.push((await queue.add("noop", { index: ids.length })).id);
  while (ids.length < WARM_UP) await add();
  yield null;
  const [sent, began] = [[], now()];
  for (const number of range(0, prompt)) {
    await sleep(Math.max(0, (began + number * gap - now()) * 1000));
    sent.push(now());
    await add();
  }
  yield sent;
  const first = now() + 0.5;
  const due = range(0, delayed).map((n) => Math.round((first + n * gap * 1.03) * 1000) / 1000);
  for (const moment of due) ids.push((await addAt(queue, { index: ids.length }, moment)).id);
  yield due;
  await requireResults(ids);
  yield null;
}

async function* offer(mix) {
  const [queue, limited] = [open("bench", PIPELINED), open("limited", PIPELINED)];
  await limited.setGlobalConcurrency(mix.limit);
  for (const n of range(0, mix.schedules)) {
    await queue.upsertJobScheduler(`each-${n}`, { every: 1000 }, { name: "each_second" });
    await sleep(1000 / mix.schedules);
  }
  const retry = { attempts: 2, backoff: { type: "fixed", delay: mix.backoff * 1000 } };
  const keyed = (index) =>
    queue.add("noop", { index }, { deduplication: { id: `order-${index}`, ttl: 86_400_000 } });
  const senders = {
    plain: (index) => queue.add("noop", { index }),
    keyed,
    twice: (index) => keyed(index).then(() => keyed(index)),
    limited: (index) =>
      limited.add("noop", { index, tenant: Math.floor(index / mix.kinds.length) % mix.tenants }),
    delayed: (index, moment) => addAt(queue, { index }, moment + mix.delay),
    flaky: (index, _, again) => queue.add("flaky", { index, again }, retry),
  };

  let request = yield null;
  for (;;) {
    const [first, count, rate] = request;
    const [began, calls, width] = [now(), [], mix.kinds.length];
    while (calls.length < count) {
      const due = Math.min(count, Math.floor((now() - began) * rate) + 1);
      for (let n = calls.length; n < due; n++) {
        const again = first + count + Math.floor(n / width);
        const sent = senders[mix.kinds[n % width]](first + n, began + n / rate, again);
        calls.push(sent.then((job) => job.id));
      }
      await sleep(1);
    }
    const ids = await Promise.all(calls);
    yield began;
    for (const n of range(count - width, count)) {
      await requireResult(mix.kinds[n % width] === "limited" ? limited : queue, ids[n], first + n);
    }
    request = yield null;
  }
}

async function answer(steps) {
  const requests = readline.createInterface({ input: process.stdin });
  console.log(JSON.stringify((await steps.next()).value));
  for await (const line of requests) {
    console.log(JSON.stringify((await steps.next(JSON.parse(line))).value));
  }
}

answer({ fill, trickle, offer }[process.argv[2]](...JSON.parse(process.argv[3]))).catch((error) => {
  console.error(String(error));
  process.exit(1);
});
