// Lists tools with the official TypeScript SDK, runs one as a task, and prints what it saw.
const [sdk, url, key, name] = process.argv.slice(2);
const { Client } = await import(`${sdk}/dist/esm/client/index.js`);
const { StreamableHTTPClientTransport } = await import(`${sdk}/dist/esm/client/streamableHttp.js`);

const client = new Client({ name: "sample", version: "1" });
const requestInit = { headers: { Authorization: `Bearer ${key}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
const { tools } = await client.listTools();
const messages = [];
for await (const message of client.experimental.tasks.callToolStream({ name, arguments: { topic: "weirs" } })) {
  messages.push(message);
}
console.log(JSON.stringify({ instructions: client.getInstructions(), tools, messages }));
await client.close();
