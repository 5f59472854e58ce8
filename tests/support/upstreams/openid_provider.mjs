// oidc-provider with its own sign-in and consent pages, which take any name and password.
// Arguments: the package's entry file, a port, and JSON for its clients.
const [entry, port, clients] = process.argv.slice(2);
const { default: Provider } = await import(entry);

new Provider(`http://127.0.0.1:${port}`, {
  clients: JSON.parse(clients),
  claims: { profile: ["preferred_username"], email: ["email", "email_verified"], groups: ["groups"] },
  scopes: ["openid", "offline_access", "notes"],
  rotateRefreshToken: true,
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, preferred_username: sub, email: `${sub}@example.com`, email_verified: true, groups: ["staff"] }),
  }),
  features: {
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ scope: "notes", audience, accessTokenFormat: "jwt" }),
    },
  },
}).listen(Number(port), "127.0.0.1");
