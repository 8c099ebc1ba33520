const held = [];
setInterval(() => held.length < 48 && held.push(Buffer.alloc(32 << 20, 1)), 1);
