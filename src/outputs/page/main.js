// Makes a section of each thing that the recording has.

/** @type {Recording} */
const recording = JSON.parse(onPage('#data').textContent ?? '');

const MOST_PARTS = 6;
const HISTOGRAMS_AT_A_TIME = 6;

function addSummary() {
  const {summary, timeline} = recording;
  const length = duration(timeline.end - timeline.begin);
  const facts = {
    command: summary.pid ? `${summary.command} (process ${summary.pid})` : summary.command || 'every process',
    recorded: `by weft ${summary.subcommand}, ${new Date(summary.start_unix_ms).toLocaleString()}${
        summary.filter ? '' : `, for ${length}`}`,
    filter: summary.filter &&
        element('span', 'warning', `This is a part of the recording, ${length} long: ${summary.filter}`),
    machine: summary.machine,
    coverage: summary.sites + summary.skipped ?
        `sites probed: ${amount(summary.sites)}; skipped: ${amount(summary.skipped)}` :
        '',
    events: timeline.events ? amount(timeline.events) : '',
    lost: summary.lost === 0 ? 'none' :
                               element('span', 'warning', summary.lost ? amount(summary.lost) : 'not known'),
  };
  const rows = Object.entries(facts).flatMap(
      ([name, fact]) => (fact ? [element('dt', '', name), element('dd', '', fact)] : []));
  addSection('summary', 'Summary')
      .append(
          ...summary.warnings.map((text) => element('p', 'values warning', text)),
          element('dl', '', ...rows),
          element('p', 'values', summary.closing.replace(/^weft: /gm, '')),
          ...summary.notices.map((text) => element('p', 'note', `Note: ${text}`)),
      );
}

/**
 * @param {string} name @param {number} tid @param {number} begin @param {number} end @param {string} values
 */
function headingOfCall(name, tid, begin, end, values) {
  const place = element('p', 'note', `from ${(begin / 1e9).toFixed(6)} s, in thread ${tid}`);
  return [element('h3', '', `${name} took ${duration(end - begin)}`), place, element('p', 'values', values)];
}

/** @param {SlowCall} call */
function splitOf(call) {
  /** @param {string} colour @param {number} ns @param {string} text @param {number} times */
  const row = (colour, ns, text, times) => {
    const numbers =
        [duration(ns), percent(ns, call.duration_ns)].map((number) => element('span', 'number', number));
    const words = element('span', '', times > 1 ? `${text} (${amount(times)} times)` : text);
    return element('div', 'share', ...numbers, shareBar(colour, ns / call.duration_ns), words);
  };
  /** @param {SlowCall["parts"]} parts */
  const rows = (parts) => {
    const shown = parts.length > MOST_PARTS ? MOST_PARTS - 1 : MOST_PARTS;
    const rest = parts.sort((left, right) => right.ns - left.ns).slice(shown);
    const others = {
      kind: 'unknown',
      ns: rest.reduce((sum, part) => sum + part.ns, 0),
      text: `${rest.length} others`,
      times: 1
    };
    return [...parts.slice(0, shown), ...(rest.length > 0 ? [others] : [])].map(
        (it) => row(it.kind, it.ns, it.text, it.times));
  };
  const callees = [...call.callees, {name: 'itself, and what was not timed', calls: 1, ns: call.self_ns}].map(
      ({name, calls, ns}) => ({kind: 'accent', ns, text: name, times: calls}),
  );
  return [
    ...headingOfCall(call.name, call.tid, call.end - call.duration_ns, call.end, call.values),
    ...rows(call.parts),
    ...(callees.length > 1 ? [element('h3', '', 'By callee'), ...rows(callees)] : []),
  ];
}

function addTimelineAndSlowCalls() {
  if (recording.timeline.lanes.length === 0) return null;
  const calls = recording.slow_calls;
  const split = element('div');
  split.id = 'split';
  const view = new TimelineView(recording.timeline, (tid, {name, begin, end, values}) => {
    if (values === undefined) return;
    const call = calls.find((it) => it.tid === tid && it.name === name && it.end === end);
    const note = element('p', 'note', `Only the ${calls.length} slowest calls are split by cause.`);
    split.replaceChildren(
        ...(call ? splitOf(call) : [...headingOfCall(name, tid, begin, end, values), note]));
  });
  if (calls.length === 0) return view;
  const columns = columnsOf(calls, [
    ['rank', '', (it) => calls.indexOf(it) + 1],
    ['name', '', (it) => it.name],
    ['thread', '', (it) => it.tid],
    ['duration', 'duration', (it) => it.duration_ns],
    ['mostly', '', (it) => it.parts[0]?.text ?? ''],
  ]);
  const table = new Table(columns, (row) => {
    const call = calls[row];
    split.replaceChildren(...splitOf(call));
    view.fit(call.tid, call.end - call.duration_ns, call.end);
  });
  split.append(...splitOf(calls[0]));
  addSection('slow', 'Slowest calls').append(element('div', 'halves', table.node, split));
  return view;
}

function addTablesAndHistograms() {
  recording.tables.forEach(addTable);
  const {names, durations} = recording.timeline;
  durations.sort((left, right) => right.total_ns - left.total_ns);
  const calls = (/** @type {Durations} */ it) => it.buckets.reduce((sum, count) => sum + count);
  const titles = [['function', 'Timed calls'], ['syscall_total', 'System calls'], [], ['keyed_span', 'Spans with a key']];
  titles.forEach(([id, title], kind) => {
    if (!id) return;
    const columns = columnsOf(durations.filter((it) => it.kind === kind), [
      ['name', '', (it) => names[it.name]],
      ['calls', 'count', calls],
      ['total', 'duration', (it) => it.total_ns],
      ['mean', 'duration', (it) => Math.round(it.total_ns / calls(it))],
      ['max', 'duration', (it) => it.max_ns],
    ]);
    if (!document.getElementById(id)) addTable({id, title, columns});
  });
  const ofCalls =
      durations.map(({name, buckets}) => ({title: `${names[name]}: duration`, unit: 'duration', buckets}));
  const histograms = [...recording.histograms, ...ofCalls];
  if (histograms.length === 0) return;
  const grid = element('div', 'halves');
  const showMore = () => {
    grid.append(...histograms.splice(0, HISTOGRAMS_AT_A_TIME).map(histogram));
    more.hidden = histograms.length === 0;
  };
  const more = button('Show more', showMore);
  addSection('histograms', 'Histograms').append(grid, more);
  showMore();
}

document.title = onPage('h1').textContent =
    `weft ${recording.summary.subcommand}: ${recording.summary.command.split(' ')[0] || 'every process'}`;
addSummary();
const timelineView = addTimelineAndSlowCalls();
if (recording.flame) new FlameView(recording.flame);
addTablesAndHistograms();
if (recording.summary.report)
  addSection('report', 'Text report').append(element('pre', 'scroll', recording.summary.report));
