// What the page is given. Times are nanoseconds since the recording's start; names are places in `names`.

/**
 * `closing` and `report` are as `weft report --totals` prints them. `lost` is null where it is not known.
 * @typedef {{subcommand: string, command: string, pid: number, machine: string, start_unix_ms: number,
 * filter: string, sites: number, skipped: number, lost: number | null, warnings: string[], notices: string[],
 * closing: string, report: string}} Summary
 */

/**
 * @typedef {[lane: number, kind: number, name: number, begin: number, end: number, values: string]} SpanRow
 */
/**
 * @typedef {[lane: number, state: number, where: number, begin: number, end: number, waker: number,
 *   wakerTid: number]} StateRow
 */
/** @typedef {[lane: number, kind: number, name: number, time: number, values: string]} InstantRow */
/**
 * Its bins start at the timeline's `begin`: first its events, and then its time in each state.
 * @typedef {{pid: number, tid: number, name: string, bins: number[][]}} Lane
 */
/** @typedef {{name: number, kind: number, total_ns: number, max_ns: number, buckets: number[]}} Durations */
/**
 * @typedef {{begin: number, end: number, events: number, has_states: boolean, names: string[], lanes:
 * Lane[], bin_ns: number, spans: SpanRow[], states: StateRow[], instants: InstantRow[], durations:
 * Durations[], shortest_span: number, shortest_state: number, instant_stride: number, events_without_lane:
 * number}} Timeline
 */

/**
 * Each frame comes before its children, and has its function's place in `functions`.
 * @typedef {[name: string, module: string, isInlined: boolean, total: number]} FlameFunction
 */
/**
 * @typedef {{measure: string, is_time: boolean, is_estimated: boolean, functions: FlameFunction[],
 *   frames: [depth: number, of: number, value: number][]}} Flame
 */

/**
 * Numbers are their digits. `unit` is "count", "duration" or empty.
 * @typedef {{name: string, unit: string, cells: string[]}} Column
 */
/**
 * @typedef {{id: string, title: string, warning?: string, left_out?: number, columns: Column[]}} TableData
 */
/**
 * Bucket 0 counts the negative numbers, bucket 1 zeros, and bucket 2 + k those from 2^k.
 * @typedef {{title: string, unit: string, buckets: number[]}} Histogram
 */
/**
 * @typedef {{name: string, end: number, tid: number, duration_ns: number, values: string,
 *   parts: {kind: string, ns: number, times: number, text: string}[],
 *   callees: {name: string, calls: number, ns: number}[], self_ns: number}} SlowCall
 */

/**
 * @typedef {{summary: Summary, tables: TableData[], histograms: Histogram[], slow_calls: SlowCall[],
 *   timeline: Timeline, flame: Flame | null}} Recording
 */
