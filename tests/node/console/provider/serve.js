// Usage: node serve.js PORT REDIRECT_URI. Any name signs in with any password, and is its own email address.
import Provider from "oidc-provider";

const [port, redirect] = process.argv.slice(2);
new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "kp-node", client_secret: "test secret", redirect_uris: [redirect] }],
  claims: { email: ["email", "email_verified"], profile: ["name"] },
  findAccount: (_, id) => ({
    accountId: id,
    claims: () => ({ sub: id, email: id, email_verified: !id.startsWith("unverified") }),
  }),
}).listen(port, "127.0.0.1", () => console.log("listening"));
