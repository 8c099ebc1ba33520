const { spawn } = require("node:child_process");

spawn("/bin/sh", ["-c", "for i in $(seq 400); do sleep 60 & done; wait"], { stdio: "ignore" });
setInterval(() => {}, 1000);
