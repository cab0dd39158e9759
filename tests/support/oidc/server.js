// An OpenID provider on loopback: `node server.js FOLDER PORT`. The folder holds its certificate, and
// state.json, which the tests rewrite. Its pages replace the library's, which load fonts from another host.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [folder, port] = process.argv.slice(2);
const read = (name) => readFileSync(`${folder}/${name}`);
const state = () => JSON.parse(read("state.json"));
const { privateKey, publicKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
writeFileSync(`${folder}/backend.key`, privateKey.export({ format: "pem", type: "pkcs8" })); // a client's too

const provider = new Provider(`https://localhost:${port}`, {
  clients: [{
    client_id: "foredose",
    client_secret: state().client_secret,
    application_type: "native", // which may use any port on loopback
    redirect_uris: ["http://127.0.0.1/sign-in/callback", "http://localhost/sign-in/callback"],
    grant_types: ["authorization_code", "refresh_token", "client_credentials"],
  }, {
    client_id: "backend",
    grant_types: ["client_credentials"],
    response_types: [],
    token_endpoint_auth_method: "private_key_jwt",
    jwks: { keys: [{ ...publicKey.export({ format: "jwk" }), kid: "backend-1" }] },
  }],
  enabledJWA: { clientAuthSigningAlgValues: ["RS384"] },
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  claims: { profile: ["preferred_username"], groups: ["groups"] },
  features: { devInteractions: { enabled: false }, clientCredentials: { enabled: true }, introspection: { enabled: true } },
  pkce: { required: () => true },
  rotateRefreshToken: true,
  clockTolerance: 0,
  ttl: { AuthorizationCode: () => state().code_lasts_s },
  findAccount: (_, sub) => state().people[sub] && { accountId: sub, claims: () => ({ sub, ...state().people[sub] }) },
  renderError: (context, error) => { context.body = error; },
});

const PAGE = `<!doctype html><html lang="en"><title>Simulated Hospital</title><link rel="icon" href="data:,">
  <form method="post"><label>Staff number <input name="subject"></label>
  <button>Continue</button><button name="cancel" value="yes">Cancel</button></form>`;

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(PAGE);
  const form = new URLSearchParams(await text(request));
  if (form.has("cancel")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId: form.get("subject"), clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: grant.accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const answer = provider.callback();
createServer({ cert: read("server.pem"), key: read("server.key") }, (request, response) => {
  if (state().failing) response.writeHead(500).end();
  else if (request.url.startsWith("/interaction/")) interact(request, response);
  else answer(request, response);
}).listen(port, "127.0.0.1");
