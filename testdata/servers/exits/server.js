console.error("Error: the word list is damaged");
process.exit(3);
