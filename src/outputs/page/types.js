// What the page is given. Times are nanoseconds since the recording's start; names are places in `names`.

/** @typedef {{subcommand: string, command: string, pid: number, machine: string, start_ns: number,
 *   start_unix_ms: number, damage: string}} Run */

/** @typedef {[lane: number, kind: number, name: number, begin: number, end: number, values: string]} SpanRow */
/** @typedef {[lane: number, isBlocked: number, where: number, begin: number, end: number, waker: number,
 *   wakerTid: number]} WaitRow */
/** @typedef {[lane: number, kind: number, name: number, time: number, values: string]} InstantRow */
/** @typedef {{pid: number, tid: number, first: number, last: number, events: number, bins: number[]}} Lane */
/** Bucket 0 counts zeros, and bucket 1 + k the durations from 2^k.
 * @typedef {{name: number, kind: number, total_ns: number, max_ns: number, buckets: number[]}} Durations */
/** @typedef {{length: number, events: number, has_states: boolean, names: string[], lanes: Lane[], bin_ns: number,
 *   spans: SpanRow[], waits: WaitRow[], instants: InstantRow[], durations: Durations[], shortest_span: number,
 *   shortest_wait: number, instant_stride: number, events_without_lane: number}} Timeline */

/** Each frame comes before its children.
 * @typedef {{measure: string, is_time: boolean, frames: [depth: number, name: string, value: number][]}} Flame */

/** A line of `weft report --json`, or a row of a table.
 * @typedef {Record<string, unknown>} Line */
/** @typedef {{low: number, high: number, count: number}} Bucket */
/** @typedef {{probe: string, action: string, expression?: string,
 *   rows: {key: unknown[], value: number | Bucket[]}[]}} Aggregate */
/** @typedef {{rank: number, name: string, time_ns: number, tid: number, duration_ns: number, values: Line,
 *   parts: {kind: string, ns: number, times: number, text: string}[],
 *   callees: {name: string, calls: number, ns: number}[], self_ns: number}} SlowCall */

/** @typedef {{run: Run, lines: Line[], lines_left_out: number, timeline: Timeline, flame: Flame | null}} Recording */
