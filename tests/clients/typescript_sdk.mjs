// Lists the tools and calls one, with either major version of the official TypeScript SDK. Prints both as JSON.
const { SDK, MCP_URL, KEY, CALL } = process.env;
const { Client, StreamableHTTPClientTransport } =
  SDK === "1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const client = new Client({ name: "sample", version: "1" }, SDK === "1" ? {} : { versionNegotiation: { mode: "auto" } });
const requestInit = { headers: { Authorization: `Bearer ${KEY}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(MCP_URL), { requestInit }));
const { tools } = await client.listTools();
const result = await client.callTool(JSON.parse(CALL));
console.log(JSON.stringify({ names: tools.map((tool) => tool.name), result }));
await client.close();
