// node run_wasi.js PROGRAM FILE: runs a WebAssembly program on one file, whose folder is all that it sees.
const { WASI } = require("node:wasi");
const fs = require("node:fs");
const path = require("node:path");

const [program, file] = process.argv.slice(2);
const wasi = new WASI({
  version: "preview1",
  args: [program, `/${path.basename(file)}`],
  preopens: { "/": path.dirname(file) },
  returnOnExit: true,
});
const compiled = new WebAssembly.Module(fs.readFileSync(program));
process.exitCode = wasi.start(new WebAssembly.Instance(compiled, { wasi_snapshot_preview1: wasi.wasiImport }));
