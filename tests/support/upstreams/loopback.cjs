// Preloaded into Node.js servers that name no host, and would otherwise listen on every interface.
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  if (typeof port !== "number" || typeof rest[0] === "string") return listen.call(this, port, ...rest);
  // Callers read address() at once, so the look-up of the host must not wait.
  const dns = require("node:dns");
  const lookup = dns.lookup;
  dns.lookup = (host, options, done) =>
    options.all ? done(null, [{ address: host, family: 4 }]) : (done ?? options)(null, host, 4);
  try {
    return listen.call(this, port, "127.0.0.1", ...rest);
  } finally {
    dns.lookup = lookup;
  }
};
