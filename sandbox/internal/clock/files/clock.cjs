// Sets Node's date ahead, and fires its pending timers whenever the clock skips.
"use strict";
const { readFileSync, statSync } = require("fs");
const timers = require("timers");
const promises = require("timers/promises");

const MONTH = 31 * 86400e3;
const SHORTEST = 100;
const ahead = 1e3 * Number(readFileSync(__dirname + "/ahead", "utf8"));
const skipped = () => MONTH * statSync(__dirname + "/skips").size;
const atStart = skipped();
let sinceStart = 0;

const realNow = Date.now;
const now = () => realNow() + ahead + atStart + sinceStart;
Date.now = now;
globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
  construct: (real, args, target) => Reflect.construct(real, args.length ? args : [now()], target),
  apply: (real) => new real(now()).toString(),
});
const realUptime = process.uptime;
process.uptime = () => realUptime() + sinceStart / 1e3;

const pending = new Set();
timers
  .setInterval(() => {
    const before = sinceStart;
    sinceStart = skipped() - atStart;
    for (const timer of pending) {
      if (timer._destroyed) {
        pending.delete(timer);
      } else if (sinceStart > before) {
        timer._idleTimeout = 1;
        timer.refresh();
      }
    }
  }, 25)
  .unref();

for (const name of ["setTimeout", "setInterval"]) {
  globalThis[name] = timers[name] = new Proxy(timers[name], {
    apply(real, self, args) {
      const timer = Reflect.apply(real, self, args);
      if (args[1] > SHORTEST) pending.add(timer);
      return timer;
    },
  });
}

const realWait = promises.setTimeout;
promises.setTimeout = (delay, value, options) => {
  if (options && options.signal) return realWait(delay, value, options);
  return new Promise((resolve) => {
    const timer = timers.setTimeout(resolve, delay, value);
    if (options && options.ref === false) timer.unref();
  });
};
