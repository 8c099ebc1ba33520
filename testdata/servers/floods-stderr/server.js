const lines = Buffer.from(("noise ".repeat(100) + "\n").repeat(100));
const flood = () => process.stderr.write(lines, () => setImmediate(flood));
flood();
