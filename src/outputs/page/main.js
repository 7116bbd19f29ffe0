// Makes a section of each thing that the recording has.

/** @type {Recording} */
const recording = JSON.parse(onPage("#data").textContent ?? "");

/** The kinds of lines that are tables as they stand.
 * @type {Record<string, string>} */
const TABLE_TITLES = {
  function: "Functions",
  hotspot: "Functions by samples",
  module: "Modules",
  line: "Source lines",
  thread: "Threads",
  lock: "Locks",
  open_lock: "Locks still held or waited for",
  syscall_total: "System calls",
  file_total: "Files",
  counter: "Counters",
};
const MOST_PARTS = 6;
const HISTOGRAMS_AT_A_TIME = 6;

/** @param {string} type */
function linesOf(type) {
  return recording.lines.filter((line) => line.type === type);
}

/** @param {unknown} list */
function lengthOf(list) {
  return Array.isArray(list) ? list.length : 0;
}

function addSummary() {
  const { run, timeline, lines } = recording;
  const sum = (/** @type {(line: Line) => unknown} */ count) => lines.reduce((total, line) => total + Number(count(line) ?? 0), 0);
  const lost = sum((line) => (typeof line.lost === "number" ? line.lost : 0));
  const [sites, skipped] = [sum((line) => lengthOf(line.sites)), sum((line) => lengthOf(line.skipped))];
  const facts = {
    command: run.pid ? `${run.command} (process ${run.pid})` : "every process",
    recorded: `by weft ${run.subcommand}, ${new Date(run.start_unix_ms).toLocaleString()}, for ${duration(timeline.length)}`,
    machine: run.machine,
    coverage: sites + skipped ? `sites probed: ${amount(sites)}; skipped: ${amount(skipped)}` : "",
    events: amount(timeline.events),
    lost: lost ? element("span", "warning", amount(lost)) : "none",
  };
  const rows = Object.entries(facts).flatMap(([name, fact]) => (fact ? [element("dt", "", name), element("dd", "", fact)] : []));
  const cut = recording.lines_left_out ? `The tables leave out their ${amount(recording.lines_left_out)} smallest rows.` : "";
  const warnings = [run.damage, cut].filter(Boolean).map((text) => element("p", "warning", text));
  const notices = linesOf("notice").map((line) => element("p", "note", `Note: ${asText(line.message)}`));
  addSection("summary", "Summary").append(element("dl", "", ...rows), ...warnings, ...notices);
}

/** @param {SlowCall} call */
function splitOf(call) {
  /** @param {string} colour @param {number} ns @param {string} text @param {number} times */
  const row = (colour, ns, text, times) => {
    const numbers = [duration(ns), percent(ns, call.duration_ns)].map((number) => element("span", "number", number));
    const words = element("span", "", times > 1 ? `${text} (${amount(times)} times)` : text);
    return element("div", "share", ...numbers, shareBar(colour, ns / call.duration_ns), words);
  };
  const values = Object.entries(call.values).filter(([name]) => name !== "$duration");
  /** @param {SlowCall["parts"]} parts */
  const rows = (parts) => {
    const shown = parts.length > MOST_PARTS ? MOST_PARTS - 1 : MOST_PARTS;
    const rest = parts.sort((left, right) => right.ns - left.ns).slice(shown);
    const others = { kind: "unknown", ns: rest.reduce((sum, part) => sum + part.ns, 0), text: `${rest.length} others`, times: 1 };
    return [...parts.slice(0, shown), ...(rest.length > 0 ? [others] : [])].map((it) => row(it.kind, it.ns, it.text, it.times));
  };
  const callees = [...call.callees, { name: "itself, and what was not timed", calls: 1, ns: call.self_ns }].map(
    ({ name, calls, ns }) => ({ kind: "accent", ns, text: name, times: calls }),
  );
  return [
    element("h3", "", `${call.name} took ${duration(call.duration_ns)}`),
    element("p", "values", values.map(([name, value]) => `${name} = ${asText(value)}`).join("\n")),
    ...rows(call.parts),
    ...(callees.length > 1 ? [element("h3", "", "By callee"), ...rows(callees)] : []),
  ];
}

