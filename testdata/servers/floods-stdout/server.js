const lines = Buffer.from(("noise ".repeat(100) + "\n").repeat(100));
const flood = () => process.stdout.write(lines, () => setImmediate(flood));
flood();
