// Hosts the web worker in which the Perfetto UI runs its trace processor. The argument is the
// folder with the worker's script and its WebAssembly. Requests come on standard input, and the
// replies go to standard output.
const { Console } = require("node:console");
const { readFileSync } = require("node:fs");
const { basename, join } = require("node:path");
const { setTimeout: sleep } = require("node:timers/promises");
const { runInNewContext } = require("node:vm");

const folder = process.argv[2];

/** The worker fetches its WebAssembly with this. */
class FileRequest {
  /** @param {string} _method @param {string | URL} address */
  open(_method, address) {
    this.response = readFileSync(join(folder, basename(`${address}`)));
  }

  send() {}
}

/** @returns {object} The global scope of a worker, as far as this one uses it. */
function workerScope() {
  const scope = {
    WorkerGlobalScope: Object,
    XMLHttpRequest: FileRequest,
    console: new Console(process.stderr),
    crypto: require("node:crypto").webcrypto,
    location: { href: "file:///" },
  };
  const errors = ["RangeError", "TypeError"];
  const data = ["TextDecoder", "TextEncoder", "URL", "Uint8Array", "WebAssembly"];
  for (const name of [...errors, ...data, "clearTimeout", "performance", "setTimeout"]) {
    scope[name] = globalThis[name];
  }
  scope.self = scope;
  return scope;
}

async function main() {
  const scope = workerScope();
  // Nothing outside the script shows when the WebAssembly has been loaded.
  const script = readFileSync(join(folder, "engine_bundle.js"), "utf8");
  runInNewContext(script.replace(/new \w+\.WasmBridge\b/, "self.loaded = $&"), scope);
  while (!scope.loaded.reqBufferAddr) {
    await sleep(10);
  }
  // A reply is a view of the engine's memory, so it is copied.
  const port = { postMessage: (reply) => process.stdout.write(Uint8Array.from(reply)) };
  scope.onmessage({ data: port });
  port.onmessage({ data: Uint8Array.from(readFileSync(0)) });
}

main();