function addTimelineAndSlowCalls() {
  if (recording.timeline.lanes.length === 0) return;
  const calls = /** @type {SlowCall[]} */ (linesOf("slow_call"));
  const beginOf = (/** @type {SlowCall} */ call) => call.time_ns - recording.run.start_ns;
  const split = element("div");
  split.id = "split";
  const view = new TimelineView(recording.timeline, (tid, end) => {
    const call = calls.find((it) => it.tid === tid && Math.abs(beginOf(it) + it.duration_ns - end) < 4);
    if (call) split.replaceChildren(...splitOf(call));
  });
  if (calls.length === 0) return;
  const rows = calls.map(({ rank, name, tid, duration_ns, parts }) => ({ rank, name, thread: tid, duration_ns, mostly: parts[0]?.text }));
  const table = new Table(rows, (row) => {
    const call = calls[Number(row.rank) - 1];
    split.replaceChildren(...splitOf(call));
    view.fit(call.tid, beginOf(call), beginOf(call) + call.duration_ns);
  });
  split.append(...splitOf(calls[0]));
  addSection("slow", "Slowest calls").append(element("div", "halves", table.node, split));
}

/** @param {Durations} durations @returns {Bucket[]} */
function bucketsOf({ buckets }) {
  const all = buckets.map((count, index) => ({ low: index && 2 ** (index - 1), high: 2 ** index - 1, count }));
  return all.slice(buckets.findIndex(Boolean));
}

function addTablesAndHistograms() {
  for (const [type, title] of Object.entries(TABLE_TITLES)) addTable(type, title, linesOf(type));
  const { names, durations } = recording.timeline;
  durations.sort((left, right) => right.total_ns - left.total_ns);
  const totals = (/** @type {number} */ kind) =>
    durations
      .filter((it) => it.kind === kind)
      .map(({ name, buckets, total_ns, max_ns }) => {
        const calls = buckets.reduce((sum, count) => sum + count);
        return { name: names[name], calls, total_ns, mean_ns: total_ns / calls, max_ns };
      });
  if (linesOf("function").length === 0) addTable("function", "Timed calls", totals(0));
  if (linesOf("syscall_total").length === 0) addTable("syscall_total", "System calls", totals(1));

  /** @type {(() => HTMLElement)[]} */
  const histograms = [];
  /** @type {Aggregate[]} */ (linesOf("aggregate")).forEach(({ probe, action, expression, rows }, index) => {
    const title = `${probe}: ${action} ${expression ?? ""}`;
    const write = expression === "$duration" ? duration : amount;
    const plain = rows.map(({ key, value }) => ({ key: key.map(asText).join(", "), [action]: value }));
    if (action !== "hist") addTable(`aggregate-${index}`, title, plain);
    for (const { key, value } of rows) {
      if (Array.isArray(value)) histograms.push(() => histogram(`${title} ${key.map(asText).join(", ")}`, value, write));
    }
  });
  for (const it of durations) histograms.push(() => histogram(`${names[it.name]}: duration`, bucketsOf(it), duration));
  if (histograms.length === 0) return;
  const grid = element("div", "halves");
  const showMore = () => {
    grid.append(...histograms.splice(0, HISTOGRAMS_AT_A_TIME).map((make) => make()));
    more.hidden = histograms.length === 0;
  };
  const more = button("Show more", showMore);
  addSection("histograms", "Histograms").append(grid, more);
  showMore();
}

function addCoverage() {
  const probes = linesOf("probe").map((line) => ({ ...line, sites: lengthOf(line.sites), skipped: lengthOf(line.skipped) }));
  addTable("probes", "Probes", probes);
  addTable("samples", "Sampling", linesOf("samples"));
  addTable("categories", "Kernel events", linesOf("category"));
}

document.title = onPage("h1").textContent = `weft ${recording.run.subcommand}: ${recording.run.command.split(" ")[0] || "every process"}`;
addSummary();
addTimelineAndSlowCalls();
if (recording.flame) new FlameView(recording.flame);
addTablesAndHistograms();
addCoverage();
