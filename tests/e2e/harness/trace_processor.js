// Usage: node trace_processor.js FOLDER <requests >replies
// Runs Perfetto's trace processor, as built for its web page, on a stream of its RPC messages.
const fs = require('fs');
const path = require('path');
const vm = require('vm');

const folder = process.argv[2];
const wasm = fs.readFileSync(path.join(folder, 'trace_processor.wasm'));
Object.assign(globalThis, {
  self: globalThis,
  location: {href: ''},
  importScripts() {},
  XMLHttpRequest: class {
    response = wasm;
    open() {}
    send() {}
  },
});
console.log = console.error;
vm.runInThisContext(fs.readFileSync(path.join(folder, 'engine_bundle.js'), 'utf8'));

const port = {postMessage: (reply) => process.stdout.write(reply)};
self.onmessage({data: port});
// It is ready once it has nothing left to do.
process.once('beforeExit', () => port.onmessage({data: new Uint8Array(fs.readFileSync(0))}));
